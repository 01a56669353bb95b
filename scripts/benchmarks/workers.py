"""A system under test in a process of its own, spoken to in lines of JSON."""

import json
import os
import select
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from breaking.nodes import DIES_WITH_US, CannotRun
from run import ROOT

_NO_TELEMETRY = {"MEM0_TELEMETRY": "False", "ANONYMIZED_TELEMETRY": "False", "HF_HUB_OFFLINE": "1"}
_INHERITED = ("PATH", "LANG", "LD_LIBRARY_PATH")  # No API key, proxy or setting of the user's reaches a worker.


class WorkerFailed(Exception):
    pass


class Worker:
    def __init__(self, python: Path | str, module: str, folder: Path, **plan: Any) -> None:
        """`folder` is its working directory, and holds its home and its log."""
        (home := folder / "home").mkdir(parents=True, exist_ok=True)
        environment = {name: os.environ[name] for name in _INHERITED if name in os.environ} | _NO_TELEMETRY
        environment |= {"HOME": str(home), "MEM0_DIR": str(home), "PYTHONPATH": str(ROOT / "scripts")}
        self._module, self._log = module, folder / "log"
        with self._log.open("ab") as log:
            self._process = subprocess.Popen(
                [*DIES_WITH_US, python, "-m", f"benchmarks.{module}"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                cwd=folder,
                env=environment,
                start_new_session=True,
            )
        self.tell(**plan)

    def tell(self, **message: Any) -> None:
        with suppress(BrokenPipeError):  # `hear` says why.
            self._process.stdin.write(json.dumps(message).encode() + b"\n")
            self._process.stdin.flush()

    def hear(self, patience_s: float = 300) -> Any:
        """A worker says one line for each that it is told, so none can be waiting in our buffer."""
        if not select.select([self._process.stdout], [], [], patience_s)[0]:
            raise WorkerFailed(f"{self._module} gave no answer in {patience_s:g} s")
        if line := self._process.stdout.readline():
            return json.loads(line)
        said = self._log.read_text(errors="replace").strip()
        print(said[-4000:], file=sys.stderr)
        raise WorkerFailed(f"{self._module} ended: {said.rpartition(chr(10))[2][:200]}")

    def ask(self, do: str, **arguments: Any) -> Any:
        self.tell(do=do, **arguments)
        return self.hear()

    def close(self) -> None:
        """By SIGKILL, so that nothing is flushed on the way out. Its group has whatever it started."""
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        self._process.stdout.close()
        with suppress(BrokenPipeError):
            self._process.stdin.close()


@contextmanager
def scratch(work: Path) -> Iterator[Path]:
    """Inside `work`, since the system's temporary folder may be in memory, where an fsync is free."""
    folder = Path(tempfile.mkdtemp(prefix="run-", dir=work))
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def attempt(title: str, system: str, only: str | None, measure: Callable[[], dict]) -> dict:
    """A peer that cannot run is reported as such. A failure of sayso's own ends the run."""
    if only not in (None, system):
        return {"not_run": f"--only {only}"}
    print(f"  {title}", file=sys.stderr)
    try:
        return measure()
    except (CannotRun, WorkerFailed) as error:
        if system == "sayso":
            raise
        return {"not_run": str(error)}
