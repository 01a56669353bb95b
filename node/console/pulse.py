"""What a watcher is told whenever the node changes, and every few seconds when it does not."""

import trio

from sayso.node import views
from sayso.node.backend import Session
from sayso.node.inquiry import sweeping
from sayso.node.memory.reading import Reader
from sayso.node.monitoring import health
from sayso.node.runtime import Runtime

SHORTEST_S = 0.25
LONGEST_S = 2.0
MOST_ARRIVALS = 100  # In one pulse, the latest. Contradictions go before any other kind.


class Pulses:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._seen = 0
        self._committed = runtime.committer.next_commit()

    async def wait(self) -> None:
        await trio.sleep(SHORTEST_S)
        with trio.move_on_after(LONGEST_S - SHORTEST_S):
            await self._committed.wait()

    async def take(self, session: Session) -> views.Pulse:
        runtime, network = self._runtime, self._runtime.network
        self._committed = runtime.committer.next_commit()
        new, self._seen = network.arrived - self._seen, network.arrived
        recent = [health.arrival(each) for each in list(network.recent)[-new:]] if new else []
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

        return await session.view(look)
