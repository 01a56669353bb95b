"""Version 1 of the formats in docs/protocol.md, written out apart from the product.

It stands for the nodes that are already out there. So it imports nothing of sayso, and is never changed to suit it.
"""

import base64
import json
import re
from hashlib import sha256
from typing import NamedTuple

import msgpack
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

MAX_FRAME_BYTES = 2 * 2**20
EVERYTHING = [b"", b"\xff", None, []]  # A range of all positions, in which the asker holds nothing.


class Unreadable(Exception):
    pass


def require(holds, what):
    if not holds:
        raise Unreadable(what)


def _number(most, least=0):
    return lambda value: type(value) is int and least <= value <= most


def _bytes(least, most=None):
    return lambda value: type(value) is bytes and least <= len(value) <= (most or least)


def _text(pattern):
    return lambda value: type(value) is str and re.fullmatch(pattern, value, re.DOTALL) is not None


def _list(item, most):
    return lambda value: type(value) is list and len(value) <= most and all(map(item, value))


def _row(*items, needed=None):
    """With `needed`, items after that many may be left out, and unknown ones may follow."""

    def fits(value):
        long_enough = type(value) is list and (len(value) >= needed if needed else len(value) == len(items))
        return long_enough and all(item(each) for item, each in zip(items, value, strict=False))

    return fits


def _map(needed, **optional):
    def fits(value):
        known = needed | optional
        complete = type(value) is dict and needed.keys() <= value.keys()
        return complete and all(known[name](value[name]) for name in value.keys() & known.keys())

    return fits


def _maybe(shape):
    return lambda value: value is None or shape(value)


def _flag(value):
    return type(value) is bool


def _policy_value(value):
    return value is None or type(value) in (int, str) or _list(_STRING, 8192)(value)


_COUNT, _SHARE, _STRENGTH, _TIME = map(_number, (2**62, 1000, 20_000, 253_402_300_799_000_000))
_ID, _FINGERPRINT, _BOUND, _BLOB = _bytes(32), _bytes(16), _bytes(0, 40), _bytes(0, MAX_FRAME_BYTES)
_WORD, _STRING = _text(".{1,64}"), _text(".*")
_ADDRESSES = _list(_text(r"(\[[0-9A-Fa-f:.]{2,45}\]|[A-Za-z0-9._-]{1,253}):[0-9]{1,5}"), 8)
_CONTACTS = _list(_row(_ID, _ADDRESSES, needed=2), 128)
_NOTICES = _list(_row(_bytes(40), _COUNT), 4096)
_RANGE = _row(_BOUND, _BOUND, _maybe(_FINGERPRINT), _list(_ID, 32), needed=2)
_PAIR = {"new": _ID, "prior": _ID}

PARTS = {
    "hello": _map(
        {"oldest_version": _number(1), "version": _number(2**62, 1), "boot": _COUNT, "addresses": _ADDRESSES}
        | {"insist": _flag},
        stranded=_flag,
    ),
    "ack": _COUNT,
    "summary": _map(
        {"count": _COUNT, "fingerprint": _FINGERPRINT, "wall_us": _COUNT, "sent_us": _COUNT},
        echo_us=_maybe(_COUNT),
        held_us=_COUNT,
        backlog=_COUNT,
        urgent=_flag,
    ),
    "peers": _map({"linked": _list(_ID, 320), "contacts": _CONTACTS}),
    "push": _list(_row(_BLOB, _COUNT), 512),
    "have": _NOTICES,
    "want": _NOTICES,
    "ask": _list(_RANGE, 256),
    "answer": _map({"diffs": _list(_BLOB, 4096), "ranges": _list(_RANGE, 4096)}),
    "bye": _WORD,
}
KINDS = {
    1: _map(
        {},
        namespace=_text(".{1,255}"),
        type=_WORD,
        salience=_SHARE,
        expires_us=_maybe(_TIME),
        consent=_flag,
        supersedes=_maybe(_ID),
    ),
    2: _map(
        _PAIR | {"confidence": _SHARE, "detector": _WORD, "strength": _STRENGTH}, similarity=_SHARE, negated=_maybe(_ID)
    ),
    3: _map({"cell": _ID}, by=_maybe(_ID), detector=_maybe(_WORD)),
    4: _map({"source": _ID, "verb": _WORD, "target": _ID}),
    5: _map(_PAIR | {"verdict": _WORD}, against=_maybe(_ID), overrides=_list(_ID, 256), hint=_maybe(_WORD)),
    6: _map({"cell": _ID, "layer": _number(255, 1), "strength": _STRENGTH}),
    7: _map({"target": _ID}, forget=_flag),
    8: _map({"key": _ID, "name": _WORD}, action=_WORD, agent=_maybe(_WORD)),
    9: _map({"key": _WORD, "value": _policy_value}),
    10: _map(_PAIR | {"contradicts": _flag, "detector": _WORD}),
    11: _map(_PAIR | {"hint": _WORD, "confidence": _SHARE, "detector": _WORD}),
    12: _map({"about": _ID, "finding": _WORD}, proposals=_list(_ID, 256)),
}
_NODE_NAME = _text("[A-Za-z0-9][A-Za-z0-9._-]{0,62}")
_HEADER = _row(_number(1, 1), _bytes(16), _COUNT, _ID, _NODE_NAME, _WORD, _TIME, _map({}), _maybe(_ID))
_OPTIONAL_TEXTS = dict.fromkeys(("key", "source", "value", "metadata"), _maybe(_STRING))
_BODY = _map({"text": _text(".+")}, tags=_list(_STRING, 64), **_OPTIONAL_TEXTS)


class Diff(NamedTuple):
    id: str
    kind: int
    fields: dict
    body: dict | None


class Invitation(NamedTuple):
    seed: bytes
    certificate: bytes
    authority: bytes


def read_frame(data):
    """The parts that this version knows."""
    require(len(data) <= MAX_FRAME_BYTES, "a frame's size")
    frame = msgpack.unpackb(data)
    require(type(frame) is dict, "a frame")
    known = {name: part for name, part in frame.items() if name in PARTS and part is not None}
    for name, part in known.items():
        require(PARTS[name](part), f"{name}: {part!r}")
    diffs_in(known)
    return known


def diffs_in(frame):
    pushed = [data for data, _ in frame.get("push", ())]
    return [read_diff(data) for data in pushed + frame.get("answer", {}).get("diffs", [])]


def read_diff(data):
    end = 2 + int.from_bytes(data[:2])
    raw, signature, body = data[2:end], data[end : end + 64], data[end + 64 :]
    header = _shortest(raw)
    require(len(raw) <= 8192 and _HEADER(header), f"a header: {header!r}")
    _, _, kind, signer, _, _, _, fields, body_hash = header
    Ed25519PublicKey.from_public_bytes(signer).verify(signature, raw)
    require(kind not in KINDS or KINDS[kind](fields), f"the fields of kind {kind}: {fields!r}")
    require(not body or sha256(body).digest() == body_hash, "a body's hash")
    content = _shortest(body[16:]) if body and kind in KINDS else None
    if content is not None:
        require(_BODY(content) and len(content["text"].encode()) <= 16_384, f"a body: {content!r}")
        require(type(json.loads(content.get("metadata") or "{}")) is dict, "the metadata")
        json.loads(content.get("value") or "null")
    return Diff(sha256(raw).hexdigest(), kind, fields, content)


def fingerprint(ids):
    total = sum(int(each, 16) for each in ids) % 2**256
    return sha256(total.to_bytes(32) + len(ids).to_bytes(8)).digest()[:16]


def read_invitation(token):
    require(token.startswith("sayso1"), "an invitation's prefix")
    raw = base64.urlsafe_b64decode(token.removeprefix("sayso1") + "==")
    require(sha256(raw[:-4]).digest()[:4] == raw[-4:], "an invitation's checksum")
    items = msgpack.unpackb(raw[:-4])
    require(_row(_ID, _BLOB, _BLOB, _BLOB, _CONTACTS, needed=5)(items), "an invitation")
    require(read_diff(items[3]).kind == 8, "an invitation's admission")
    return Invitation(*items[:3])


def read_bundle(data):
    line, _, stream = data.partition(b"\n")
    unpacker = msgpack.Unpacker()
    unpacker.feed(stream)
    head, *diffs, tail = unpacker
    require(line == b"sayso bundle" and _map({"format": _number(1, 1), "cluster": _STRING})(head), "a bundle's head")
    require(tail["sha256"] == sha256(b"".join(diffs)).digest(), "a bundle's checksum")
    return [read_diff(each) for each in diffs]


def _shortest(raw):
    value = msgpack.unpackb(raw)
    require(msgpack.packb(value) == raw, "the shortest encoding")
    return value
