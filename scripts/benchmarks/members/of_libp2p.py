"""A py-libp2p host on one gossipsub topic, with signing on. A message is delivered when its subscription yields it."""

import os
from collections.abc import Sequence
from functools import partial
from importlib.metadata import version

import trio
from libp2p import new_host
from libp2p.abc import IHost, ISubscriptionAPI
from libp2p.crypto.ed25519 import create_new_key_pair
from libp2p.peer.peerinfo import info_from_p2p_addr
from libp2p.pubsub import gossipsub, pubsub
from libp2p.tools.anyio_service import background_trio_service
from multiaddr import Multiaddr

from benchmarks.members.member import Member
from benchmarks.pipe import Pipe

TOPIC = "bench"
SPECIFIED = {"degree": 6, "degree_low": 4, "degree_high": 12}
# The mesh of py-libp2p's own example, which makes fewer duplicates. The spam protection would drop all but 10
# messages a second from each peer, whatever the size of the queues.
TUNED = {"degree": 3, "degree_low": 2, "degree_high": 4, "spam_protection_enabled": False}
TUNED_QUEUE = 8192


class Gossipsub(Member):
    def __init__(self, host: IHost, service: pubsub.Pubsub) -> None:
        super().__init__()
        self._host, self._service = host, service

    async def watch(self, subscription: ISubscriptionAPI) -> None:
        while True:
            self._deliver((await subscription.get()).data)

    async def invite(self, name: str) -> str:
        return str(self._host.get_addrs()[0])

    async def peers(self) -> int:
        return len(self._service.peer_topics.get(TOPIC, ()))

    async def _publish(self, messages: Sequence[str]) -> None:
        for message in messages:
            await self._service.publish(TOPIC, message.encode())


async def main() -> None:
    pipe = Pipe()
    plan = pipe.hear()
    if plan["tuned"]:  # Neither size is a setting.
        pubsub.SUBSCRIPTION_CHANNEL_SIZE = TUNED_QUEUE
        pubsub.RpcQueue = partial(pubsub.RpcQueue, max_size=TUNED_QUEUE)
    host = new_host(create_new_key_pair(), enable_mDNS=False, enable_upnp=False, bootstrap=None)
    router = gossipsub.GossipSub(
        [gossipsub.PROTOCOL_ID], heartbeat_interval=1, **(TUNED if plan["tuned"] else SPECIFIED)
    )
    service = pubsub.Pubsub(host, router, strict_signing=True)
    async with (
        host.run([Multiaddr("/ip4/127.0.0.1/tcp/0")]),
        background_trio_service(service),
        background_trio_service(router),
        trio.open_nursery() as nursery,
    ):
        await service.wait_until_ready()
        member = Gossipsub(host, service)
        nursery.start_soon(member.watch, await service.subscribe(TOPIC))
        for address in plan["join"]:
            await host.connect(info_from_p2p_addr(Multiaddr(address)))
        await member.serve(pipe, pid=os.getpid(), version=f"py-libp2p {version('libp2p')}")
        nursery.cancel_scope.cancel()


if __name__ == "__main__":
    trio.run(main)
