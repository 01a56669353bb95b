"""Where a node listens for peers. Unless `node.listen` is set, that is loopback for as long as it has no peers."""

import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress

import trio

from sayso.gossip.wire import Contacts
from sayso.node.runtime import addresses
from sayso.node.runtime.directory import Directory
from sayso.store import intake
from sayso.store.errors import Unavailable
from sayso.store.tables import Txn
from sayso.trust import rules

logger = logging.getLogger("sayso")

PORT = 7470
# In ports.json. A founder that has lost its database knows of no member, and must wait for them to dial it.
INVITED = "invited"


def default_host(directory: Directory, txn: Txn, own_key: bytes, seeds: Contacts) -> str:
    others = [key for key, _ in intake.members(txn) if key != own_key]
    if others:
        has_peers = bool(seeds) or not all(rules.removed(txn, key) for key in others)
    else:
        has_peers = bool(seeds or directory.last_ports().get(INVITED))
    return addresses.EVERY_INTERFACE if has_peers else addresses.LOOPBACK


class Listener:
    def __init__(self, directory: Directory, chosen: str) -> None:
        self._directory = directory
        self._is_chosen = bool(chosen)
        self._listen(chosen, addresses.LOOPBACK, directory.last_ports().get("node"))
        self._accepting = trio.CancelScope()

    def move_to(self, host: str) -> None:
        """On the same port, unless another program has it there. Links that are open stay so."""
        was, port = addresses.split(self.address)
        if self._is_chosen or host == was:
            return
        self._accepting.cancel()
        self.close()
        try:
            self._listen("", host, port)
        except Unavailable:
            self._listen("", was, port)
            raise
        logger.info("listening for peers on %s", self.address)
        with suppress(Unavailable):  # A node can start on a full disk.
            moved = {"node": addresses.split(self.address)[1], INVITED: int(addresses.is_wildcard(host))}
            self._directory.remember_ports(self._directory.last_ports() | moved)

    async def serve(self, accept: Callable[[trio.SocketStream], Awaitable[None]]) -> None:
        async with trio.open_nursery() as links:
            while True:
                with trio.CancelScope() as self._accepting:
                    await trio.serve_listeners(accept, [trio.SocketListener(self._socket)], handler_nursery=links)

    def close(self) -> None:
        self._socket.close()

    def _listen(self, chosen: str, host: str, port: int | None) -> None:
        listening = addresses.listen("peers", chosen, addresses.join(host, PORT), port)
        self._socket = trio.socket.from_stdlib_socket(listening)
        self.address = addresses.join(*listening.getsockname()[:2])
