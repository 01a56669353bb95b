"""How those who wait share a quota, and a look at the store."""

from functools import partial
from types import SimpleNamespace

import pytest
import trio
from trio.testing import wait_all_tasks_blocked

from sayso.node.core.waiters import Waiters
from sayso.node.doors.http.admission import Quota
from sayso.node.doors.wire import Busy
from sayso.node.runtime.runtime import Runtime
from sayso.store.database import Database
from sayso.store.tables import Table


async def test_a_newcomer_does_not_queue_behind_all_of_another_holders_claims(autojump_clock):
    quota, order = Quota(1, "turns"), []

    async def take_a_turn(holder):
        async with quota.hold(holder):
            order.append(holder)
            await trio.sleep(1)

    async with trio.open_nursery() as nursery:
        for holder in ["greedy"] * 5 + ["modest"]:
            nursery.start_soon(take_a_turn, holder)
            await wait_all_tasks_blocked()
    assert order == ["greedy", "greedy", "modest", "greedy", "greedy", "greedy"]


async def test_a_claim_that_is_refused_or_cancelled_keeps_nothing(autojump_clock):
    quota = Quota(1, "turns")
    async with quota.hold("first"):
        with pytest.raises(Busy, match="limit of 1 turns"):
            async with quota.hold("refused"):
                pass
        with trio.move_on_after(1) as cancelled:
            async with quota.hold("cancelled"):
                pass
    async with quota.hold("last", patience_s=0):
        assert cancelled.cancelled_caught


async def test_a_commit_costs_one_transaction_and_wakes_only_the_waiter_whose_wait_is_over(tmp_path, autojump_clock):
    database, reads, woken = Database(tmp_path / "data.mdb"), [], []
    counted = SimpleNamespace(read=lambda: reads.append(None) or database.read())

    async def wait_for(key):
        await waiters.until(lambda txn: txn.get(Table.META, key) is not None)
        woken.append(key)

    async with trio.open_nursery() as nursery:
        waiters = Waiters(
            SimpleNamespace(now=trio.current_time, start=nursery.start_soon, wait=partial(Runtime.wait, None)), counted
        )
        for number in range(1000):
            nursery.start_soon(wait_for, b"%d" % number)
        await trio.sleep(60)
        reads.clear()
        database.write(lambda txn: txn.put(Table.META, b"7", b"set"))
        waiters.wake()
        await trio.sleep(60)
        nursery.cancel_scope.cancel()
    database.close()
    assert (woken, len(reads)) == ([b"7"], 2)  # One for all of them, and the woken one's own.
