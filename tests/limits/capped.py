"""Real processes under a cap on memory.

The cap is RLIMIT_DATA, which counts the heap and threads' stacks, and not the database's shared map. Stacks are mostly
never touched, so a node gets a loose cap, and its peak resident size is held to a tight one.
"""

import http.client
import json
import re
import subprocess
import sys
from contextlib import closing, suppress
from pathlib import Path

from tests.support.processes import Process

MIB = 2**20
NODE_RLIMIT_MIB = 2048
NODE_PEAK_MIB = 640
COMMAND_RLIMIT_MIB = 128
HANG_S = 200

_CAPPED = """
import resource, runpy, sys
cap = int(sys.argv.pop(1))
resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
runpy.run_module("sayso", run_name="__main__")
"""


def command(*arguments, cap_mib=COMMAND_RLIMIT_MIB, **options):
    line = [sys.executable, "-c", _CAPPED, str(cap_mib * MIB), *map(str, arguments)]
    return subprocess.run(line, capture_output=True, text=True, timeout=HANG_S, **options)


def refusal(done):
    assert (done.returncode, done.stdout, "Traceback" in done.stderr) == (1, "", False), done.stderr[-2000:]
    assert len(done.stderr) < 1000
    return done.stderr


class CappedNode(Process):
    def start(self, *flags):
        import resource

        super().start(*flags)
        resource.prlimit(self.popen.pid, resource.RLIMIT_DATA, (NODE_RLIMIT_MIB * MIB,) * 2)
        self.api = self.call("status")["api"]
        self.headers = {"Authorization": f"Bearer {(self.path / 'token').read_text().strip()}"}
        return self

    def peak_mib(self):
        return int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{self.popen.pid}/status").read_text())[1]) / 1024

    def descriptors(self):
        return len(list(Path(f"/proc/{self.popen.pid}/fd").iterdir()))

    def diffs(self):
        return self.call("status")["diffs"]

    def connect(self):
        return closing(http.client.HTTPConnection(self.api, timeout=HANG_S))

    def post(self, path, body, headers=None):
        """With none of the client's own checks. An iterator is sent in chunks, until the node will take no more."""
        with self.connect() as connection:
            with suppress(ConnectionError):
                data = (
                    json.dumps(body, separators=(",", ":"), ensure_ascii=False).encode()
                    if isinstance(body, dict)
                    else body
                )
                connection.request("POST", path, data, self.headers | (headers or {}))
            response = connection.getresponse()
            return response.status, json.loads(response.read())

    def refuses(self, path, body, status=413, headers=None):
        """The message, once it is clear that nothing was written."""
        before = self.diffs()
        got, answer = self.post(path, body, headers)
        assert (got, self.diffs()) == (status, before), str(answer)[:300]
        assert len(answer["error"]["message"]) < 1000
        return answer["error"]["message"]
