"""Checking a draft, and splitting it into the header and the body of a cell."""

import msgspec

from sayso.node.memory.views import EPOCH, Draft, microseconds
from sayso.store import kinds, limits
from sayso.store.diff import Content
from sayso.store.errors import Invalid

MAX_REQUEST_ID_BYTES = 128


def prepare(draft: Draft) -> tuple[kinds.Cell, Content]:
    """Everything about a draft that can be checked without the store."""
    if isinstance(draft.text, str):
        limits.check_size("the text", draft.text, limits.MAX_TEXT_BYTES)
    try:
        draft = msgspec.convert(msgspec.structs.asdict(draft), Draft)
    except ValueError as error:
        raise Invalid(explain(error)) from None
    if not draft.text.strip():
        raise Invalid("the text is empty")
    limits.check_size("the request id", draft.request_id or "", MAX_REQUEST_ID_BYTES)
    if draft.said_at and draft.said_at < EPOCH:
        raise Invalid("said_at is before 1970, which is the earliest time that sayso keeps")
    limits.check_agent_name(draft.agent)
    limits.check_namespace(draft.namespace)
    content = Content(
        draft.text,
        draft.key,
        tuple(draft.tags),
        draft.source,
        None if draft.value is None else limits.to_json("the value", draft.value),
        limits.to_json("the metadata", draft.metadata) if draft.metadata else None,
    )
    content.check()
    expires_us, said_us = (microseconds(time) if time else None for time in (draft.expires_at, draft.said_at))
    salience, consent = round(draft.salience * 1000), draft.consent is not False
    return kinds.Cell(draft.namespace, draft.type, salience, expires_us, consent, said_us=said_us), content


def explain(error: Exception) -> str:
    """msgspec's "Expected `str`, got `int` - at `$.tags[0]`", with the field first."""
    cause, _, path = str(error).partition(" - at `$")
    cause = cause[:1].lower() + cause[1:300].replace("`", "")
    if "RFC3339" in cause or "timezone" in cause:
        cause = "give a time with its timezone, as in 2030-01-31T09:00:00Z"
    return f"{path.strip('.`')}: {cause}" if path else cause
