"""Checks every diff of a store, and compares all that follows from them with a rebuild. It changes nothing."""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import IO

from msgspec import Struct

from sayso.node.runtime import identity, tls
from sayso.node.runtime.directory import Directory
from sayso.node.tools.maintenance import archive, replay, restore, scratch
from sayso.node.tools.maintenance.replay import BadRow, Tell
from sayso.store import catalog, keywords, postings, snapshot, unfinished
from sayso.store.database import Database
from sayso.store.tables import DERIVED_TABLES, INDEX_TABLES, TRUTH_TABLES, Table, Txn, get_number
from sayso.trust import derive, rules
from sayso.trust.state import state_hash

MAX_LISTED = 20  # Of each kind. One wrong row can stand for thousands.

# Which of these two holds a posting depends on history.
_INDEXES = [table for table in INDEX_TABLES if table not in (Table.UNSORTED, Table.SEGMENTS)]


class Flaw(Struct, frozen=True):
    kind: str  # file, diff, derived or index.
    where: str
    cause: str


class Report(Struct):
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


def of_directory(directory: Directory, tell: Tell) -> Report:
    own = identity.require(directory)
    tls.context(directory, own.authority, server=False)
    report, path = Report(own.name), directory.database
    size = path.stat().st_size if path.exists() else 0
    if size and not directory.is_in_use():
        tell("checking the file's pages")
        flaws = snapshot.flaws(path)
        if flaws and not directory.is_in_use():  # LMDB itself may crash on such a file.
            report.note(Flaw("file", path.name, flaw) for flaw in flaws)
            return report
    folder = scratch.place(2 * size, directory.path)
    with scratch.database(folder, size) as copy:
        tell("taking a snapshot")
        try:
            with snapshot.of(path) as txn:
                scratch.copy(txn, copy, Table)
        except snapshot.Damaged as error:
            report.note([Flaw("file", path.name, str(error))])
            return report
        _check(report, copy, own.admin_public, folder, size, tell)
    return report


def of_backup(source: IO[bytes], name: str, size: int, tell: Tell) -> Report:
    _, parts = archive.read(source, name)
    folder = scratch.place(3 * size)
    with scratch.database(folder, size) as copy:
        tell("reading the backup")
        files: dict[str, bytes] = {}
        restore.unpack(parts, name, Directory(folder), copy, lambda path, data: files.update({path.name: data}))
        with unfinished.folder(folder) as keys:  # For as short a time as can be.
            files.pop(Directory(keys).admin_key.name, None)
            for file, data in files.items():
                (keys / file).write_bytes(data)
            own = restore.check_identity(Directory(keys), name)
        report = Report(own.name)
        _check(report, copy, own.admin_public, folder, size, tell)
    return report


def _check(report: Report, copy: Database, admin_key: bytes, folder: Path, size: int, tell: Tell) -> None:
    with copy.read() as found, scratch.database(folder, size) as fresh:
        report.diffs = found.count(Table.HEADERS)
        report.note(Flaw("diff", bad.key.hex(), bad.cause) for bad in replay.diffs(found, fresh, admin_key, tell))
        if not report.ok:
            report.warnings.append("derived state and indexes were not compared, as they follow from the diffs")
            return
        tell("deriving state")
        fresh.write(partial(derive.rebuild, admin_key=admin_key))
        with fresh.read() as rebuilt:
            report.state_hash = state_hash(rebuilt)
            # Release 1 kept the reasons given about a forgotten cell, and the next start erases them.
            compared = [each for each in TRUTH_TABLES if each is not Table.BODIES or derive.is_up_to_date(found)]
            report.note(_flaws("index", _differences(found, rebuilt, compared)))
            if derive.is_up_to_date(found):
                report.note(_flaws("derived", _derived_differences(found, rebuilt)))
            else:
                report.warnings.append("derived state is another release's, and is rebuilt at the next start")
        if not catalog.is_up_to_date(found):
            report.warnings.append("the indexes are another release's, and are rebuilt at the next start")
            return
        tell("indexing")
        fresh.write(partial(replay.index_as_found, found))
        fresh.write(derive.mark_the_past)
        fresh.write(partial(replay.carry_vectors, found))
        with fresh.read() as rebuilt:
            compared = [each for each in _INDEXES if each is not Table.PAST or derive.is_up_to_date(found)]
            report.note(_flaws("index", _differences(found, rebuilt, compared)))
            report.note(_flaws("index", _wrong_postings(found, rebuilt)))
            report.note(_flaws("index", _misnumbered(found, rebuilt)))


def _differences(found: Txn, rebuilt: Txn, tables: Iterable[Table]) -> Iterator[BadRow]:
    for table in tables:
        ours, theirs = found.scan(table), rebuilt.scan(table)
        one, other = next(ours, None), next(theirs, None)
        while one or other:
            if one and other and one[0] == other[0]:
                if one != other:
                    yield BadRow(table, one[0], "it differs from the rebuilt row")
                one, other = next(ours, None), next(theirs, None)
            elif one and (other is None or one < other):
                yield BadRow(table, one[0], "a rebuild has no such row")
                one = next(ours, None)
            elif other:
                yield BadRow(table, other[0], "it is missing")
                other = next(theirs, None)


def _derived_differences(found: Txn, rebuilt: Txn) -> Iterator[BadRow]:
    """The rules hold a set, which each process writes in an order of its own."""
    try:
        same_rules = found.get(Table.STATE, b"rules") is not None and rules.load(found) == rules.load(rebuilt)
    except ValueError:
        same_rules = False
    rows = _differences(found, rebuilt, DERIVED_TABLES)
    return (row for row in rows if not (same_rules and (row.table, row.key) == (Table.STATE, b"rules")))


def _wrong_postings(found: Txn, rebuilt: Txn) -> Iterator[BadRow]:
    ours, theirs = postings.checksums(found), postings.checksums(rebuilt)
    for term in sorted({term for term, _ in ours.items() ^ theirs.items()}):
        yield BadRow(Table.SEGMENTS, term, "the term's postings differ from the rebuilt ones")


def _misnumbered(found: Txn, rebuilt: Txn) -> Iterator[BadRow]:
    """What the rebuild took over from the store, and so cannot differ in."""
    numbers = Counter(int.from_bytes(number) for _, number in found.scan(Table.NAMESPACES))
    if numbers != Counter(range(1, numbers.total() + 1)):
        yield BadRow(Table.NAMESPACES, b"", "the numbers do not run from 1 upwards")
    last, _ = next(found.scan(Table.ROWS, reverse=True), (b"", b""))
    if last and postings.rows_used(found) <= int.from_bytes(last):
        yield BadRow(Table.META, postings.ROW_COUNTER, "it does not reach the last row")
    if get_number(found, Table.META, keywords.TERM_COUNTER) != get_number(rebuilt, Table.META, keywords.TERM_COUNTER):
        yield BadRow(Table.META, keywords.TERM_COUNTER, "it differs from the rebuilt row")
    for cell_id in replay.without_a_vector(found, rebuilt):
        yield BadRow(Table.SLOT_OF, cell_id, "the cell has no vector, and is not waiting for one")


def _flaws(kind: str, rows: Iterable[BadRow]) -> Iterator[Flaw]:
    return (Flaw(kind, f"{row.table} {row.key.hex()}".strip(), row.cause) for row in rows)
