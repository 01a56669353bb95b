"""A disagreement is all the disputes between the twins of two cells. It is shown once, and one ruling settles it."""

from collections.abc import Hashable, Iterable, Iterator
from itertools import chain

from sayso.detect.explain import speaks_of_its_author
from sayso.store import catalog, kinds, log
from sayso.store.diff import CellHeader, Content
from sayso.store.tables import Txn
from sayso.trust import disputes, mentions, restatements, standing, twins
from sayso.trust.disputes import Dispute, Stage


def key(txn: Txn, dispute: Dispute) -> Hashable:
    """Equal for the disputes of one disagreement."""
    claims = frozenset(twins.claim_of(txn, cell) for cell in _worded(txn, dispute))
    return (
        (claims, _is_personal(txn, dispute) and log.cell(txn, dispute.new).author) if len(claims) == 2 else dispute.id
    )


def rank(txn: Txn, dispute: Dispute) -> tuple[bool, bool, list[bytes]]:
    """Of a disagreement's disputes, the lowest stands for it."""
    new, prior = (log.cell(txn, each) for each in dispute.pair)
    return dispute.stage is not Stage.OPEN, new.author == prior.author, sorted((new.position, prior.position))


def distinct(txn: Txn, found: Iterable[Dispute]) -> list[Dispute]:
    first: dict[Hashable, Dispute] = {}
    for dispute in sorted(found, key=lambda each: rank(txn, each)):
        first.setdefault(key(txn, dispute), dispute)
    return list(first.values())


def distinct_over(txn: Txn, cell: CellHeader, found: Iterable[Dispute]) -> Iterator[Dispute]:
    """Of one cell's disputes, the first with each claim. One with its author's own cell counts apart."""
    told = set()
    for dispute in found:
        other = log.cell(txn, dispute.other_than(cell.id))
        if (claim := (twins.claim_of(txn, other), other.author == cell.author)) not in told:
            told.add(claim)
            yield dispute


def others_with(txn: Txn, dispute: Dispute, side: bytes) -> int:
    """How many more authors have a current cell with that side's words."""
    cell = log.cell(txn, side)
    claim = twins.listed_as(txn, cell)
    if claim is None or _is_personal(txn, dispute):
        return 0
    return len({author for _, author in twins.current(txn, claim)} - {cell.author})


def pairs(txn: Txn, dispute: Dispute, now_us: int, winner: bytes | None = None) -> list[tuple[bytes, bytes]]:
    """The pairs that a ruling on this one names, each with the side of `new` first.

    A twin that has no dispute of its own is paired with the other side's cell. The winner's need no ruling to stand.
    """
    on_record = {(dispute.first_new, dispute.first_prior): dispute} | dict(_between_twins(txn, dispute))
    found, named = list(on_record), {cell_id for pair in on_record for cell_id in pair}
    contradict = any(each.stage in disputes.UNSETTLED or (each.report and each.ruling) for each in on_record.values())
    if contradict and key(txn, dispute) != dispute.id and not _is_personal(txn, dispute):
        new, prior = _worded(txn, dispute)
        for side, cell, other in ((dispute.new, new, dispute.first_prior), (dispute.prior, prior, dispute.first_new)):
            for twin, _ in twins.current(txn, twins.claim_of(txn, cell)) if side != winner else ():
                held = disputes.between(txn, twin, other)
                left_out = twin in named or (held and (held.report or held.ruling))
                if not (left_out or standing.is_expired(log.cell(txn, twin), now_us)):
                    found.append((twin, other) if cell is new else (other, twin))
    firsts = [(restatements.original_id(txn, new), restatements.original_id(txn, prior)) for new, prior in found]
    return list(dict.fromkeys(found + [(new, prior) for new, prior in firsts if new != prior]))


def is_dismissed(txn: Txn, one: CellHeader, other: CellHeader) -> bool:
    """Whether a judge has dismissed the dispute between twins of these cells, which are two authors'."""

    def with_a_twin_of(opposite: CellHeader, cell: CellHeader) -> Iterator[Dispute | None]:
        """The twin that the ruling names may have been withdrawn since."""
        claim, repeated = twins.claim_of(txn, opposite), twins.is_repeated(txn, opposite)
        for first in dict.fromkeys([cell.id, *twins.front(txn, twins.listed_as(txn, cell))]):
            for second in mentions.paired_with(txn, first) if repeated else [opposite.id]:
                if (twin := log.header(txn, second, kinds.Cell)) and twins.claim_of(txn, twin) == claim:
                    yield disputes.between(txn, first, second)

    held = chain(with_a_twin_of(other, one), with_a_twin_of(one, other))
    dismissed = (each for each in held if each and each.stage is Stage.DISMISS)
    return one.author != other.author and any(not _is_personal(txn, each) for each in dismissed)


def _between_twins(txn: Txn, dispute: Dispute) -> Iterator[tuple[tuple[bytes, bytes], Dispute]]:
    """The disagreement's disputes that are at the same stage as this one."""

    def every_twin(cell: CellHeader) -> set[bytes]:
        content = log.content_of(txn, cell)
        return {cell.id, *(catalog.twins(txn, cell.payload.namespace, content, most=None) if content else ())}

    news, priors = map(every_twin, _worded(txn, dispute))
    own = key(txn, dispute)
    for new in sorted(news) if news.isdisjoint(priors) and len(news | priors) > 2 else ():
        for prior in filter(priors.__contains__, mentions.paired_with(txn, new)):
            if each := disputes.load(txn, mentions.Pair.of(new, prior).dispute_id):
                alike = each.stage is dispute.stage or {each.stage, dispute.stage} == set(disputes.UNSETTLED)
                if alike and key(txn, each) == own:
                    yield (new, prior), each


def _worded(txn: Txn, dispute: Dispute) -> tuple[CellHeader, CellHeader]:
    """`new` and `prior` as they were first written, since a restatement's punctuation makes no other disagreement."""

    def worded(first_id: bytes, last_id: bytes) -> CellHeader:
        return log.cell(txn, first_id if first_id == last_id or log.content(txn, first_id) else last_id)

    return worded(dispute.first_new, dispute.new), worded(dispute.first_prior, dispute.prior)


def _is_personal(txn: Txn, dispute: Dispute) -> bool:
    """An author who says "I" in both cells, or in one, differs with itself. Others with those words mean themselves."""
    new, prior = (log.cell(txn, each) for each in (dispute.new, dispute.prior))
    texts = ((log.content_of(txn, cell) or Content("")).text for cell in (new, prior))
    return new.author == prior.author and any(map(speaks_of_its_author, texts))
