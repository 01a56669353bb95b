"""What a watcher is told whenever the node changes, and every few seconds when it does not."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

import msgspec
import trio

from sayso.node import views
from sayso.node.access import Access
from sayso.node.backend import Session
from sayso.node.inquiry import sweeping
from sayso.node.memory.reading import Reader
from sayso.node.monitoring import health
from sayso.node.runtime import Runtime

SHORTEST_S = 0.25
LONGEST_S = 2.0
PAUSE_PER_WATCHER_S = 0.003  # A crowd is told less often, so that it takes a fixed part of the node's time.
MOST_ARRIVALS = 100  # In one pulse, the latest. Contradictions go before any other kind.


@dataclass(frozen=True)
class _Pulse:
    event: bytes
    arrived: int  # How many diffs had arrived by then.
    taken_at: float
    fresh_until: float
    committed: trio.Event


class Pulses:
    """Watchers that may see the same, and have seen the same, share a pulse."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._watchers = 0
        self._turn = trio.Lock()
        self._fresh: dict[tuple[Access, int], _Pulse] = {}

    def watch(self, authenticate: Callable[[], Access]) -> Callable[[], Awaitable[bytes]]:
        """A function that gives one watcher's next event: the first at once, and the others when they are due."""
        last: _Pulse | None = None

        async def next_event() -> bytes:
            nonlocal last
            self._watchers += 1
            try:
                if last:
                    await trio.sleep_until(last.fresh_until)
                    with trio.move_on_at(last.taken_at + LONGEST_S):
                        await last.committed.wait()
                last = await self._shared(authenticate(), last.arrived if last else 0)
            finally:
                self._watchers -= 1
            return last.event

        return next_event

    async def _shared(self, access: Access, seen: int) -> _Pulse:
        now = trio.current_time()
        if (pulse := self._fresh.get((access, seen))) and pulse.fresh_until > now:
            return pulse
        async with self._turn:
            self._fresh = {key: pulse for key, pulse in self._fresh.items() if pulse.fresh_until > now}
            if (access, seen) not in self._fresh:
                self._fresh[access, seen] = await self._take(access, seen)
            return self._fresh[access, seen]

    async def _take(self, access: Access, seen: int) -> _Pulse:
        runtime, network, now = self._runtime, self._runtime.network, trio.current_time()
        committed, arrived = runtime.committer.next_commit(), network.arrived
        recent = [health.arrival(each) for each in list(network.recent)[seen - arrived :]] if arrived > seen else []
        order = sorted(range(len(recent)), key=lambda number: (recent[number].kind == "contradiction", number))
        status = health.status(runtime)

        def look(reader: Reader) -> views.Pulse:
            chosen = (recent[number] for number in sorted(order[-MOST_ARRIVALS:]))
            return views.Pulse(
                status=status,
                arrivals=reader.arrivals(chosen),
                sweep=sweeping.progress(reader.txn).last,
                sweeping=runtime.is_sweeping,
            )

        event = b"data: %b\n\n" % msgspec.json.encode(await Session(runtime, access).view(look))
        pause_s = max(SHORTEST_S, self._watchers * PAUSE_PER_WATCHER_S)
        return _Pulse(event, arrived, now, trio.current_time() + pause_s, committed)
