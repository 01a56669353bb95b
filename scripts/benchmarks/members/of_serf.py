"""A Serf agent, and a client of its RPC port. A message is a user event, delivered when the agent streams it here.

Only the agent's CPU time is counted, and not this client's.
"""

import socket
import subprocess
from base64 import b64encode
from collections.abc import Sequence
from functools import partial
from itertools import count
from typing import Any

import msgpack
import trio

from benchmarks.members.member import Member
from benchmarks.pipe import Pipe
from breaking.nodes import DIES_WITH_US

HOST = "127.0.0.1"
KEY = b64encode(bytes(range(32))).decode()  # The others encrypt their links too. It guards nothing.
STARTING_S = 30


class Rpc:
    def __init__(self, stream: trio.SocketStream) -> None:
        self._stream, self._unpacker, self._numbers = stream, msgpack.Unpacker(raw=True), count(1)

    @classmethod
    async def connect(cls, port: int) -> "Rpc":
        rpc = cls(await trio.open_tcp_stream(HOST, port))
        await rpc.call("handshake", {"Version": 1})
        return rpc

    async def call(self, command: str, *body: dict) -> None:
        parts = {"Command": command, "Seq": next(self._numbers)}, *body
        await self._stream.send_all(b"".join(map(msgpack.packb, parts)))
        if error := (await self.read())[b"Error"]:
            raise RuntimeError(f"serf refused {command}: {error.decode()}")

    async def read(self) -> dict[bytes, Any]:
        while (value := next(self._unpacker, None)) is None:
            if not (data := await self._stream.receive_some()):
                raise RuntimeError("the serf agent has ended")
            self._unpacker.feed(data)
        return value


class Serf(Member):
    def __init__(self, rpc: Rpc, address: str) -> None:
        super().__init__()
        self._rpc, self._address = rpc, address

    async def watch(self, events: Rpc) -> None:
        while True:
            if payload := (await events.read()).get(b"Payload"):  # Headers and events alternate.
                self._deliver(payload)

    async def invite(self, name: str) -> str:
        return self._address

    async def peers(self) -> int:
        await self._rpc.call("members")
        return sum(each[b"Status"] == b"alive" for each in (await self._rpc.read())[b"Members"]) - 1

    async def _publish(self, messages: Sequence[str]) -> None:
        for message in messages:
            await self._rpc.call("event", {"Name": "m", "Payload": message, "Coalesce": False})


def _free_ports() -> list[int]:
    with socket.create_server((HOST, 0)) as one, socket.create_server((HOST, 0)) as other:
        return [each.getsockname()[1] for each in (one, other)]


async def _await_ready(agent: trio.Process) -> None:
    """By its own word, so that we never dial a port that another process took first."""
    said = b""
    with trio.fail_after(STARTING_S):
        async for data in agent.stdout:
            if b"Log data will now stream in" in (said := said + data):
                return
    raise RuntimeError(f"the serf agent did not start: {' '.join(said.decode().split())}")


async def _discard(stream: trio.abc.ReceiveStream) -> None:
    async for _ in stream:
        pass


async def main() -> None:
    pipe = Pipe()
    plan, (port, rpc_port) = pipe.hear(), _free_ports()
    command = [*DIES_WITH_US, plan["program"], "agent", f"-node={plan['name']}", f"-profile={plan['profile']}"]
    command += [f"-bind={HOST}:{port}", f"-rpc-addr={HOST}:{rpc_port}", f"-encrypt={KEY}", "-log-level=err"]
    command += [f"-join={address}" for address in plan["join"]]
    async with trio.open_nursery() as nursery:
        agent = await nursery.start(partial(trio.run_process, command, stdout=subprocess.PIPE))
        await _await_ready(agent)
        nursery.start_soon(_discard, agent.stdout)
        member, events = Serf(await Rpc.connect(rpc_port), f"{HOST}:{port}"), await Rpc.connect(rpc_port)
        await events.call("stream", {"Type": "user"})
        nursery.start_soon(member.watch, events)
        await member.serve(pipe, pid=agent.pid, version=f"Serf {plan['release']}")
        nursery.cancel_scope.cancel()


if __name__ == "__main__":
    trio.run(main)
