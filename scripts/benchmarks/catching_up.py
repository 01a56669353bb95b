"""An empty sayso node fetches a full one's diffs: once undisturbed, and once killed halfway."""

import sys
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path

from benchmarks import machine
from benchmarks.spreading import database_of
from benchmarks.workers import Worker, WorkerFailed
from sayso.store.tables import Table

STALL_S = 60.0
LOOKS = 50  # At the joiner's status, in the time that verifying all the diffs would take.


def run(folder: Path, texts: Sequence[str]) -> dict:
    def start(name: str, *join: str) -> closing[Worker]:
        return closing(Worker(sys.executable, "members.of_sayso", folder / name, name=name, join=join))

    total = len(texts)
    with start("source") as source:
        source.hear()
        source.tell(do="publish", messages=texts)
        source.hear(1800)
        yardstick = machine.Yardstick()
        poll_s = total * yardstick.verification_s / LOOKS

        with start("whole", source.ask("invite", name="whole")) as joiner:
            started = joiner.hear()["started"]
            seen = _follow(joiner, total, poll_s, yardstick.sample)
            (finished,) = joiner.ask("arrivals", first=total - 1, end=total)

        with start("killed", source.ask("invite", name="killed")) as joiner:
            joiner.hear()
            shown = _follow(joiner, total // 2, poll_s)[-1]
        with database_of(folder / "killed") as database, database.read() as txn:
            kept = txn.count(Table.HEADERS)
        with start("killed") as joiner:
            joiner.hear()
            lacked = _follow(joiner, total, poll_s)[-1]["diffs"] - kept
            fetched = joiner.ask("fetched")

    return {
        "diffs": total,
        "seconds": finished - started,
        "verification_s": yardstick.verification_s,
        "steps_shown": len({each["behind"] for each in seen if each["cells"] and each["behind"]}),
        "resumed": {"shown": shown["diffs"], "kept": kept, "lacked": lacked, "fetched": fetched},
    }


def _follow(joiner: Worker, cells: int, poll_s: float, meanwhile: Callable[[], None] = lambda: None) -> list[dict]:
    """Each different status that it shows until it holds that many."""
    seen, changed = [joiner.ask("progress")], time.monotonic()
    while seen[-1]["cells"] < cells:
        time.sleep(poll_s)
        meanwhile()
        if (progress := joiner.ask("progress")) != seen[-1]:
            seen.append(progress)
            changed = time.monotonic()
        elif time.monotonic() - changed > STALL_S:
            raise WorkerFailed(f"catching up stalled at {progress['cells']:,} cells")
    return seen
