"""Second opinions: a node judges for itself each pair that others report.

It signs its verdict only if that would change the outcome, and only once. So a true report costs one more diff at most,
a false one costs two, and where nodes differ the dispute ends as most of them would have it.
"""

from sayso.store import backlog, kinds, log, vectors
from sayso.store.backlog import Priority
from sayso.store.tables import Table, Txn
from sayso.trust import disputes, mentions, rules
from sayso.trust.disputes import Dispute


def queue(txn: Txn, node: str, dispute: Dispute) -> None:
    """Called when a dispute changes, and when one of its cells is embedded, since judging needs both vectors."""
    if not _open_to(txn, node, dispute) or backlog.priority_of(txn, dispute.id) is not None:
        return
    report = log.any_header(txn, dispute.report or b"")
    if report and all(vectors.slot_of(txn, cell_id) is not None for cell_id in (dispute.new, dispute.prior)):
        backlog.join(txn, Table.UNCHECKED, dispute.id, Priority.RECEIVED, report.signer)


def would_count(txn: Txn, node: str, dispute: Dispute, contradicts: bool) -> bool:
    if not _open_to(txn, node, dispute):
        return False
    lead = disputes.votes(txn, rules.load(txn), dispute.pair).lead
    return (lead <= 0 or dispute.unwitnessed) if contradicts else lead >= 0


def _open_to(txn: Txn, node: str, dispute: Dispute) -> bool:
    said = (*mentions.of(txn, dispute.id, kinds.Contradiction), *mentions.of(txn, dispute.id, kinds.Opinion))
    return dispute.report is not None and dispute.ruling is None and all(header.node != node for header in said)
