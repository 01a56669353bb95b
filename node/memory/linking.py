"""Making links between cells, taking them back, and showing them."""

from sayso.node.memory import ids, settling, views, writing
from sayso.node.memory.reading import Reader
from sayso.node.memory.replica import Change
from sayso.node.memory.views import datetime_of
from sayso.store import kinds, limits, log
from sayso.store.diff import Header
from sayso.store.errors import Invalid, Refused
from sayso.trust import links, mentions, standing
from sayso.trust.mentions import Pair


def link(
    change: Change, source_id: str, verb: str, target_id: str, agent: str, seen: str | None = None
) -> tuple[Header[kinds.Link], list[str]]:
    """The link, which the author may have made before, and what the author should know."""
    txn, in_force = change.txn, change.rules
    limits.check_agent_name(agent)
    if verb not in links.VERBS:
        raise Invalid(f"{verb!r} is not a verb: give {', '.join(links.VERBS)}")
    source, target = change.cell(source_id), change.cell(target_id)
    if source.id == target.id:
        raise Invalid("a cell cannot be linked to itself")
    settling.require_as_seen(change, Pair.of(source.id, target.id).dispute_id, seen)
    wanted = kinds.Link(source.id, verb, target.id)
    between = links.of(txn, in_force, Pair.of(source.id, target.id).dispute_id)
    made = next((each for each in between if (each.payload, each.author) == (wanted, change.author(agent))), None)
    if made is None:
        within_one = verb in mentions.OPPOSING_VERBS or (verb == "answers" and target.payload.type == "problem")
        if within_one and source.payload.namespace != target.payload.namespace:
            raise Invalid(f"{verb} links cells of one namespace, and these two are in different ones")
        if verb == "replaces" and not standing.is_live(txn, source, change.now_us):
            raise Refused(f"{source.id.hex()[:8]} is no longer live, so it cannot replace another cell", "not_live")
        made = change.sign(agent, wanted)
    closes = (verb, target.payload.type) == ("answers", "problem")
    act = "supersede" if verb == "replaces" else "close" if closes else None
    return made, [writing.only_proposed(target, act)] if act and not in_force.may_withdraw(target, made) else []


def unlink(change: Change, link_id: str, agent: str) -> Header[kinds.Link]:
    txn = change.txn

    def is_whole(found: Header[kinds.Link]) -> bool:
        ends = (log.header(txn, end, kinds.Cell) for end in (found.payload.source, found.payload.target))
        return all(end and change.access.may_touch(end) for end in ends)

    made = ids.diff(txn, link_id, kinds.Link, is_whole)
    change.require_may_withdraw(made, agent, "remove")
    if links.stands(txn, change.rules, made):
        change.sign(agent, kinds.Tombstone(made.id))
    return made


def every(reader: Reader, cell_id: str) -> list[views.Link]:
    txn, cell = reader.txn, reader.find(cell_id)

    def is_shown(end_id: bytes) -> bool:
        return reader.access.may_find(end := log.cell(txn, end_id)) and not log.is_sealed(txn, end)

    made = links.of(txn, reader.rules, cell.id)
    return [show(reader, each) for each in made if is_shown(each.payload.source) and is_shown(each.payload.target)]


def show(reader: Reader, made: Header[kinds.Link], warnings: list[str] | None = None) -> views.Link:
    return views.Link(
        id=made.id.hex(),
        source=reader.in_brief(made.payload.source),
        verb=made.payload.verb,
        target=reader.in_brief(made.payload.target),
        author=made.author,
        written_at=datetime_of(made.time_us),
        warnings=warnings or [],
    )
