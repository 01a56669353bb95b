"""What a lone node would find in a cluster's cells, with no receipts to go by."""

from collections.abc import Iterable
from dataclasses import replace

from sayso.detect.model_set import Models
from sayso.node.memory import checking, embedding
from sayso.node.memory.replica import NODE_AGENT, Change, Replica
from sayso.store import backlog, kinds, log
from sayso.store.diff import Diff
from sayso.store.memory import MemoryStore
from sayso.store.nearest import VectorIndex
from sayso.store.tables import Txn
from sayso.trust import disputes

Texts = frozenset[str]


def unreported(store: MemoryStore, genesis: MemoryStore, replica: Replica, models: Models) -> set[Texts]:
    """The contradictions that a lone node finds and the store lacks, of those that every order of arrival proposes.

    That leaves out a cell with too many nearer texts, and one that another has outdated, since few of those are met.
    """
    held = (log.load(store, header.id) for header in log.headers(store) if not log.holds(genesis, header.id))
    diffs = [diff for diff in held if diff and diff.header.agent != NODE_AGENT]
    cells = [diff for diff in diffs if diff.header.kind == kinds.Cell.kind]
    others = [diff for diff in diffs if diff.header.kind != kinds.Cell.kind]
    missing = _found(genesis.copy(), replace(replica), models, others, cells) - _reported(store)
    outdated = _texts(store, (each.first_prior for each in disputes.every(store) if each.update or each.outdates))
    every = _texts(store, (cell.header.id for cell in cells))
    return {pair for pair in missing if pair.isdisjoint(outdated) and _are_neighbours(pair, sorted(every), models)}


def _are_neighbours(pair: Texts, every: list[str], models: Models) -> bool:
    assert models.embedder
    assert models.detector
    both = models.embedder.embed(sorted(pair))
    as_near = models.embedder.embed(every) @ both.T >= both[0] @ both[-1] - 1e-3
    return bool(as_near.sum(axis=0).max() <= models.detector.neighbours + 1)  # With the text itself.


def _found(store: MemoryStore, replica: Replica, models: Models, others: list[Diff], cells: list[Diff]) -> set[Texts]:
    embedder, detector, index = models.embedder, models.detector, VectorIndex()
    assert embedder
    assert detector

    def check_all(txn: Txn) -> None:
        Change(replica, txn).receive(others)
        for cell in cells:
            change = Change(replica, txn)
            change.receive([cell])
            texts = embedding.texts_to_embed(txn, backlog.tickets(txn, backlog.TO_EMBED))
            if texts:
                embedding.save_vectors(change, embedding.embed(embedder, texts, index.width))
                index.catch_up(txn)
            for ticket in texts:
                case = checking.gather(txn, index, replica.name, ticket, detector.neighbours, change.now_us)
                checking.record(change, ticket, checking.examine(models, case) if case else None, detector.name)

    store.write(check_all)
    return _reported(store)


def _reported(store: MemoryStore) -> set[Texts]:
    """By their texts, since which copies of two texts are compared depends on the order too."""
    pairs = (dispute.pair for dispute in disputes.every(store) if dispute.report or dispute.ruling)
    return {_texts(store, pair) for pair in pairs}


def _texts(store: MemoryStore, cell_ids: Iterable[bytes]) -> Texts:
    return frozenset(content.text for cell_id in cell_ids if (content := log.content(store, cell_id)))
