"""The first stage of the backlog: giving cells their vectors."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from sayso.detect import plugins
from sayso.detect.model_set import embed_notes
from sayso.detect.protocols import Embedder
from sayso.node.memory import opinions
from sayso.node.memory.replica import Change
from sayso.store import backlog, catalog, inbox, log, marks, vectors
from sayso.store.backlog import Priority, Ticket
from sayso.store.tables import Txn
from sayso.store.vectors import Vector
from sayso.trust import disputes


class Embedded(NamedTuple):
    vectors: Vector
    understood: bool = True  # False where the embedder lacked the model for the text's language.


def texts_to_embed(txn: Txn, tickets: Iterable[Ticket]) -> dict[Ticket, str]:
    return {ticket: content.text for ticket in tickets if (content := log.content(txn, ticket.subject))}


def embed(embedder: Embedder, texts: Mapping[Ticket, str], width: int | None) -> dict[Ticket, Embedded]:
    rows = embed_notes(embedder, list(texts.values()), width)
    understood = (plugins.can_read(embedder, text) for text in texts.values())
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
            marks.mark_unreadable(txn, ticket.subject)
        if vectors.slots_at(txn, ticket.place) and (held := vectors.of(txn, ticket.subject)) is not None:
            if understood:
                marks.mark_readable(txn, ticket.subject)
            if held.shape == rows.shape and np.allclose(held, rows, atol=1e-3):
                continue
            change.erased_slots += vectors.remove(txn, ticket.place)
        fresh.append((ticket.place, catalog.namespace_at(txn, ticket.place), rows))
    vectors.save(txn, fresh)
    for ticket in current:
        backlog.embedded(txn, ticket)
        for dispute in list(disputes.over(txn, ticket.subject)):
            opinions.queue(txn, change.replica.signer.node, dispute)
    new = (ticket.subject for ticket in current if ticket.priority in (Priority.OWN, Priority.RECEIVED))
    inbox.queue_for_matching(txn, new)
