"""Where a store's derived state and indexes differ from those that its diffs give."""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial

from sayso.store import catalog, postings, replay
from sayso.store.replay import Flaw, Tell
from sayso.store.tables import DERIVED_TABLES, INDEX_TABLES, TRUTH_TABLES, Store, Table, Txn, get_number
from sayso.trust import derive, rules

_RULES_ROW = f"{Table.STATE} {b'rules'.hex()}"


def with_a_rebuild(found: Txn, fresh: Store, admin_key: bytes, tell: Tell) -> Iterator[Flaw]:
    """`fresh` holds only the replayed diffs. What another release derived or indexed is not compared."""
    skipped = {Table.UNSORTED, Table.SEGMENTS}  # Which of these two holds a posting depends on history.
    if not derive.is_up_to_date(found):
        # The first release kept the reasons given about a forgotten cell, and the next start erases those bodies.
        skipped |= {*DERIVED_TABLES, Table.PAST, Table.BODIES}

    def differences(kind: str, rebuilt: Txn, tables: Iterable[Table]) -> Iterator[Flaw]:
        return (flaw for table in tables if table not in skipped for flaw in _differences(kind, found, rebuilt, table))

    tell("deriving state")
    fresh.write(partial(derive.rebuild, admin_key=admin_key))
    with fresh.read() as rebuilt:
        yield from differences("index", rebuilt, TRUTH_TABLES)
        for flaw in differences("derived", rebuilt, DERIVED_TABLES):
            if flaw.where != _RULES_ROW or not _same_rules(found, rebuilt):
                yield flaw
    if catalog.is_up_to_date(found):
        tell("indexing")
        fresh.write(partial(replay.index_as_found, found))
        fresh.write(derive.mark_the_past)
        fresh.write(partial(replay.carry_vectors, found))
        with fresh.read() as rebuilt:
            yield from differences("index", rebuilt, INDEX_TABLES)
            yield from (_flaw("index", *fault) for fault in _index_faults(found, rebuilt))


def _differences(kind: str, found: Txn, rebuilt: Txn, table: Table) -> Iterator[Flaw]:
    ours, theirs = found.scan(table), rebuilt.scan(table)
    one, other = next(ours, None), next(theirs, None)
    while one or other:
        if one and other and one[0] == other[0]:
            if one != other:
                yield _flaw(kind, table, one[0], "it differs from the rebuilt row")
            one, other = next(ours, None), next(theirs, None)
        elif one and (other is None or one < other):
            yield _flaw(kind, table, one[0], "a rebuild has no such row")
            one = next(ours, None)
        elif other:
            yield _flaw(kind, table, other[0], "it is missing")
            other = next(theirs, None)


def _same_rules(found: Txn, rebuilt: Txn) -> bool:
    """The rules hold a set, which each process writes in an order of its own."""
    try:
        return found.get(Table.STATE, b"rules") is not None and rules.load(found) == rules.load(rebuilt)
    except ValueError:
        return False


def _index_faults(found: Txn, rebuilt: Txn) -> Iterator[tuple[Table, bytes, str]]:
    """What comparing rows cannot show: wrong postings, and wrong numbers that the rebuild took over from the store."""
    ours, theirs = postings.checksums(found), postings.checksums(rebuilt)
    for term in sorted({term for term, _ in ours.items() ^ theirs.items()}):
        yield Table.SEGMENTS, term, "the term's postings differ from the rebuilt ones"
    numbers = Counter(int.from_bytes(number) for _, number in found.scan(Table.NAMESPACES))
    if numbers != Counter(range(1, numbers.total() + 1)):
        yield Table.NAMESPACES, b"", "the numbers do not run from 1 upwards"
    last, _ = next(found.scan(Table.ROWS, reverse=True), (b"", b""))
    if last and postings.rows_used(found) <= int.from_bytes(last):
        yield Table.META, postings.ROW_COUNTER, "it does not reach the last row"
    if get_number(found, Table.META, postings.TERM_COUNTER) != get_number(rebuilt, Table.META, postings.TERM_COUNTER):
        yield Table.META, postings.TERM_COUNTER, "it differs from the rebuilt row"
    for cell_id in replay.without_a_vector(found, rebuilt):
        yield Table.SLOT_OF, cell_id, "the cell has no vector, and is not waiting for one"


def _flaw(kind: str, table: Table, key: bytes, cause: str) -> Flaw:
    return Flaw(kind, f"{table} {key.hex()}".strip(), cause)
