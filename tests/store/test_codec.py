import json
from hashlib import sha256

import msgpack
import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from hypothesis import given
from hypothesis import strategies as st

from sayso.store import codec, keys, kinds, limits
from sayso.store.codec import BadDiff, Drop
from sayso.store.diff import Clock, Content
from sayso.store.errors import TooLarge
from tests.support.world import World

SIGNER = World().signers["a"]

ids = st.binary(min_size=32, max_size=32)
word = st.text(min_size=1, max_size=20)
thousandths = st.integers(0, 1000)
strength = st.integers(0, 20_000)
times = st.integers(0, limits.MAX_TIME_US)
json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=5), inner, max_size=3),
    max_leaves=8,
)
contents = st.builds(
    Content,
    text=st.text(min_size=1),
    key=st.none() | word,
    tags=st.lists(word, max_size=3).map(tuple),
    value=st.none() | json_values.map(lambda value: limits.to_json("value", value)),
)
cells = st.builds(
    kinds.Cell,
    st.sampled_from(["default", "a/b", "账单"]),
    word,
    thousandths,
    st.none() | times,
    st.booleans(),
    st.none() | ids,
)
others = st.one_of(
    st.builds(kinds.Contradiction, ids, ids, thousandths, word, strength, thousandths, st.none() | ids),
    st.builds(kinds.Confirmation, ids, st.none() | ids, st.none() | word),
    st.builds(kinds.Opinion, ids, ids, st.booleans(), word),
    st.builds(kinds.Link, ids, word, ids),
    st.builds(kinds.Ruling, ids, ids, word, st.none() | ids, st.lists(ids, max_size=3).map(tuple)),
    st.builds(kinds.Promoted, ids, st.integers(1, 2), strength),
    st.builds(kinds.Tombstone, ids, st.booleans()),
    st.builds(kinds.Member, ids, st.just("node"), word, st.none() | word),
    st.builds(kinds.Policy, word, st.none() | st.integers(0, 1000) | word | st.lists(word, max_size=3).map(tuple)),
)
said = st.tuples(cells, contents) | st.tuples(others, st.none())


def signed(payload, content, time_us=1):
    return SIGNER.sign("ana", time_us, payload, content and codec.pack_body(content, b"s" * 16))


def opened(data):
    diff = codec.parse(data)
    codec.verify(diff)
    return diff


def by_hand(kind=1, fields=None, body=None, version=1, agent="ana", packed=None):
    """A diff that our own signer would refuse to make."""
    body_hash = body and sha256(body).digest()
    raw = packed or msgpack.packb(
        [version, SIGNER.cluster, kind, SIGNER.key.public, "a", agent, 1, fields or {}, body_hash]
    )
    return len(raw).to_bytes(2) + raw + SIGNER.key.sign(raw) + (body or b"")


def body_of(**fields):
    return bytes(16) + msgpack.packb(fields)


@given(said, times)
def test_a_diff_round_trips(what, time_us):
    payload, content = what
    diff = opened(codec.encode(signed(payload, content, time_us)))
    assert (diff.header.payload, diff.header.author, diff.header.time_us) == (payload, "ana@a", time_us)
    assert diff.header.id == sha256(diff.header.raw).digest()
    assert (diff.body and codec.unpack_body(diff.body)) == content


@given(said, st.integers(1, 255))
def test_any_changed_byte_is_refused(what, flip):
    data = codec.encode(signed(*what))
    for at in range(len(data)):
        with pytest.raises(BadDiff):
            opened(data[:at] + bytes([data[at] ^ flip]) + data[at + 1 :])
    with pytest.raises(BadDiff):
        opened(data + bytes([flip]))


@given(st.binary(max_size=300))
def test_noise_is_refused_and_raises_nothing_else(noise):
    for data in (noise, by_hand(packed=noise or b"\0"), by_hand(body=bytes(16) + noise)):
        with pytest.raises(BadDiff):
            opened(data)


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (by_hand(version=2, body=body_of(text="x")), Drop.NEWER_FORMAT),
        (by_hand(), Drop.MALFORMED),
        (by_hand(fields={"salience": 1001}, body=body_of(text="x")), Drop.MALFORMED),
        (by_hand(fields={"salience": float("nan")}, body=body_of(text="x")), Drop.MALFORMED),
        (by_hand(fields={"namespace": "a//b"}, body=body_of(text="x")), Drop.MALFORMED),
        (by_hand(agent="ana@elsewhere", body=body_of(text="x")), Drop.MALFORMED),
        (by_hand(agent="\x1b[2J", body=body_of(text="x")), Drop.MALFORMED),
        (by_hand(body=body_of(text="x" * (limits.MAX_TEXT_BYTES + 1))), Drop.BAD_BODY),
        (by_hand(body=body_of(text="x", value="NaN")), Drop.BAD_BODY),
        (by_hand(body=body_of(text="x", value='"\\ud800"')), Drop.BAD_BODY),
        (by_hand(body=body_of(text="x", value="[" * 33 + "]" * 33)), Drop.BAD_BODY),
        (by_hand(body=body_of(text="x", value="[" * 100_000)), Drop.BAD_BODY),
        (by_hand(body=body_of(text="x", value='{"a":' + "[" * 40 + "]" * 40 + ',"a":1}')), Drop.BAD_BODY),
        (by_hand(body=bytes(16) + b"\x82\xa4text\xa1a\xa4tags\xdd\xff\xff\xff\xff"), Drop.BAD_BODY),
        (
            by_hand(kind=5, packed=by_hand(kind=5, fields={"overrides": []})[2:-65][:-1] + b"\xdd\xff\xff\xff\xff"),
            Drop.MALFORMED,
        ),
        (by_hand(body=body_of(text="x", metadata="[]")), Drop.BAD_BODY),
        (by_hand(body=bytes(16) + b"\x82\xa4text\xa1a\xa4text\xa1b"), Drop.BAD_BODY),
    ],
    ids=lambda value: value if isinstance(value, Drop) else "",
)
def test_a_member_cannot_sign_its_way_past_the_format(data, reason):
    with pytest.raises(BadDiff) as refusal:
        opened(data)
    assert refusal.value.reason is reason


def test_what_a_later_release_adds_is_accepted():
    assert opened(by_hand(kind=200, fields={"anything": [1]}, body=b"opaque")).header.payload is None
    newer = opened(by_hand(fields={"type": "rumour", "mood": 3}, body=body_of(text="x", voice="calm")))
    assert newer.header.payload == kinds.Cell(type="rumour")
    assert codec.unpack_body(newer.body) == Content("x")


def test_the_format_is_the_documented_one():
    body = b"s" * 16 + msgpack.packb({"text": "hello"})
    assert codec.encode(signed(kinds.Cell(type="risk"), Content("hello"))) == by_hand(
        fields={"type": "risk"}, body=body
    )


def test_a_key_of_small_order_verifies_nothing():
    identity, forged = (1).to_bytes(32, "little"), (1).to_bytes(32, "little") + bytes(32)
    Ed25519PublicKey.from_public_bytes(identity).verify(forged, b"anything")  # The library lets it through.
    assert not keys.verify(identity, forged, b"anything")
    order_eight = bytes.fromhex("26e8958fc2b227b045c3f489f2ef98f0d5dfac05d3c63339b13802886d53fc05")
    for weak in (bytes(32), (2**255 - 20).to_bytes(32, "little"), (2**255 - 18).to_bytes(32, "little"), order_eight):
        assert keys._has_small_order(weak)
    assert keys._has_small_order(bytes.fromhex("c7176a703d4dd84fba3c0b760d10670f2a2053fa2c39ccc64ec7fd7792ac03fa"))


def test_a_signature_is_the_one_that_openssl_makes():
    key = keys.SigningKey(bytes(range(32)))
    assert (key.public, key.sign(b"words")) == (key.private.public_key().public_bytes_raw(), key.private.sign(b"words"))


def test_the_clock_follows_a_peer_a_little_ahead_and_not_one_far_ahead():
    clock, wall = Clock(), 10**15
    clock.observe(wall + 5_000_000, wall)
    assert clock.tick(wall) == wall + 5_000_001
    clock.observe(wall + 86_400_000_000, wall)
    assert clock.tick(wall) == wall + 5_000_002


def test_the_clock_comes_back_when_the_wall_clock_is_put_right():
    clock = Clock()
    clock.tick(10**16)
    assert clock.tick(10**15) == 10**15


@given(said, st.data())
def test_the_quick_reading_of_a_header_lets_in_nothing_that_the_thorough_one_refuses(statement, data):
    raw = bytearray(signed(*statement).header.raw)
    assert codec._as_we_write_it(bytes(raw)) == codec._in_any_valid_form(bytes(raw))
    at = data.draw(st.integers(0, len(raw) - 1))
    raw[at : at + data.draw(st.integers(0, 2))] = data.draw(st.binary(max_size=3))
    if quick := codec._as_we_write_it(bytes(raw)):
        assert quick == codec._in_any_valid_form(bytes(raw))


def test_brackets_in_a_string_are_not_nesting():
    Content("x", value=json.dumps([["[" * 50 + '\\"' + "{" * 50]] * 40)).check()
    with pytest.raises(TooLarge, match="nested"):
        Content("x", value='["]]]",' + "[" * 32 + "]" * 33).check()


def test_every_kind_is_in_the_union_that_the_matches_cover_and_has_its_own_number():
    defined = [each for each in kinds.Payload.__subclasses__() if each.__module__ == kinds.__name__]
    assert sorted(defined, key=lambda each: each.kind) == [kinds.KINDS[number] for number in sorted(kinds.KINDS)]
