"""Records what real nodes say to each other over TLS."""

from contextlib import ExitStack, contextmanager
from dataclasses import replace
from unittest.mock import patch

from sayso import Client
from sayso.gossip import wire
from sayso.gossip.protocol import Gossip
from sayso.node.runtime import transport
from sayso.node.runtime.runtime import Runtime
from tests.compat import models
from tests.compat.releases import LOOPBACK, NO_MODELS
from tests.support.processes import eventually

NOWHERE = "127.0.0.1:0"  # Nothing can listen there.
QUIET = LOOPBACK | NO_MODELS | {"gossip.heartbeat_s": 60, "gossip.link_timeout_s": 600}


@contextmanager
def without_addresses():
    """Nodes tell each other an address that leads nowhere, so that no fixture sends a test to a stranger's port.

    Only the founder can be dialled, which makes it the relay between the others.
    """
    founders, dial = {}, transport.dial

    def contact(runtime, hosts):
        if runtime.replica.admin_key():
            founders[runtime.identity.key.public] = runtime
        return wire.Contact(runtime.identity.key.public, (NOWHERE,))

    async def dial_by_key(contact, context):
        founder = founders.get(contact.key)
        if not (founder and not founder.core.commits.closed):
            raise transport.LinkFailed("only the founder answers")
        return replace(await dial(wire.Contact(contact.key, (founder.listener.address,)), context), dialled=NOWHERE)

    with patch.object(Runtime, "_contact", contact), patch.object(transport, "dial", dial_by_key):
        yield


def converse(root, invitation):
    """gamma joins and syncs, hears through alpha of what beta writes, writes a cell itself, and is cut off."""
    frames, on_frame = [], Gossip.on_frame

    def tapped(gossip, link_id, data, now):
        if link := gossip.mesh.links.get(link_id):
            frames.append({"from": link.name, "to": gossip._host._context.replica.signer.node, "frame": data.hex()})
        return on_frame(gossip, link_id, data, now)

    def reaches(reader, cell):
        eventually(lambda: cell.id in {arrival.id for arrival in reader.arrivals()})
        return {"id": cell.id, "text": cell.text}

    with ExitStack() as stack:
        stack.enter_context(patch.object(Gossip, "on_frame", tapped))
        alpha, beta = (stack.enter_context(Client.embed(root / name, settings=QUIET)) for name in ("alpha", "beta"))
        eventually(lambda: any(peer.in_sync for peer in alpha.status().peers))
        gamma = stack.enter_context(Client.embed(root / "gamma", join=invitation, settings=QUIET))
        eventually(lambda: gamma.status().state_hash == alpha.status().state_hash)
        written = {
            "pushed": reaches(gamma, alpha.add("This was pushed", namespace="wire")),
            "announced": reaches(gamma, beta.add("This was only announced", namespace="wire", salience=0)),
            "returned": reaches(alpha, gamma.add("This came back", namespace="wire")),
        }
        alpha.cut_off(["gamma"])
        eventually(lambda: not any(peer.connected for peer in gamma.status().peers))
        return {"frames": list(frames), "written": written}


def about_checks(root):
    """A node with no classifier asks for a receipt on its write, and gets one."""
    frames, on_frame = [], Gossip.on_frame

    def tapped(gossip, link_id, data, now):
        if (frame := wire.decode(data)).requests or frame.receipts:
            frames.append(data.hex())
        return on_frame(gossip, link_id, data, now)

    stand_ins = {"embedder": models.Embedder(), "classifier": models.Classifier()}
    with (
        patch.object(Gossip, "on_frame", tapped),
        Client.embed(root / "judge", settings=LOOPBACK, **stand_ins) as judge,
    ):
        judge.add("The car is red", agent="ana", wait=True)
        with Client.embed(root / "laptop", join=judge.invite("laptop"), settings=QUIET) as laptop:
            assert laptop.add("The car is not red", wait=True).disputes
    return frames
