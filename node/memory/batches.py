"""Writing many cells in one transaction, with the same result as writing them one by one.

Most drafts of a batch bear on no other cell. Each run of such drafts is signed and applied together.
"""

from collections.abc import Iterator, Sequence

from sayso.node.memory import views, writing
from sayso.node.memory.reading import Reader
from sayso.node.memory.replica import Change
from sayso.node.memory.views import Draft
from sayso.node.memory.writing import Added, Prepared
from sayso.store import catalog, origins
from sayso.store.errors import Forbidden, Invalid, NotFound, SaysoError


def add_all(change: Change, batch: Sequence[Draft]) -> list[Added]:
    added = []
    for number, result in enumerate(add_each(change, batch), 1):
        if isinstance(result, SaysoError):
            raise result.__class__(f"item {number}: {result}") if len(batch) > 1 else result
        added.append(result)
    return added


def add_each(change: Change, batch: Sequence[Draft]) -> Iterator[Added | SaysoError]:
    run = Run(change)
    for draft in batch:
        try:
            prepared = writing.prepare(change, draft)
            if not run.takes(prepared):
                yield from run.write()
                yield writing.add_prepared(change, prepared)
        except (Invalid, NotFound, Forbidden) as error:
            yield from run.write()
            yield error
    yield from run.write()


def show(reader: Reader, result: Added | SaysoError) -> views.Outcome:
    if isinstance(result, SaysoError):
        return views.Outcome(cell=None, error=views.Problem(code=result.code, message=str(result)))
    return views.Outcome(cell=writing.show(reader, result), error=None)


class Run:
    """Drafts with new words and a new request id, that name no key and no other cell."""

    def __init__(self, change: Change) -> None:
        self._change = change
        self._drafts: dict[bytes, Prepared] = {}
        self._requests: set[bytes] = set()

    def has_alike(self, prepared: Prepared) -> bool:
        return catalog.bare_digest(prepared.facts.namespace, prepared.content.text) in self._drafts

    def takes(self, prepared: Prepared) -> bool:
        txn, (draft, facts, content, request) = self._change.txn, prepared
        words = catalog.bare_digest(facts.namespace, content.text)
        if (
            (draft.key, draft.supersedes, draft.copy_of) != (None, None, None)
            or words in self._drafts
            or catalog.has_alike(txn, words)
            or (request and (request in self._requests or origins.written_for(txn, request)))
        ):
            return False
        self._drafts[words] = prepared
        if request:
            self._requests.add(request)
        return True

    def write(self) -> list[Added]:
        waiting = list(self._drafts.values())
        self._drafts, self._requests = {}, set()
        if not waiting:
            return []
        cells = self._change.sign_all([(each.draft.agent, each.facts, each.content) for each in waiting])
        for each, cell in zip(waiting, cells, strict=True):
            if each.request:
                origins.record_request(self._change.txn, each.request, cell.id)
        cautions = writing.cautions(self._change, cells)
        return [Added(cell, True, warnings, first=True) for cell, warnings in zip(cells, cautions, strict=True)]
