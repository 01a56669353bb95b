"""Once a whole file is in: which of its earlier cells did the new ones replace, and which has it merely lost?"""

import json
from collections import Counter, defaultdict
from collections.abc import Container, Iterator
from contextlib import suppress
from difflib import SequenceMatcher

from msgspec.structs import replace

from sayso.node.memory import forgetting, forgotten, keyed, origins, settling
from sayso.node.memory.origins import Member, Origin
from sayso.node.memory.replica import Change
from sayso.node.views import OWNER
from sayso.store import catalog, kinds, log
from sayso.store.content import Content
from sayso.store.diff import Header
from sayso.store.errors import Forbidden
from sayso.trust import standing
from sayso.trust.standing import Status

REWORDED = 0.5  # The share of words that two notes in one place must have in common to be one note, edited.
REACH = 8  # How many new notes in that place an old one is compared with.
COMPARED_WORDS = 200
NOWHERE = -1  # The place of a cell that is live, and that the file no longer has.

_Cell = Header[kinds.Cell]


def finish(change: Change, origin: str | None, run: str, *, revive: bool, prune: bool) -> Counter[str]:
    file, counts = Origin(change.txn, origin or run), Counter[str]()
    members = dict(file.members())
    present = sorted((cell for cell, member in members.items() if member.run == run), key=lambda c: members[c].place)
    in_the_file = set(present)
    new = [cell for cell in present if members[cell].settled is None and _is_current(change, cell)]
    gone = [cell for cell, member in members.items() if member.run != run and _is_current(change, cell)]
    edited = _with_the_same_words(change, gone, new)
    edited |= _reworded(change, members, present, gone, new, edited)
    for cell in (cell for cell in new if not cell.payload.consent):
        edited |= {old: cell for old in _with_consent(change, cell) if old not in members}
    counts["changed"] = sum(supersede(change, old, cell) for old, cell in edited.items())
    removed = {cell for cell in gone if cell not in edited}
    if prune:
        counts["retracted"] = sum(retract(change, cell) for cell in gone if cell in removed)
    for cell in (cell for cell in new if not cell.payload.consent):
        for old in _erase_what_had_consent(change, cell, in_the_file):
            file.set(old, None)
            members.pop(old, None)
    for cell, member in members.items():
        if origin and member.run == run:
            file.set(cell, member._replace(settled=member.place))
        elif cell in removed and _is_current(change, cell):
            file.set(cell, member._replace(settled=NOWHERE))
            counts["removed"] += 1
        elif not origin or (change.access.may_touch(cell) and (revive or not may_come_back_unseen(change, cell))):
            file.set(cell, None)
    return counts


def may_come_back_unseen(change: Change, cell: _Cell) -> bool:
    """Whether it is forgotten, and this caller's notes cannot be compared with its words."""
    comparing = change.access.author is None and forgotten.is_noted(change.txn, cell.id)
    return standing.load(change.txn, cell.id).status is Status.FORGOTTEN and not comparing


def supersede(change: Change, old: _Cell, new: _Cell) -> bool:
    return _withdraw(change, old, kinds.Link(new.id, "replaces", old.id))


def retract(change: Change, old: _Cell) -> bool:
    return _withdraw(change, old, kinds.Tombstone(old.id))


def comparable(content: Content, *, with_source: bool) -> Content:
    """The order of an object's fields means nothing."""
    value, metadata = (
        each and json.dumps(json.loads(each), sort_keys=True) for each in (content.value, content.metadata)
    )
    return replace(content, value=value, metadata=metadata, source=content.source if with_source else None)


def _withdraw(change: Change, old: _Cell, how: kinds.Payload) -> bool:
    if standing.load(change.txn, old.id).status is not Status.LIVE:
        return False
    change.sign(_agent_for(change, old), how)
    origins.drop(change.txn, old)
    return True


def _agent_for(change: Change, old: _Cell) -> str:
    """The cell's own, if that is on this node. Otherwise withdrawing it takes a judge, or is only a proposal."""
    return change.access.agent or (old.agent if settling.is_author_or_judge(change, old, old.agent) else OWNER)


def _is_current(change: Change, cell: _Cell) -> bool:
    live = standing.load(change.txn, cell.id).status is Status.LIVE
    return live and change.access.may_touch(cell) and not keyed.is_outdated(change.txn, cell)


def _content(change: Change, cell: _Cell) -> Content:
    return log.content_at(change.txn, cell.position) or Content("")


def _with_the_same_words(change: Change, gone: list[_Cell], new: list[_Cell]) -> dict[_Cell, _Cell]:
    """Another of its fields was edited. One with the same author and namespace is the likelier."""
    edited: dict[_Cell, _Cell] = {}
    for loosely in (False, True) if gone else ():

        def words(cell: _Cell, loosely: bool = loosely) -> object:
            whose = None if loosely else (cell.author, cell.payload.namespace)
            return whose, catalog.bare_text(_content(change, cell).text)

        waiting: defaultdict[object, list[_Cell]] = defaultdict(list)
        taken = set(edited.values())
        for cell in (cell for cell in reversed(new) if cell not in taken):
            waiting[words(cell)].append(cell)
        edited |= {old: alike.pop() for old in gone if old not in edited and (alike := waiting[words(old)])}
    return edited


def _reworded(
    change: Change,
    members: dict[_Cell, Member],
    present: list[_Cell],
    gone: list[_Cell],
    new: list[_Cell],
    edited: dict[_Cell, _Cell],
) -> dict[_Cell, _Cell]:
    """An old note and a new one that are alike, and stand between the same unchanged notes.

    A file with no unchanged note is another file under the old name, and replaces nothing.
    """
    was_at = {cell: members[cell].settled for cell in present} | {n: members[o].settled for o, n in edited.items()}
    anchors = {place for place in was_at.values() if place is not None} - {NOWHERE}
    after: defaultdict[int | None, list[_Cell]] = defaultdict(list)
    last, fresh = None, set(new)
    for cell in present:
        if was_at[cell] in anchors:
            last = was_at[cell]
        elif cell in fresh:
            after[last].append(cell)
    old = {place: cell for cell in gone if cell not in edited and (place := members[cell].settled) is not None}
    found, last = {}, None
    for place in sorted(anchors | old.keys() - {NOWHERE}) if anchors else ():
        if place in anchors:
            last = place
            continue
        likeness = {cell: _likeness(change, old[place], cell) for cell in after[last][:REACH]}
        if likeness and likeness[best := max(likeness, key=likeness.__getitem__)] >= REWORDED:
            found[old[place]] = best
            after[last].remove(best)
    return found


def _likeness(change: Change, one: _Cell, other: _Cell) -> float:
    first, second = _content(change, one), _content(change, other)
    if (one.payload.namespace, first.key) != (other.payload.namespace, second.key):
        return 0
    split = [catalog.bare_text(each.text).split() for each in (first, second)]
    unspaced = any(len(words) == 1 for words in split)
    before, now = (list("".join(words)) if unspaced else words for words in split)
    return SequenceMatcher(None, before[:COMPARED_WORDS], now[:COMPARED_WORDS], autojunk=False).ratio()


def _erase_what_had_consent(change: Change, cell: _Cell, present: Container[_Cell]) -> Iterator[_Cell]:
    """An agent can read a superseded cell, so the versions with these words go. The new cell keeps them."""
    content = _content(change, cell)
    for old in forgetting.earlier(change, [cell]):
        same = catalog.bare_text(_content(change, old).text) == catalog.bare_text(content.text)
        if same and old.payload.consent and old not in present:
            with suppress(Forbidden):
                forgetting.forget(change, old.id.hex(), _agent_for(change, old), only=True)
                forgotten.allow(change.txn, content)
                yield old


def _with_consent(change: Change, cell: _Cell) -> Iterator[_Cell]:
    """Withdrawing consent holds whatever the file is now called."""
    txn, content = change.txn, _content(change, cell)
    for other_id in catalog.said_by(txn, cell.author, cell.payload.namespace, content.text):
        other = log.cell(txn, other_id)
        same = comparable(_content(change, other), with_source=False) == comparable(content, with_source=False)
        if same and other.payload.consent:
            yield other
