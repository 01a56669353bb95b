"""Checks every diff of a store, and compares all that follows from them with a rebuild. It changes nothing."""

from collections.abc import Iterable
from pathlib import Path
from typing import IO

from msgspec import Struct

from sayso.node.runtime import identity, tls
from sayso.node.runtime.directory import Directory
from sayso.node.tools.maintenance import restore
from sayso.store import archive, catalog, log, snapshot
from sayso.store.database import Database
from sayso.store.files import unfinished_folder
from sayso.trust import derive, replay
from sayso.trust.replay import Flaw, Tell
from sayso.trust.state import state_hash

MAX_LISTED = 20  # Of each kind. One wrong row can stand for thousands.


class Verification(Struct):
    node: str
    ok: bool = True
    diffs: int = 0
    state_hash: str | None = None  # Of the rebuild, where the diffs are sound enough for one.
    totals: dict[str, int] = {}  # Of each kind of flaw, beyond those listed too.
    flaws: list[Flaw] = []
    warnings: list[str] = []

    def note(self, flaws: Iterable[Flaw]) -> None:
        for flaw in flaws:
            self.ok = False
            self.totals[flaw.kind] = self.totals.get(flaw.kind, 0) + 1
            if self.totals[flaw.kind] <= MAX_LISTED:
                self.flaws.append(flaw)


def of_directory(directory: Directory, tell: Tell) -> Verification:
    own = identity.require(directory)
    tls.context(directory, own.authority, server=False)
    report, path = Verification(own.name), directory.database
    size = path.stat().st_size if path.exists() else 0
    if size and not directory.is_in_use():
        tell("checking the file's pages")
        flaws = snapshot.flaws(path)
        if flaws and not directory.is_in_use():  # LMDB itself may crash on such a file.
            report.note(Flaw("file", path.name, flaw) for flaw in flaws)
            return report
    folder = snapshot.folder_with_room(2 * size, directory.path)
    with snapshot.scratch_database(folder, size) as copy:
        tell("taking a snapshot")
        try:
            with snapshot.of(path) as txn:
                snapshot.copy(txn, copy)
        except snapshot.Damaged as error:
            report.note([Flaw("file", path.name, str(error))])
            return report
        _check(report, copy, own.admin_public, folder, size, tell)
    return report


def of_backup(source: IO[bytes], name: str, size: int, tell: Tell) -> Verification:
    _, parts = archive.read(source, name)
    folder = snapshot.folder_with_room(3 * size)
    with snapshot.scratch_database(folder, size) as copy:
        tell("reading the backup")
        names = [path.name for path in Directory(folder).lasting_files]
        files = {file.name: file.data for file in archive.unpack(parts, name, copy, names)}
        files.pop(Directory(folder).admin_key.name, None)
        with unfinished_folder(folder) as keys:  # The keys are on disk for as short a time as can be.
            for file, data in files.items():
                (keys / file).write_bytes(data)
            own = restore.check_identity(Directory(keys), name)
        report = Verification(own.name)
        _check(report, copy, own.admin_public, folder, size, tell)
    return report


def _check(report: Verification, copy: Database, admin_key: bytes, folder: Path, size: int, tell: Tell) -> None:
    with copy.read() as found, snapshot.scratch_database(folder, size) as fresh:
        report.diffs = log.count(found)
        report.note(replay.diffs(found, fresh, admin_key, tell))
        if not report.ok:
            report.warnings.append("derived state and indexes were not compared, as they follow from the diffs")
            return
        report.note(replay.compare(found, fresh, admin_key, tell))
        with fresh.read() as rebuilt:
            report.state_hash = state_hash(rebuilt)
        if not derive.is_up_to_date(found):
            report.warnings.append("derived state is another release's, and is rebuilt at the next start")
        if not catalog.is_up_to_date(found):
            report.warnings.append("the indexes are another release's, and are rebuilt at the next start")
