"""Taking in a file's notes. One is held only if nothing differs, and what was withdrawn or forgotten stays so.

Nothing here may let an agent's token confirm a guess at forgotten words. So only the owner's notes are compared with
them, and an agent is refused every new note of a file that has given a forgotten one.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from msgspec.structs import replace

from sayso.node.memory import batches, edits, writing
from sayso.node.memory.replica import Change
from sayso.node.memory.views import Draft, Row
from sayso.node.memory.writing import Added, Prepared
from sayso.store import catalog, forgotten, keyring, kinds, log, origins
from sayso.store.diff import CellHeader, Content
from sayso.store.errors import Invalid, Refused, SaysoError
from sayso.store.origins import Origin, Placement
from sayso.trust import keyed, standing
from sayso.trust.standing import Status

FEWEST_WORDS = 3  # Of a forgotten note that is looked for within others. Fewer would match by chance.

_Fate = Literal["imported", "already_held", "withdrawn_since", "forgotten", "held_back", "retracted", "left_out"]
_Fields = tuple[kinds.Cell, Content]


class _Words(NamedTuple):
    author: str
    namespace: str
    text: str
    with_source: bool  # Whether that field is compared too.


def take(
    change: Change,
    drafts: Sequence[Draft],
    rows: Sequence[Row],
    origin: str | None,
    run: str,
    *,
    first: bool,
    revive: bool,
) -> tuple[Counter[str], list[CellHeader]]:
    """Returns what came of the notes, and their cells. With no origin, they are of no file that can be named later."""
    if len(drafts) != len(rows):
        raise Invalid("give one row for each draft")
    file = Origin(change.txn, origin or run)
    if first:
        file.begin(run)
    elif file.run != run:
        raise Refused("another import of this file has begun since this one did", "importing")
    importer, counts, cells = _Importer(change, file, revive), Counter[str](), []
    for row, (fate, cell) in zip(rows, importer.of(drafts, rows), strict=True):
        counts[fate] += 1
        if cell and row.standing != "withdrawn":
            cells.append(cell)
            before = file.get(cell)
            file.set(cell, Placement(run, row.place, before.settled if before else None))
            if row.name:
                origins.set_name(change.txn, cell, row.name)
    counts["changed"] = importer.changed
    return counts, cells


def add_all(change: Change, drafts: Sequence[Draft]) -> list[Added]:
    """For `add_many` without `revive`."""
    taken = _Importer(change, None, revive=False).of(drafts, [Row()] * len(drafts))
    found = [(cell, fate == "imported") for fate, cell in taken if cell]
    cautions = writing.cautions(change, ((cell, log.content(change.txn, cell.id)) for cell, _ in found))
    return [Added(cell, created, warnings) for (cell, created), warnings in zip(found, cautions, strict=True)]


class _Importer:
    def __init__(self, change: Change, file: Origin | None, revive: bool) -> None:
        self.changed = 0
        change.in_bulk = True
        self._change = change
        self._file = file
        self._revive = revive
        self._held: dict[_Words, defaultdict[_Fields, list[CellHeader]]] = {}
        forgets = (log.header(change.txn, each, kinds.Cell) for each in log.forget_targets(change.txn))
        lost = [cell for cell in forgets if cell and file.gave(cell)] if file else []
        self._unsure = not revive and any(edits.may_come_back_unseen(change, cell) for cell in lost)
        # A heading or a lead-in can put words round a forgotten line.
        self._lengths = {
            length for cell in lost if (length := forgotten.length_of(change.txn, cell.id)) >= FEWEST_WORDS
        }

    def of(self, drafts: Sequence[Draft], rows: Sequence[Row]) -> Iterator[tuple[_Fate, CellHeader | None]]:
        run = batches.Run(self._change)

        def written() -> Iterator[tuple[_Fate, CellHeader]]:
            return (self._written(added.cell) for added in run.write())

        for number, (draft, row) in enumerate(zip(drafts, rows, strict=True), 1):
            try:
                note = writing.prepare(self._change, draft)._replace(request=None)
                if run.has_alike(note):
                    yield from written()
                named = self._named(note, row)
                settled = self._without_writing(note, row, named)
                plain = note._replace(draft=replace(draft, copy_of=None))
                if settled or named or row.standing == "outdated" or not run.takes(plain):
                    yield from written()
                    yield settled or self._written(self._write(note, row, named))
            except SaysoError as error:
                raise type(error)(f"item {number}: {error}") if len(drafts) > 1 else error from None
        yield from written()

    def _named(self, note: Prepared, row: Row) -> CellHeader | None:
        """The cell that this row gave before, or was exported from."""
        change, namespace = self._change, note.facts.namespace
        earlier = origins.named(change.txn, namespace, row.name) if row.name else None
        cell = change.cell_if_held(earlier.hex() if earlier else note.draft.copy_of or None)
        return cell if cell and (cell.payload.namespace == namespace or self._is_forgotten(cell)) else None

    def _without_writing(
        self, note: Prepared, row: Row, named: CellHeader | None
    ) -> tuple[_Fate, CellHeader | None] | None:
        change, txn = self._change, self._change.txn
        if row.standing == "withdrawn":
            return "retracted" if named and row.name and edits.retract(change, named) else "left_out", None
        same = self._exactly(note, row, named)
        for cell in same:
            live = standing.load(txn, cell.id).status is Status.LIVE
            as_it_should_be = row.standing == "outdated" or not keyed.has_lost_its_key(txn, cell) or self._is_past(note)
            if row.standing == "earlier" or (live and as_it_should_be):
                return "already_held", cell
        if self._revive:
            if change.access.author is None:
                forgotten.allow(txn, note.content, list(forgotten.with_words(txn, note.content)))
            return None
        for cell in same:
            if not origins.was_dropped(txn, cell) and (cell == named or not self._only_lost_its_key(cell, note)):
                return "withdrawn_since", cell
        if gone := named if named and self._is_forgotten(named) else self._forgotten_with(note):
            return "forgotten", gone
        return ("held_back", None) if self._unsure else None

    def _exactly(self, note: Prepared, row: Row, named: CellHeader | None) -> list[CellHeader]:
        """The cells of this agent that differ in no field. A text may have thousands, so they are read once a batch."""
        txn, (draft, facts, content, _) = self._change.txn, note
        words = _Words(self._change.author(draft.agent), facts.namespace, content.text, not row.located)
        if words not in self._held:
            self._held[words] = defaultdict(list)
            for cell_id in catalog.alike(txn, facts.namespace, content.text, by=words.author):
                self._remember(words, log.cell(txn, cell_id))
        any_consent = draft.consent is None and content.key is not None
        # A time that only repeats `created_at`, or an exported cell's `written_at`, is no difference.
        any_time = draft.copy_of is not None or "created_at" in (draft.metadata or {})
        wanted = [
            (replace(facts, consent=consent, said_us=said_us), edits.comparable(content, with_source=words.with_source))
            for consent in ((True, False) if any_consent else (facts.consent,))
            for said_us in dict.fromkeys((facts.said_us, None if any_time else facts.said_us))
        ]
        is_named = named and named.agent == draft.agent and self._fields(named, words.with_source) in wanted
        return [*filter(None, [named] if is_named else []), *(each for it in wanted for each in self._held[words][it])]

    def _remember(self, words: _Words, cell: CellHeader) -> None:
        if words in self._held:
            self._held[words][self._fields(cell, words.with_source)].append(cell)

    def _fields(self, cell: CellHeader, with_source: bool) -> _Fields:
        content = log.content(self._change.txn, cell.id) or Content("")
        return replace(cell.payload, supersedes=None, restates=None), edits.comparable(content, with_source=with_source)

    def _written(self, cell: CellHeader) -> tuple[_Fate, CellHeader]:
        text = (log.content(self._change.txn, cell.id) or Content("")).text
        for with_source in (True, False):
            self._remember(_Words(cell.author, cell.payload.namespace, text, with_source), cell)
        return "imported", cell

    def _is_past(self, note: Prepared) -> bool:
        """Whether a cell said later has its key, which writing the note again would not take."""
        key = note.content.key
        holder = None if key is None else keyed.holder(self._change.txn, note.facts.namespace, key)
        return bool(holder and writing.is_older(note.facts, holder))

    def _only_lost_its_key(self, cell: CellHeader, note: Prepared) -> bool:
        """A file may set a key back, but an unchanged line does not undo what an agent has written since."""
        displaced = standing.load(self._change.txn, cell.id).status in (Status.LIVE, Status.SUPERSEDED)
        return note.content.key is not None and displaced and not (self._file and self._file.get(cell))

    def _is_forgotten(self, cell: CellHeader) -> bool:
        return standing.is_forgotten(self._change.txn, cell.id)

    def _forgotten_with(self, note: Prepared) -> CellHeader | None:
        txn = self._change.txn
        if self._change.access.author is not None:
            return None
        said = set(forgotten.with_words(txn, note.content))
        for cell in (log.cell(txn, each) for each in forgotten.with_words(txn, note.content, self._lengths)):
            here = cell.id in said and keyring.lies_in(txn, cell, note.facts.namespace)
            if (here or (self._file and self._file.gave(cell))) and not self._is_withheld(note):
                return cell
        # Release 1 kept no digest of forgotten words. It knew a file's notes by their request ids.
        request_id = note.draft.request_id
        stamped = request_id and origins.written_for(txn, origins.request_key(note.draft.agent, request_id))
        return cell if stamped and self._is_forgotten(cell := log.cell(txn, stamped)) else None

    def _is_withheld(self, note: Prepared) -> bool:
        """Whether the words were erased only to withdraw consent, as this note does too."""
        txn, facts = self._change.txn, note.facts
        same = (log.cell(txn, each) for each in catalog.with_words(txn, facts.namespace, note.content.text))
        return not facts.consent and any(not cell.payload.consent for cell in same)

    def _write(self, note: Prepared, row: Row, named: CellHeader | None) -> CellHeader:
        change, txn, (draft, facts, content, _) = self._change, self._change.txn, note
        if row.standing == "outdated":
            cell = writing.write_vacated(change, draft.agent, facts, content)
        else:
            holder = None if content.key is None else keyed.holder(txn, facts.namespace, content.key)
            current = holder and standing.is_live(txn, holder, change.now_us)
            given = self._file.get(holder) if self._file and holder else None
            an_edit = bool(self._file and given and given.run != self._file.run)
            cell = writing.write(change, note, even_a_repeat=True, an_edit=an_edit).cell
            if holder and current and keyed.has_lost_its_key(txn, holder):
                origins.drop(txn, holder)
        if named and row.name:
            self.changed += bool(edits.supersede(change, named, cell))
        return cell
