"""Diffs in and out by hand, for a node that has no network."""

from collections import Counter
from collections.abc import Sequence

import trio

from sayso.node import damage, views
from sayso.node.memory.replica import Change, Replica
from sayso.node.runtime import Runtime
from sayso.store import codec, intake, log
from sayso.store.diff import POSITION_BYTES, AnyHeader, id_at
from sayso.store.errors import Invalid, TooLarge
from sayso.store.tables import Table, Txn

PAGE_DIFFS = 500
PAGE_BYTES = 4 * 2**20


def page(txn: Txn, replica: Replica, after: str | None) -> views.Diffs:
    try:
        start = bytes.fromhex(after or "")[:POSITION_BYTES]
    except ValueError:
        raise Invalid("`after` must be what the last page gave") from None
    diffs: dict[bytes, None] = {}
    size, last = 0, None
    for position, _ in txn.scan(Table.ORDER, start=start + b"\0"):
        if not intake.sound(txn, replica.admin_public, id_at(position), signature=True):
            if damage.of_consequence(txn, [id_at(position)]):
                raise log.damaged(id_at(position))
            continue
        encoded = intake.for_a_peer(txn, replica.admin_public, id_at(position))
        diffs |= dict.fromkeys(encoded)
        size += sum(map(len, encoded))
        if len(diffs) >= PAGE_DIFFS or size >= PAGE_BYTES:
            last = position.hex()
            break
    return views.Diffs(cluster=replica.signer.cluster.hex(), diffs=list(diffs), after=last)


async def take(runtime: Runtime, encoded: Sequence[bytes]) -> views.Taken:
    if len(encoded) > views.MAX_BATCH:
        raise TooLarge(f"the batch has {len(encoded):,} diffs, over the limit of {views.MAX_BATCH:,}")
    diffs = []
    for number, data in enumerate(encoded, 1):
        try:
            diffs.append(codec.parse(data))
        except codec.BadDiff as bad:
            raise Invalid(f"item {number} is not a diff: {bad.reason}") from None

    def receive(change: Change) -> tuple[list[AnyHeader], Counter[str]]:
        return change.receive(diffs), Counter(reason.value for reason in change.dropped)

    # Gossip must hear of what is committed, even if the caller has gone.
    with trio.CancelScope(shield=True):
        stored, dropped = await runtime.commit(receive)
        runtime.network.carry_out(runtime.gossip.on_written(stored, trio.current_time()))
    return views.Taken(stored=len(stored), dropped=dict(dropped))
