"""The soak's clients. None of their calls has a good reason to fail, so every failure counts."""

import http.client
import socket
import struct
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from random import Random

from breaking.nodes import Node, Receipt
from sayso import Client

NOTES, DRAFTS, CLAIMS = "notes", "drafts", "claims"  # Only drafts are withdrawn, and only claims are ruled on.


@dataclass
class Shared:
    sentences: Iterator[str]
    pause_s: float  # On average, between one client's calls.
    detecting: bool
    seed: int = 0
    stop: threading.Event = field(default_factory=threading.Event)


class Agent(threading.Thread):
    def __init__(self, number: int, node: Node, shared: Shared) -> None:
        super().__init__(name=f"agent{number}", daemon=True)
        self.done: Counter[str] = Counter()
        self.errors: list[str] = []
        self._node, self._shared, self._rng = node, shared, Random(f"{shared.seed} {number}")
        self._client = Client(node.directory.path, agent=self.name, timeout=60)
        self._held = ExitStack()  # A stream, which stays open until the next call.
        self._mix: dict[Callable[[], str | None], float] = {
            self._write: 5,
            self._withdraw: 1.5,
            self._disagree: 1,
            self._rule: 3,
            self._confirm: 4,
            self._search: 30,
            self._ask: 5,
            self._list: 33.5,
            self._stream: 5,
            self._reconnect: 12,
        }

    def run(self) -> None:
        with self._client, self._held:
            while not self._shared.stop.wait(self._rng.expovariate(1 / self._shared.pause_s)):
                self._held.close()
                (act,) = self._rng.choices(list(self._mix), list(self._mix.values()))
                try:
                    self.done[act() or "with nothing to act on"] += 1
                except Exception as error:
                    self.errors.append(f"{act.__name__[1:]} on {self._node.name}: {error!r}")

    def _write(self) -> str:
        cell = self._client.add(next(self._shared.sentences), namespace=NOTES)
        self._node.receipts.append(Receipt(cell.id, cell.text))
        return "writes"

    def _withdraw(self) -> str:
        cell, forget = self._client.add(next(self._shared.sentences), namespace=DRAFTS), self._rng.random() < 0.5
        (self._client.forget if forget else self._client.retract)(cell.id)
        if not forget:
            self._node.receipts.append(Receipt(cell.id, cell.text, retracted=True))
        return "forgets" if forget else "retractions"

    def _disagree(self) -> str:
        subject = f"svc-{self._rng.getrandbits(32):x}"
        prior, new = (
            self._client.add(f"The service {subject} {verb} Postgres.", namespace=f"{CLAIMS}/{subject}")
            for verb in ("uses", "does not use")
        )
        if not self._shared.detecting:
            self._client.link(new.id, "conflicts-with", prior.id)
        return "contradictions"

    def _rule(self) -> str | None:
        if not (disputes := self._client.conflicts(namespace=CLAIMS)):
            return None
        with Client(self._node.directory.path) as judge:
            judge.resolve(self._rng.choice(disputes).id, self._rng.choice(("conflict", "replaces", "dismiss")))
        return "rulings"

    def _confirm(self) -> str | None:
        own = f"{self.name}@{self._node.name}"
        if not (cells := [cell for cell in self._client.cells(namespace=NOTES, limit=10) if cell.author != own]):
            return None
        self._client.confirm(self._rng.choice(cells).id)
        return "confirmations"

    def _search(self) -> str:
        self._client.search(self._topic())
        return "searches"

    def _ask(self) -> str:
        self._client.ask(f"What is known about {self._topic()}?")
        return "asks"

    def _list(self) -> str:
        self._client.cells(limit=20)
        return "lists"

    def _reconnect(self) -> str:
        self._client.close()
        self._client.whoami()
        return "fresh connections"

    def _stream(self) -> str:
        directory = self._node.directory
        address, token = directory.api_address.read_text().strip(), directory.token.read_text().strip()
        connection = self._held.enter_context(closing(http.client.HTTPConnection(address, timeout=60)))
        path = self._rng.choice(("/v1/events", *3 * [f"/v1/inbox/stream?agent={self.name}"]))
        connection.request("GET", path, headers={"Authorization": f"Bearer {token}"})
        if self._rng.random() < 0.5:  # It will end with a reset, as when a caller is killed.
            connection.sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        response = self._held.enter_context(connection.getresponse())
        if response.status != 200 or not response.readline():
            raise ConnectionError(f"{path} answered {response.status}, and sent no event")
        return "streams"

    def _topic(self) -> str:
        receipts = self._node.receipts
        return " ".join(self._rng.choice(receipts).text.split()[:5]) if receipts else "the default value"
