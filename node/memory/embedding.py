"""The first stage of the backlog: giving cells their vectors, and queueing them again when the models change."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from sayso.detect import language, parts
from sayso.detect.language import is_english
from sayso.detect.model_set import Models, embed_notes
from sayso.detect.models import adapters
from sayso.detect.protocols import Embedder
from sayso.node.memory import opinions
from sayso.node.memory.replica import Change
from sayso.store import backlog, catalog, inbox, log, vectors
from sayso.store.backlog import Priority, Ticket
from sayso.store.diff import id_at
from sayso.store.tables import Txn, get_meta, put_meta
from sayso.store.vectors import Vector
from sayso.trust import disputes

_JUDGE = b"judge"  # In META: the built-in judge that has checked, or is checking, every cell.


class Embedded(NamedTuple):
    vectors: Vector
    understood: bool  # False where the embedder lacked the model for the text's language.


def texts_to_embed(txn: Txn, tickets: Iterable[Ticket]) -> dict[Ticket, str]:
    return {ticket: content.text for ticket in tickets if (content := log.content(txn, ticket.subject))}


def embed(embedder: Embedder, texts: Mapping[Ticket, str], width: int | None) -> dict[Ticket, Embedded]:
    rows = embed_notes(embedder, list(texts.values()), width)
    understood = (language.can_read(embedder, text) for text in texts.values())
    return dict(zip(texts, map(Embedded, rows, understood), strict=True))


def drop_damaged(change: Change, tickets: Iterable[Ticket]) -> None:
    """A damaged cell joins the backlog again once it is mended."""
    for ticket in tickets:
        if backlog.is_current(change.txn, ticket) and log.content(change.txn, ticket.subject) is None:
            backlog.leave(change.txn, ticket.place)


def save_vectors(change: Change, embedded: Mapping[Ticket, Embedded]) -> None:
    txn = change.txn
    change.embedded = True
    current = [ticket for ticket in embedded if backlog.is_current(txn, ticket)]
    fresh = []
    for ticket in current:
        rows, understood = embedded[ticket]
        if not understood:
            backlog.mark_unreadable(txn, ticket.subject)
        if vectors.slots_at(txn, ticket.place) and (held := vectors.of(txn, ticket.subject)) is not None:
            if understood:
                backlog.mark_readable(txn, ticket.subject)
            if held.shape == rows.shape and np.allclose(held, rows, atol=1e-3):
                continue
            change.erased_slots += vectors.remove(txn, ticket.place)
        fresh.append((ticket.place, catalog.namespace_at(txn, ticket.place), rows))
    vectors.save(txn, fresh)
    for ticket in current:
        backlog.embedded(txn, ticket)
    for ticket in current if any(disputes.every(txn)) else ():
        for dispute in list(disputes.over(txn, ticket.subject)):
            opinions.queue(txn, change.replica.signer.node, dispute)
    new = (ticket.subject for ticket in current if ticket.priority in (Priority.OWN, Priority.RECEIVED))
    inbox.queue_for_matching(txn, new)


def requeue_for_another_embedder(txn: Txn, embedder: str) -> int:
    """Drop the vectors of the last one, and queue their cells. Returns how many there were."""
    embedded = vectors.embedded(txn)
    vectors.start_over(txn, embedder)
    for position in embedded:
        waiting = backlog.priority_of(txn, position) is not None
        backlog.join(txn, backlog.TO_EMBED, position, Priority.AGAIN if waiting else Priority.REEMBED)
    return len(embedded)


def requeue_for_better_models(txn: Txn, models: Models) -> int:
    """Queue the cells that these models would read better than those that did. Returns how many there were."""
    built_in, judge, last_judge = models.multilingual, adapters.judge_name(), get_meta(txn, _JUDGE)
    if models.detector and models.detector.name == judge and last_judge != judge.encode():
        note_the_judge(txn)
        places = vectors.embedded(txn)
    elif last_judge is None:  # Release 1 embedded every cell whole, and as English.
        put_meta(txn, _JUDGE, b"none")
        texts = (
            (place, content.text) for place in vectors.embedded(txn) if (content := log.content(txn, id_at(place)))
        )
        places = [place for place, text in texts if len(parts.of(text)) > 1 or (built_in and not is_english(text))]
    else:  # The models for other languages may be within reach now.
        unread = (log.place(txn, cell_id) for cell_id in backlog.unreadable(txn) if built_in)
        places = [place for place in unread if vectors.slots_at(txn, place)]
    for place in places:
        priority = backlog.priority_of(txn, place)
        backlog.join(txn, backlog.TO_EMBED, place, Priority.RECHECK if priority is None else priority)
    return len(places)


def note_the_judge(txn: Txn) -> None:
    put_meta(txn, _JUDGE, adapters.judge_name().encode())
