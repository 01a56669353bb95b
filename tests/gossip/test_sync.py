from hashlib import sha256
from random import Random

from hypothesis import given
from hypothesis import strategies as st

from sayso.gossip import sync, wire
from sayso.gossip.sync import END, START, DiffSet
from sayso.gossip.wire import Frame
from sayso.store.diff import id_at, position_of


def positions(numbers, distinct_times=10**9):
    return [position_of(10**15 + 1000 * (n % distinct_times), sha256(b"%d" % n).digest()) for n in numbers]


def pull(ours, theirs, leaving_out=None):
    """Returns the diffs fetched, the bytes spent on anything else, and the round trips. A diff is its position here."""
    by_id = {id_at(position): position for position in theirs.between(START, END)}
    puller, fetched, overhead, trips = sync.Puller(ours), [], 0, 0
    if leaving_out:
        puller.start_around(1, *leaving_out)
    else:
        puller.start(1, theirs.fingerprint())
    while question := puller.next_question(0):
        asked = wire.encode(Frame(ask=question[1]))
        answered = wire.encode(
            Frame(answer=sync.answer(theirs, lambda each: [by_id[each]], wire.decode(asked).ask, 2**18))
        )
        answer = wire.decode(answered).answer
        for position in answer.diffs:
            ours.add(position)
        puller.on_answer(1, answer.ranges, fruitful=bool(answer.diffs))
        fetched += answer.diffs
        overhead += len(asked) + len(answered) - sum(map(len, answer.diffs))
        trips += 1
    return fetched, overhead, trips


@given(st.integers(0, 3000), st.floats(0, 1), st.floats(0, 1), st.sampled_from([1, 7, 10**9]), st.integers())
def test_a_pull_fetches_exactly_what_is_missing(size, our_share, their_share, distinct_times, seed):
    rng, every = Random(seed), positions(range(size), distinct_times)
    ours, theirs = ({each for each in every if rng.random() < share} for share in (our_share, their_share))
    fetched, _, _ = pull(DiffSet(ours), DiffSet(theirs))
    assert sorted(fetched) == sorted(theirs - ours)


@given(st.integers(0, 1500), st.integers(), st.binary(max_size=9), st.binary(max_size=9))
def test_a_fingerprint_depends_on_the_range_s_contents_alone(size, seed, low, high):
    every = positions(range(size))
    Random(seed).shuffle(every)
    grown = DiffSet(every[: size // 3])
    for position in every:
        grown.add(position)
    for bounds in ((low, high), sorted(every[:2]) if size > 1 else (START, END)):
        inside = sorted(each for each in every if bounds[0] <= each < bounds[1])
        assert list(grown.between(*bounds)) == inside
        assert grown.fingerprint(*bounds) == DiffSet(inside).fingerprint()


def test_a_routine_sync_is_one_small_question_unless_something_older_is_missing():
    every = positions(range(5000))
    theirs, recent = DiffSet(every), (10**15 + 1000 * 4990, 2 * 10**15)
    fetched, overhead, trips = pull(DiffSet(every[:4995]), theirs, leaving_out=recent)
    assert (fetched, trips) == ([], 1)
    assert overhead < 100
    assert pull(DiffSet(every[:70] + every[71:4995]), theirs, leaving_out=recent)[0] == [every[70]]


def test_the_cost_follows_the_difference_and_not_the_store():
    every = positions(range(100_000))
    theirs = DiffSet(every)
    assert pull(DiffSet(every), theirs) == ([], 0, 0)
    fetched, overhead, trips = pull(DiffSet(every[:-100]), theirs)
    assert fetched == every[-100:]
    assert overhead < 10_000
    assert trips <= 3


def test_an_empty_node_is_sent_everything_in_order_and_in_bounded_answers():
    every = positions(range(20_000))
    fetched, _, trips = pull(DiffSet(), DiffSet(every))
    assert fetched == every
    assert trips == 5


def test_a_set_and_its_copy_grow_apart():
    every = [number.to_bytes(40) for number in range(1, 900)]
    original = DiffSet(every[::3])
    original.add(every[1])
    original.fingerprint()
    copied = original.copy()
    for grown, added in ((original, every[4::3]), (copied, every[2::3])):
        for position in added:
            grown.add(position)
    for grown, held in ((original, {*every[::3], *every[1::3]}), (copied, {*every[::3], every[1], *every[2::3]})):
        assert list(grown.between(b"", b"\xff")) == sorted(held)
        assert grown.fingerprint() == DiffSet(held).fingerprint()
