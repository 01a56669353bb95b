"""Two hundred clients at once, and where the API listens if nobody says."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from sayso import Client
from tests.support.processes import NO_MODELS, Process, eventually

CLIENTS = 200


def test_two_hundred_clients_at_once_meet_no_error(node):
    together, before = threading.Barrier(CLIENTS, timeout=120), node.descriptors()

    def work(number):
        with Client(node.path, agent=f"agent{number}", retry_for=0) as client, node.connect() as stream:
            stream.request("GET", f"/v1/inbox/stream?agent=agent{number}", headers=node.headers)
            assert stream.getresponse().status == 200
            together.wait()
            own = client.add(f"Worker w-{number} is on shift", namespace="crowd")
            assert client.search(f"w-{number}", limit=1)[0].id == own.id
            assert client.ask(f"Is w-{number} on shift?").outcome in ("answer", "unknown")
            client.confirm(shared)
            return own.id

    shared = node.call("add", text="Everyone agrees")["id"]
    with ThreadPoolExecutor(CLIENTS) as pool:
        written = set(pool.map(work, range(CLIENTS)))
    assert {cell["id"] for cell in node.call("cells", namespace="crowd", limit=1000)} == written
    assert len(written) == len(node.call("get", cell_id=shared)["backers"]) == CLIENTS
    eventually(lambda: node.descriptors() <= before)


def test_by_default_the_api_is_on_loopback_and_its_token_private_whatever_the_umask(tmp_path):
    process, umask = Process(tmp_path / "a"), os.umask(0)
    try:
        process.start("--name", "a", "--listen", "127.0.0.1:0", *NO_MODELS)
        port = int(process.call("status")["api"].rpartition(":")[2])
        rows = [line.split() for name in ("tcp", "tcp6") for line in Path("/proc/net", name).read_text().splitlines()]
        assert [row[1] for row in rows if row[3] == "0A" and row[1].endswith(f":{port:04X}")] == [
            f"0100007F:{port:04X}"
        ]
        assert (process.path / "token").stat().st_mode & 0o777 == 0o600
    finally:
        os.umask(umask)
        process.kill()
