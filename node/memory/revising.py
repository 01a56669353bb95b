"""A new cell made from one that is held."""

from typing import Any, get_args

from msgspec.structs import replace

from sayso.node.memory import writing
from sayso.node.memory.reading import Reader
from sayso.node.memory.replica import Change
from sayso.node.memory.views import CellType, Draft
from sayso.store import log
from sayso.store.diff import CellHeader
from sayso.store.errors import Refused
from sayso.trust import inheritance, standing


def as_a_draft(reader: Reader, cell: CellHeader) -> Draft:
    shown = reader.fields(cell, 0)
    kept = {name: shown[name] for name in Draft.__struct_fields__ if name in shown and name != "supersedes"}
    if kept["type"] not in get_args(CellType):  # A later release wrote it.
        del kept["type"]
    return Draft(**kept, agent=cell.agent)


def revise(change: Change, cell_id: str, changes: dict[str, Any]) -> writing.Added:
    """A caller often holds the id of an earlier version, and revising that would leave two live ones."""
    txn, old = change.txn, change.cell(cell_id)
    log.require_sound(txn, old)
    reader = Reader(txn, change.now_us, detecting=False)
    later = (log.cell(txn, each) for each in inheritance.line_after(txn, reader.rules, old.id))
    live = (cell for cell in later if change.access.may_touch(cell) and standing.is_live(txn, cell, change.now_us))
    if current := next(live, None):
        if reader.content(current).text == changes["text"]:
            return writing.Added(current, False, [])
        raise Refused(f"{old.id.hex()[:8]} has been replaced by {current.id.hex()[:8]}: revise that", "replaced")
    draft = replace(as_a_draft(reader, old), supersedes=old.id.hex(), source=None)
    if not reader.moment.outdated_by(old):  # To reword what held in the past does not make it hold now.
        draft = replace(draft, said_at=None)
    if standing.is_expired(old, change.now_us):
        draft = replace(draft, expires_at=None)
    return writing.add(change, replace(draft, **changes))
