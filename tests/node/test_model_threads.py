"""A model that runs while the interpreter exits can abort the process."""

import trio

from sayso.node.runtime.runtime import in_thread


async def test_a_call_whose_thread_begins_after_the_stop_is_not_made(monkeypatch):
    late, calls = [], []

    async def begin_later(run, **options):
        late.append(run)
        await trio.sleep_forever()

    monkeypatch.setattr(trio.to_thread, "run_sync", begin_later)
    with trio.move_on_after(0):
        await in_thread(lambda: calls.append(1), trio.CapacityLimiter(1))
    late[0]()
    assert calls == []
