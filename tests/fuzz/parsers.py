"""The diff parser and the invitation parser: each gives a value or its one kind of error, whatever the bytes."""

import base64
from collections import Counter
from functools import cache
from hashlib import sha256
from tempfile import TemporaryDirectory

import msgpack
import msgspec

from sayso.gossip.wire import Contact
from sayso.node.runtime import identity, invitation, tls
from sayso.node.runtime.directory import Directory
from sayso.store import codec, kinds
from sayso.store.errors import Invalid, Unavailable
from tests.fuzz.dice import Dice
from tests.fuzz.signing import Signatory
from tests.support.world import World, key_named

WORLD = World()


def diffs(data):
    dice, reached = Dice(data), Counter()
    signatory = Signatory(WORLD, dice)
    _read_diff(data, reached)
    _read_diff(len(data).to_bytes(2) + data + bytes(64), reached)
    while dice:
        whole = signatory.diff()
        true, damaged = _read_diff(whole, reached), _read_diff(dice.damage(whole), reached)
        assert not (true and damaged) or damaged == true or damaged.erased, "a changed diff was verified"
    return reached


def _read_diff(data, reached):
    try:
        diff = codec.parse(data)
        assert codec.encode(diff) == data
        codec.verify(diff)
    except codec.BadDiff as bad:
        reached[bad.reason.value] += 1
        return None
    if diff.body and diff.header.kind in kinds.KINDS:
        codec.unpack_body(diff.body).check()
    reached["verified"] += 1
    return diff


@cache
def true_invitation():
    seeds = (Contact(key_named("b").public, ("127.0.0.1:1",)),)
    return invitation.issue(WORLD.admin, key_named("a"), "a", codec.encode(WORLD.admissions[0]), seeds)


def token_of(packed):
    """With a right checksum, which anyone can compute."""
    return "sayso1" + base64.urlsafe_b64encode(packed + sha256(packed).digest()[:4]).decode().rstrip("=")


def invitations(data):
    dice, true = Dice(data), true_invitation()
    parts = msgpack.unpackb(packed := msgspec.msgpack.encode(true))
    match dice.below(8):
        case 0:
            token = dice.damage(invitation.encode(true).encode()).decode(errors="surrogateescape")
        case 1:
            token = token_of(dice.pick((dice.damage(packed), data)))
        case 2:
            parts[dice.below(len(parts))] = dice.anything()
            token = token_of(msgpack.packb(parts))
        case _:
            at = dice.pick((1, 2, 1, 2, 0, 3))
            parts[at] = dice.damage(parts[at])
            token = token_of(msgpack.packb(parts))
    return Counter([join_with(token)])


def join_with(token):
    """A token that is taken must make a directory from which a node can start: nobody can repair one that cannot."""
    try:
        invited = invitation.decode(token)
    except Invalid:
        return "refused"
    with TemporaryDirectory() as folder:
        directory = Directory(folder)
        try:
            own = identity.create(directory, None, invited, 0)
            tls.context(directory, own.authority, server=True)
        except (Unavailable, OSError) as error:
            raise AssertionError("an invitation was taken, and no node can start from it") from error
    true = true_invitation()
    assert (invited.certificate, invited.authority) == (true.certificate, true.authority), (
        "a changed certificate passed"
    )
    return "taken"
