"""Authors who keep contradicting others, with nobody backing them. Such an author pays for its ties.

It goes by the share of an author's cells, since a classifier's false alarms add up to any number in a busy one's.
"""

from collections.abc import Iterator

from msgspec import Struct

from sayso.store.diff import CellHeader
from sayso.store.tables import Table, Txn, name_digest
from sayso.trust.state import State, read

FEWEST = 3
ONE_IN = 3
_BITS = 4  # Counts are cut to these, so that an author at the line cannot have its disputes redone at every write.


class Conduct(Struct, frozen=True, array_like=True):
    cells: int = 0
    challenges: int = 0  # Its cells that contradict a cell which another author had written, and that nobody backs.

    @property
    def is_contrarian(self) -> bool:
        return self.challenges >= FEWEST and ONE_IN * _rounded(self.challenges) >= _rounded(self.cells)


def is_contrarian(txn: Txn, author: str) -> bool:
    return _conduct(txn, author).is_contrarian


def challenges(txn: Txn, author: str) -> Iterator[bytes]:
    """The ids of the disputes over the author's challenges."""
    return (key[-32:] for key, _ in txn.scan(Table.CHALLENGES, name_digest(author)))


class Counts:
    def __init__(self, state: State) -> None:
        self._state = state
        self.crossed: set[str] = set()  # The authors who have become contrarians, or have ceased to be.

    def count(self, author: str, *, cells: int = 0, challenges: int = 0) -> None:
        old = _conduct(self._state.txn, author)
        new = Conduct(old.cells + cells, old.challenges + challenges)
        self._state.write(Table.RECORDS, name_digest(author), new)
        if old.is_contrarian != new.is_contrarian:
            self.crossed.add(author)

    def note(self, challenge: CellHeader, dispute_id: bytes, *, held: bool) -> None:
        """A cell counts once, however many it contradicts."""
        txn, prefix = self._state.txn, name_digest(challenge.author) + challenge.id
        counted = txn.first(Table.CHALLENGES, prefix) is not None
        self._state.write(Table.CHALLENGES, prefix + dispute_id, held or None)
        self.count(challenge.author, challenges=(txn.first(Table.CHALLENGES, prefix) is not None) - counted)


def _conduct(txn: Txn, author: str) -> Conduct:
    return read(txn, Table.RECORDS, name_digest(author), Conduct) or Conduct()


def _rounded(count: int) -> int:
    dropped = max(0, count.bit_length() - _BITS)
    return count >> dropped << dropped
