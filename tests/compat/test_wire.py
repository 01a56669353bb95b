"""A node of this release and a node of any earlier one understand each other."""

from collections import Counter
from contextlib import ExitStack, closing
from hashlib import sha256

import msgpack
import pytest

from sayso import Client
from sayso.gossip import wire
from tests.compat import protocol_v1, seen
from tests.compat.old_peer import OldPeer, credentials_from_directory, credentials_from_invitation
from tests.compat.releases import LOOPBACK, NO_MODELS
from tests.support.processes import Process, eventually

PATIENT = LOOPBACK | NO_MODELS | {"gossip.link_timeout_s": 600}


def frames_to(release, name):
    return [
        (each["from"], bytes.fromhex(each["frame"])) for each in release.load("wire")["frames"] if each["to"] == name
    ]


def test_requests_and_receipts_read_as_they_were_sent(release):
    for data in map(bytes.fromhex, release.load("wire").get("checks", ())):
        assert wire.encode(wire.decode(data)) == data


def texts(node):
    return {cell.id: cell.text for cell in node.cells(namespace="wire")}


def test_a_newcomer_of_this_release_learns_everything_from_an_old_founder(release, directory, tmp_path):
    invitation, written = release.load("throwaway-secrets")["invitations"]["gamma"], release.load("wire")["written"]
    credentials = credentials_from_directory(directory, tmp_path / "alpha.pem")
    *talk, farewell = [data for _, data in frames_to(release, "gamma")]
    with (
        Client.embed(tmp_path / "gamma", join=invitation, settings=PATIENT) as node,
        closing(OldPeer(node.status().listen, credentials, protocol_v1.read_invitation(invitation).authority)) as alpha,
    ):
        for data in talk:
            alpha.replay(data)
        expected = {written[how]["id"]: written[how]["text"] for how in ("pushed", "announced")}
        eventually(lambda: texts(node) == expected)
        frozen, now = release.load("seen")["everywhere"], seen.everywhere(node)
        for part in ("cells", "events", "conflicts", "review", "policy"):
            assert seen.differences(frozen[part], now[part], part) == []
        assert node.status().diffs == frozen["status"]["diffs"] + len(expected)

        own = node.add("Written by this release", key="k", value=[1], tags=["t"], metadata={"m": 1}, source="s")
        body = {"text": own.text, "key": "k", "value": "[1]", "tags": ["t"], "metadata": '{"m":1}', "source": "s"}
        assert alpha.hear_of(own.id).body.items() >= body.items()
        assert alpha.heard >= {"hello", "ack", "summary", "peers", "ask", "want", "push"}

        alpha.replay(farewell)
        eventually(lambda: not any(peer.connected for peer in node.status().peers))


def test_a_founder_of_this_release_serves_and_relays_for_old_peers(release, directory, tmp_path):
    invitations, written = release.load("throwaway-secrets")["invitations"], release.load("wire")["written"]
    with Client.embed(directory, settings=PATIENT) as node, ExitStack() as stack:
        peers = {}
        for sender, data in frames_to(release, "alpha"):
            if sender not in peers:
                credentials = credentials_from_invitation(invitations[sender], tmp_path / f"{sender}.pem")
                authority = protocol_v1.read_invitation(invitations[sender]).authority
                peers[sender] = stack.enter_context(closing(OldPeer(node.status().listen, credentials, authority)))
            peers[sender].replay(data)
        expected = {written[how]["id"]: written[how]["text"] for how in ("announced", "returned")}
        eventually(lambda: texts(node) == expected)
        gamma = peers["gamma"]
        assert gamma.hear_of(written["announced"]["id"]).body["text"] == written["announced"]["text"]

        held = gamma.pull()
        assert held >= {diff.id for diff in protocol_v1.read_bundle(release.bundle.read_bytes())} | expected.keys()
        summary = {"count": len(held), "fingerprint": protocol_v1.fingerprint(held)}
        gamma.say(summary=summary | {"wall_us": 0, "sent_us": 7, "urgent": True}, of_a_later_release=[1])
        reply = next(each for each in iter(lambda: gamma.hear("summary"), None) if each.get("echo_us") == 7)
        assert reply.items() >= summary.items()

        node.cut_off(["gamma"])
        gamma.hear("bye")
        assert gamma.heard >= {"hello", "ack", "summary", "peers", "answer", "have", "push", "bye"}


def test_it_stores_and_refuses_the_same_diffs(release, directory, tmp_path):
    invitation, cases = release.load("throwaway-secrets")["invitations"]["gamma"], release.load("wire")["borderline"]
    credentials = credentials_from_invitation(invitation, tmp_path / "gamma.pem")
    diffs = [bytes.fromhex(each["diff"]) for each in cases]
    ids = [sha256(data[2 : 2 + int.from_bytes(data[:2])]).hexdigest() for data in diffs]
    with (
        Client.embed(directory, settings=PATIENT) as node,
        closing(OldPeer(node.status().listen, credentials, protocol_v1.read_invitation(invitation).authority)) as gamma,
    ):
        before = node.status().diffs
        gamma.replay(next(data for sender, data in frames_to(release, "alpha") if sender == "gamma"))
        gamma.say(push=[[data, 0] for data in diffs])
        eventually(lambda: node.status().diffs > before)  # A frame's diffs are committed together.
        held = gamma.pull()
        assert {each["what"]: diff_id in held for each, diff_id in zip(cases, ids, strict=True)} == {
            each["what"]: not each["dropped"] for each in cases
        }
        reasons = Counter(each["dropped"] for each in cases if each["dropped"])
        assert {
            each: Process(directory).metric(f'diffs_dropped_total{{reason="{each}"}}') for each in reasons
        } == reasons


@pytest.mark.parametrize(
    "frame",
    [
        {"hello": {"oldest_version": 2, "version": 2, "boot": 1, "addresses": [], "insist": False}},
        {"hello": {"oldest_version": 1, "version": 1, "boot": 1, "addresses": []}},
        {"summary": {"count": 1, "fingerprint": bytes(32), "wall_us": 0, "sent_us": 0}},
        {"have": [[bytes(40), 0.5]]},
        {"have": [[bytes(40), 1, "more"]]},
        {"ask": [{"low": b"", "high": b""}]},
        {"push": [[b"\0\1\x90" + bytes(64), 1]]},
    ],
)
def test_the_description_of_version_1_refuses_what_version_1_would(frame):
    with pytest.raises(protocol_v1.Unreadable):
        protocol_v1.read_frame(msgpack.packb(frame))
