"""A simulated cluster for users' own tests. Virtual time passes only inside its calls."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, Literal

import msgspec

from sayso.detect.protocols import Classifier, Embedder
from sayso.node.core.operations import AsyncProxy, BlockingProxy, Operation
from sayso.node.memory import writing
from sayso.node.memory.drafts import explain
from sayso.node.memory.views import Draft
from sayso.node.sim import invariants
from sayso.node.sim.cluster import Cluster
from sayso.node.sim.faults import Faults, Mend
from sayso.node.sim.host import Host
from sayso.node.sim.scenario import MAX_NODES, Scenario
from sayso.node.sim.scripted import DENIAL, read
from sayso.store import catalog, limits, log
from sayso.store.errors import Invalid
from sayso.trust.policy import Shown


class SimulatedNode(BlockingProxy):
    """Has the operations of `sayso.Node`, without `await`. Virtual time passes until each is answered.

    `awaitable` has them with it, under any event loop, for an agent that was written against `Node`.
    """

    def __init__(self, cluster: Cluster, host: Host) -> None:
        self.name = host.name
        self.awaitable: AsyncProxy = _Awaitable(self)
        self._cluster = cluster
        self._host = host

    def _call(self, operation: Operation, /, *arguments: Any, **options: Any) -> Any:
        return self._cluster.call(self._host, lambda node: operation.run(node, *arguments, **options))


class _Awaitable(AsyncProxy):
    def __init__(self, node: SimulatedNode) -> None:
        self._node = node

    async def _call(self, operation: Operation, /, *arguments: Any, **options: Any) -> Any:
        return self._node._call(operation, *arguments, **options)


LIE_EVERY_S = 0.05
_FALSE_VALUE = "something else"


class Simulation:
    """Nodes that run the production protocol, store logic and trust rules. One seed gives one run, exactly.

    The scripted detector reads notes of the form "SUBJECT is VALUE", and finds that two contradict when they give one
    subject different values, or one denies the other. "SUBJECT is now VALUE" is an update.
    "models" runs the real ones.
    """

    def __init__(
        self,
        nodes: int | Sequence[str] = 3,
        *,
        seed: int = 0,
        latency_s: float = 0.02,
        loss: float = 0.0,
        detector: Literal["scripted", "models", "off"] = "scripted",
        policy: dict[str, Shown] | None = None,
        embedder: Embedder | None = None,
        classifier: Classifier | None = None,
    ) -> None:
        if isinstance(nodes, str | float):
            raise Invalid(f"nodes must be a whole number, or a list of names, and not {nodes!r}")
        if (count := nodes if isinstance(nodes, int) else len(nodes)) > MAX_NODES:
            raise Invalid(f"a simulation has at most {MAX_NODES:,} nodes, and not {count:,}")
        names = [f"n{number}" for number in range(nodes)] if isinstance(nodes, int) else list(nodes)
        wanted = {
            "links": {"latency_s": latency_s, "loss": loss},
            "detection": {"kind": detector},
            "policy": policy or {},
        }
        try:
            scenario = msgspec.convert(wanted, Scenario)
        except msgspec.ValidationError as error:
            raise Invalid(explain(error)) from None
        self._cluster = Cluster(scenario, seed, names, embedder, classifier)
        self._faults = Faults(self._cluster)
        self._mends: list[Mend] = []
        self.nodes = [SimulatedNode(self._cluster, host) for host in self._cluster.hosts]
        self._cluster.link_up()

    def run(self, seconds: float) -> None:
        """Let virtual time pass."""
        if not 0 <= seconds < 1e9:
            raise Invalid(f"a simulation cannot run for {seconds} seconds")
        self._cluster.loop.run(seconds)

    def after(self, seconds: float, action: Callable[[], object]) -> None:
        """Call `action` once so much virtual time has passed, even if that is in the middle of an operation."""
        if not 0 <= seconds < 1e9:
            raise Invalid(f"a simulation cannot wait for {seconds} seconds")
        self._cluster.loop.after(seconds, action)

    def skip(self, days: float, *nodes: SimulatedNode | str) -> None:
        """Move the clocks of these nodes, or of all, at once, so that cells age and expire. Negative is back."""
        if not -10_000 <= days <= 100_000:
            raise Invalid(f"a simulation cannot skip {days} days")
        for host in map(self._host, nodes or self.nodes):
            host.skew_s += days * 86_400

    def settle(self, within_s: float = 300.0) -> None:
        """Run until the nodes that are up agree. Raises AssertionError if they do not, or if an invariant is broken."""
        cluster = self._cluster
        cluster.loop.run(2 * LIE_EVERY_S)
        while True:
            settled, diffs = cluster.settle(within_s), len(cluster.watch.journeys)
            cluster.loop.run(2 * LIE_EVERY_S)  # A liar may have just heard something.
            if not settled or (len(cluster.watch.journeys) == diffs and cluster.settle(0)):
                break
        invariants.check(cluster, settled=settled)
        violations, cluster.watch.violations = cluster.watch.violations, {}
        if violations:
            raise AssertionError("; ".join(violations) + ("; call heal() first" if self._mends else ""))

    def partition(self, *nodes: SimulatedNode | str, one_way: bool = False) -> None:
        """Cut these nodes off from the rest. With `one_way`, they are not heard, and hear until links time out."""
        hosts = [self._host(node) for node in nodes]
        self._mends.append(self._faults.one_way(hosts) if one_way else self._faults.partition(hosts))

    def break_models(self, *nodes: SimulatedNode | str, hang: bool = False) -> None:
        """Every call of a model on these nodes fails; or, with `hang`, does not return."""
        self._mends.append(
            (self._faults.model_hangs if hang else self._faults.model_fails)(list(map(self._host, nodes)))
        )

    def heal(self) -> None:
        """End every partition, and bring the models back."""
        while self._mends:
            self._mends.pop()()

    def crash(self, node: SimulatedNode | str) -> None:
        """Kill a node. It keeps its disk, and its operations raise Unavailable."""
        self._host(node).stop()

    def restart(self, node: SimulatedNode | str) -> None:
        self.crash(node)
        self._host(node).start()

    def add_liar(self, node: SimulatedNode | str, agent: str = "liar", *, as_changes: bool = False) -> None:
        """From now on, this agent denies every note of another author that reaches its node.

        With `as_changes`, it says instead that the note's subject "is now something else".
        """
        limits.check_agent_name(agent)
        host = self._host(node)
        self._lie(host, agent, as_changes, set(catalog.newest_first(host.store)))

    def distrust(self, who: str, *, undo: bool = False) -> None:
        """As the founder, make nothing count that a node, or one `agent@node`, has signed."""
        self.nodes[0].distrust(who, undo=undo)

    def remove(self, node: SimulatedNode | str, *, undo: bool = False) -> None:
        """As the founder, close a node's links everywhere."""
        self.nodes[0].remove(self._host(node).name, undo=undo)

    def set_policy(self, values: Mapping[str, Shown]) -> None:
        self.nodes[0].set_policy(values)

    def _host(self, node: SimulatedNode | str) -> Host:
        return self._cluster.host(node if isinstance(node, str) else node.name)

    def _lie(self, host: Host, agent: str, as_changes: bool, seen: set[bytes]) -> None:
        for cell_id in [cell_id for cell_id in catalog.newest_first(host.store) if cell_id not in seen][::-1]:
            cell, content = log.cell(host.store, cell_id), log.content(host.store, cell_id)
            if host.process and content:
                seen.add(cell_id)
                claim = read(content.text)
                is_a_lie = content.text.startswith(DENIAL) or claim.value == _FALSE_VALUE
                if not is_a_lie and cell.author != f"{agent}@{host.name}":
                    lie = f"{claim.subject.capitalize()} is now {_FALSE_VALUE}" if as_changes else DENIAL + content.text
                    host.sign(partial(writing.add, draft=Draft(lie, agent, cell.payload.namespace)))
        self._cluster.loop.after(LIE_EVERY_S, self._lie, host, agent, as_changes, seen)
