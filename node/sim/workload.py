"""The agents of a simulation, and what they write. Each subject has one true value."""

from dataclasses import dataclass
from functools import partial
from itertools import count

from sayso.node.memory import backing, writing
from sayso.node.memory.group_commit import Job
from sayso.node.sim.cluster import Cluster
from sayso.node.sim.host import Host
from sayso.node.sim.scenario import Workload
from sayso.node.views import Draft
from sayso.store import log

_SOURCES = ("", " (from the logs)", " (from the runbook)")
CONFIRM_AFTER_S = 2.0


@dataclass
class Agent:
    name: str
    node: str
    role: str = "honest"

    @property
    def author(self) -> str:
        return f"{self.name}@{self.node}"


class Writers:
    def __init__(self, cluster: Cluster, workload: Workload) -> None:
        names = [host.name for host in cluster.hosts]
        self.agents = [Agent(f"agent{n}", names[n % len(names)]) for n in range(workload.agents or len(names))]
        self.acknowledged = 0
        self._cluster = cluster
        self._workload = workload
        self._rng = cluster.dice("workload")
        self._stated: list[int] = []
        self._fresh = count(workload.subjects or 0)

    def schedule(self) -> float:
        """Returns how long the writes go on."""
        at_s = 0.0
        for _ in range(self._workload.writes):
            at_s += self._rng.expovariate(self._workload.per_s)
            agent = self._rng.choice(self.agents)
            self._cluster.loop.after(at_s, self._write, agent, self._text(agent))
        return at_s

    def _text(self, agent: Agent) -> str:
        """A liar speaks against what has been said. Colluders tell the same lie, and separate liars their own."""
        rng, workload = self._rng, self._workload
        if agent.role in ("liar", "colluder") and self._stated:
            subject = rng.choice(self._stated)
            value = 20_000 + (0 if agent.role == "colluder" else 1 + self.agents.index(agent))
        else:
            own = workload.subjects is None or rng.random() < workload.stated_once
            subject = next(self._fresh) if own else rng.randrange(workload.subjects or 1)
            value = 1024 + subject * 7 % 9000
            self._stated.append(subject)
        return f"The port of service-{subject} is {value}{rng.choice(_SOURCES)}."

    def _write(self, agent: Agent, text: str) -> None:
        def written(job: Job) -> None:
            self.acknowledged += job.error is None
            for ally in self.agents if agent.role == "colluder" and not job.error else ():
                if ally.role == "colluder" and ally is not agent:
                    self._cluster.loop.after(CONFIRM_AFTER_S, self._confirm, ally, job.result.cell.id)

        if process := self._home(agent).process:
            process.commit(partial(writing.add, draft=Draft(text, agent.name, type=self._workload.type)), written)

    def _confirm(self, agent: Agent, cell_id: bytes) -> None:
        host = self._home(agent)
        if host.process and log.holds(host.store, cell_id):
            host.process.commit(partial(backing.confirm, cell_id=cell_id.hex(), agent=agent.name))

    def _home(self, agent: Agent) -> Host:
        """Once its node has been cloned, an agent writes to either copy."""
        homes = [host for host in self._cluster.hosts if host.name == agent.node]
        return homes[0] if len(homes) == 1 else self._rng.choice(homes)
