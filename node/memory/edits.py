"""Once a whole file is in: which of its earlier cells do the new ones replace, and which has it merely lost?

That takes the whole file, so it is worked out in a snapshot, and carried out in steps that hold up no other write.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterator
from contextlib import suppress
from difflib import SequenceMatcher
from functools import partial

from msgspec.structs import replace

from sayso.node.memory import forgetting
from sayso.node.memory.reading import Reader
from sayso.node.memory.replica import Change
from sayso.node.memory.session import Session
from sayso.node.memory.views import OWNER
from sayso.store import catalog, forgotten, kinds, log, origins
from sayso.store.diff import CellHeader, Content
from sayso.store.errors import Forbidden
from sayso.store.origins import Origin, Placement
from sayso.store.tables import Txn
from sayso.trust import keyed, standing
from sayso.trust.standing import Status

REWORDED = 0.5  # The share of words that two notes in one place must have in common to be one note, edited.
REACH = 8  # How many new notes in that place an old one is compared with.
COMPARED_WORDS = 200
STEPS_A_COMMIT = 500
NOWHERE = -1  # The place of a cell that is live, and that the file no longer has.

Step = Callable[[Change], str | None]  # It returns the field of `views.Imported` that counts it.


async def apply(session: Session, origin: str | None, run: str, *, revive: bool, prune: bool) -> Counter[str]:
    def carry_out(some: list[Step], change: Change) -> Counter[str]:
        return Counter(filter(None, [step(change) for step in some]))

    steps, counts = await session.view(lambda reader: _plan(reader, origin, run, revive, prune)), Counter[str]()
    for start in range(0, len(steps), STEPS_A_COMMIT):
        counts += await session.commit(partial(carry_out, steps[start : start + STEPS_A_COMMIT]))
    return counts


def _plan(reader: Reader, origin: str | None, run: str, revive: bool, prune: bool) -> list[Step]:
    """Cells are replaced first, so that an import which is cut short is finished by the next."""
    txn, name = reader.txn, origin or run
    if Origin(txn, name).run != run:  # A later import of the file has begun, and will do this.
        return []
    placements = dict(Origin(txn, name).placements())
    present = [cell for cell, placement in placements.items() if placement.run == run]
    present.sort(key=lambda cell: placements[cell].place)
    new = [cell for cell in present if placements[cell].settled is None and _may_be_edited(reader, cell)]
    gone = [cell for cell, placement in placements.items() if placement.run != run and _may_be_edited(reader, cell)]
    withheld = [cell for cell in new if not cell.payload.consent]
    edited = _with_the_same_words(txn, gone, new)
    edited |= _reworded(txn, placements, present, gone, new, edited)
    edited |= {old: cell for cell in withheld for old in _with_consent(txn, cell) if old not in placements}
    removed = dict.fromkeys(cell for cell in gone if cell not in edited)

    def settle(change: Change, cell: CellHeader) -> str | None:
        placement, file = placements[cell], Origin(change.txn, name)
        if file.run != run:
            return None
        if origin and placement.run == run:
            file.set(cell, placement._replace(settled=placement.place))
        elif cell in removed and not prune:
            file.set(cell, placement._replace(settled=NOWHERE))
            return "removed"
        elif revive or not origin or not may_come_back_unseen(change, cell):
            file.set(cell, None)
        return None

    steps: list[Step] = [partial(supersede, old=old, new=cell) for old, cell in edited.items()]
    steps += [partial(retract, old=cell) for cell in removed if prune]
    steps += [partial(settle, cell=cell) for cell in placements if reader.access.may_touch(cell)]
    in_the_file = set(present)
    return steps + [partial(_erase_what_had_consent, cell=cell, kept=in_the_file) for cell in withheld]


def may_come_back_unseen(change: Change, cell: CellHeader) -> bool:
    """Whether it is forgotten, and this caller's notes cannot be compared with its words."""
    comparing = change.access.author is None and forgotten.is_noted(change.txn, cell.id)
    is_forgotten = standing.is_forgotten(change.txn, cell.id)
    return is_forgotten and not comparing and not origins.was_dropped(change.txn, cell, erased=True)


def supersede(change: Change, old: CellHeader, new: CellHeader) -> str | None:
    return "changed" if _withdraw(change, old, kinds.Link(new.id, "replaces", old.id)) else None


def retract(change: Change, old: CellHeader) -> str | None:
    return "retracted" if _withdraw(change, old, kinds.Tombstone(old.id)) else None


def comparable(content: Content, *, with_source: bool) -> Content:
    value, metadata = map(forgotten.in_order, (content.value, content.metadata))
    return replace(content, value=value, metadata=metadata, source=content.source if with_source else None)


def _withdraw(change: Change, old: CellHeader, how: kinds.Known) -> bool:
    if standing.load(change.txn, old.id).status is not Status.LIVE:
        return False
    change.sign(_agent_for(change, old), how)
    origins.drop(change.txn, old)
    return True


def _agent_for(change: Change, old: CellHeader) -> str:
    """The cell's own agent, if that may withdraw it here. Otherwise the owner, who is a judge or only proposes."""
    return change.access.agent or (old.agent if change.may_withdraw(old, old.agent) else OWNER)


def _erase_what_had_consent(change: Change, cell: CellHeader, kept: Container[CellHeader]) -> None:
    """An agent can read a superseded cell, so the versions that say much the same go. The new cell keeps the words."""
    txn = change.txn
    for old in forgetting.earlier(change, [cell]):
        content = _content(txn, old)
        if old.payload.consent and old not in kept and _overlap(content, _content(txn, cell)) >= REWORDED:
            with suppress(Forbidden):
                forgetting.forget(change, old.id.hex(), _agent_for(change, old), only=True)
                forgotten.allow(txn, content, [old.id])
                origins.drop(txn, old, erased=True)


def _may_be_edited(reader: Reader, cell: CellHeader) -> bool:
    live = standing.load(reader.txn, cell.id).status is Status.LIVE
    return live and reader.access.may_touch(cell) and not keyed.has_lost_its_key(reader.txn, cell)


def _content(txn: Txn, cell: CellHeader) -> Content:
    return log.content(txn, cell.id) or Content("")


def _with_the_same_words(txn: Txn, gone: list[CellHeader], new: list[CellHeader]) -> dict[CellHeader, CellHeader]:
    """Old and new notes with one text, so another field was edited. The same author and namespace go first."""
    edited: dict[CellHeader, CellHeader] = {}
    for loosely in (False, True) if gone else ():

        def words(cell: CellHeader, loosely: bool = loosely) -> object:
            whose = None if loosely else (cell.author, cell.payload.namespace)
            return whose, catalog.bare_text(_content(txn, cell).text)

        waiting: defaultdict[object, list[CellHeader]] = defaultdict(list)
        taken = set(edited.values())
        for cell in (cell for cell in reversed(new) if cell not in taken):
            waiting[words(cell)].append(cell)
        edited |= {old: alike.pop() for old in gone if old not in edited and (alike := waiting[words(old)])}
    return edited


def _reworded(
    txn: Txn,
    placements: dict[CellHeader, Placement],
    present: list[CellHeader],
    gone: list[CellHeader],
    new: list[CellHeader],
    edited: dict[CellHeader, CellHeader],
) -> dict[CellHeader, CellHeader]:
    """An old note and a new one that are alike, and stand between the same unchanged notes."""
    was_at = {cell: placements[cell].settled for cell in present}
    was_at |= {cell: placements[earlier].settled for earlier, cell in edited.items()}
    anchors = {place for place in was_at.values() if place is not None} - {NOWHERE}
    after: defaultdict[int | None, list[CellHeader]] = defaultdict(list)
    last, fresh = None, set(new)
    for cell in present:
        if was_at[cell] in anchors:
            last = was_at[cell]
        elif cell in fresh:
            after[last].append(cell)
    old = {place: cell for cell in gone if cell not in edited and (place := placements[cell].settled) is not None}
    old.pop(NOWHERE, None)
    if not anchors:
        return _all_reworded(txn, [old[place] for place in sorted(old)], after[None])
    found, last = {}, None
    for place in sorted(anchors | old.keys()):
        if place in anchors:
            last = place
            continue
        likeness = {cell: _likeness(txn, old[place], cell) for cell in after[last][:REACH]}
        if likeness and likeness[best := max(likeness, key=likeness.__getitem__)] >= REWORDED:
            found[old[place]] = best
            after[last].remove(best)
    return found


def _all_reworded(txn: Txn, old: list[CellHeader], new: list[CellHeader]) -> dict[CellHeader, CellHeader]:
    """With no note unchanged, it may be a new batch under the old name. An edit changes only texts, a little."""

    def is_an_edit(one: CellHeader, other: CellHeader) -> bool:
        rest = {replace(comparable(_content(txn, each), with_source=False), text="") for each in (one, other)}
        return len(rest) == 1 and one.author == other.author and _likeness(txn, one, other) >= REWORDED

    return dict(zip(old, new, strict=True)) if len(old) == len(new) and all(map(is_an_edit, old, new)) else {}


def _likeness(txn: Txn, one: CellHeader, other: CellHeader) -> float:
    first, second = _content(txn, one), _content(txn, other)
    return _overlap(first, second) if (one.payload.namespace, first.key) == (other.payload.namespace, second.key) else 0


def _overlap(one: Content, other: Content) -> float:
    """By characters, in a script without spaces."""
    split = [catalog.bare_text(each.text).split() for each in (one, other)]
    unspaced = any(len(words) == 1 and not words[0].isascii() for words in split)
    before, now = (list("".join(words)) if unspaced else words for words in split)
    return SequenceMatcher(None, before[:COMPARED_WORDS], now[:COMPARED_WORDS], autojunk=False).ratio()


def _with_consent(txn: Txn, cell: CellHeader) -> Iterator[CellHeader]:
    """Withdrawing consent holds whatever the file is now called."""
    content = comparable(_content(txn, cell), with_source=False)
    for other_id in catalog.with_words(txn, cell.payload.namespace, content.text, by=cell.author):
        other = log.cell(txn, other_id)
        if other.payload.consent and comparable(_content(txn, other), with_source=False) == content:
            yield other
