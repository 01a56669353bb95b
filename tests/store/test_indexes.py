"""The vector index and the inverted index, against brute force."""

from contextlib import closing
from itertools import islice

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sayso.store import keywords, postings, ranking, terms, vectors
from sayso.store.database import Database
from sayso.store.diff import Content
from sayso.store.memory import MemoryStore
from sayso.store.nearest import SHORTLIST, SIEVED, VectorIndex
from sayso.store.tables import Table


def unit(rows):
    return (rows / np.linalg.norm(rows, axis=1, keepdims=True)).astype(np.float32)


def indexed(rows):
    """Cell n is in namespace 1 + n % 2, and has the tag n % 3."""
    store, index = MemoryStore(), VectorIndex()

    def save(txn, numbers):
        tagged = [(n, keywords.labels_for(None, None, [str(n % 3)], {})) for n in reversed(numbers)]
        postings.add(txn, [postings.Document(n.to_bytes(40), 1 + n % 2, b"", tags) for n, tags in tagged])
        vectors.save(txn, [(n.to_bytes(40), 1 + n % 2, rows[n, None]) for n in numbers])

    for numbers in (range(300), range(300, len(rows) - 7), range(len(rows) - 7, len(rows))):
        store.write(lambda txn, numbers=numbers: save(txn, numbers))
        index.catch_up(store)
    return store, index


def numbers(found):
    return [int.from_bytes(cell_id) for cell_id, _ in found]


def test_a_small_index_ranks_as_brute_force_does():
    rows = unit(np.random.default_rng(0).normal(size=(1000, 8)))
    store, index = indexed(rows)
    store.write(lambda txn: vectors.remove(txn, (6).to_bytes(40)))
    tagged = keywords.rows_with(store, keywords.labels_for(None, None, ["0"], {}))
    exact = [n for n in np.argsort(-(rows @ rows[0])) if n % 2 == 0 and n < 900 and n != 6]
    assert numbers(index.nearest(store, rows[0], [1], below_slot=900)) == exact
    assert numbers(index.nearest(store, rows[0], [1], 900, tagged)) == [n for n in exact if n % 3 == 0]


@pytest.mark.parametrize("spread", [1.0, 0.02], ids=["topics", "near copies"])
def test_a_large_index_finds_the_nearest_and_in_the_end_every_cell_once(spread):
    random, count = np.random.default_rng(1), 9 * SIEVED * SHORTLIST  # Sieved, unless a filter thins it out.
    centres = random.normal(size=(4, 200))[random.integers(4, size=count + 30)]
    rows = unit(centres + spread * random.normal(size=(count + 30, 24)) @ random.normal(size=(24, 200)) / 5)
    store, index = indexed(rows[:count])
    tagged = keywords.rows_with(store, keywords.labels_for(None, None, ["1"], {}))
    for namespaces, among, wanted in (
        (None, None, np.arange(count)),
        ([2], None, np.arange(1, count, 2)),
        ([2], tagged, np.arange(1, count, 6)),
    ):
        right = 0
        for query in rows[count:]:
            exact = wanted[np.argsort(-(rows[wanted] @ query))[:10]]
            right += len(set(exact) & set(numbers(islice(index.nearest(store, query, namespaces, None, among), 10))))
        assert right >= 0.95 * 300
        assert sorted(numbers(index.nearest(store, query, namespaces, None, among))) == wanted.tolist()


def test_a_vector_reads_back_as_it_was_made_and_takes_a_quarter_of_a_page(tmp_path):
    exact = unit(np.random.default_rng(2).normal(size=(400, 384)))
    made = vectors.as_stored(exact)
    with closing(Database(tmp_path / "data.mdb", durable=False)) as database:
        for n in range(400):
            database.write(lambda txn, n=n: vectors.save(txn, [(n.to_bytes(40), 1, made[n, None])]))
        with database.read() as txn:
            assert np.array_equal(vectors.vectors_in([record for _, record in txn.scan(Table.VECTORS)]), made)
        assert database.used_bytes() < 400 * 1300
    assert np.abs(made @ made.T - exact @ exact.T).max() < 2e-5


@given(st.lists(st.integers(-3, 200), max_size=400))
def test_scores_come_in_the_order_of_a_stable_sort(scores):
    found = list(ranking.descending(np.array(scores, np.float32)))
    assert found == sorted(enumerate(scores), key=lambda each: -each[1])


WORDS = st.lists(st.sampled_from("abcdef"), max_size=6)


def entry(row, words):
    return postings.Document(row.to_bytes(40), 1, postings.digests(words), ["\0label"])


@given(st.text(st.sampled_from("aBs1_-./:@,'(\x1c ") | st.characters(max_codepoint=127), max_size=40))
def test_ascii_taken_token_by_token_has_the_terms_of_the_whole(text):
    assert keywords.words_of(Content(text)) == postings.digests(terms.of_cell(text))


def test_a_count_too_high_for_a_posting_is_capped():
    store = MemoryStore()
    store.write(lambda txn: postings.add(txn, [entry(0, "a" * 70_000 + "b")]))
    assert [each.tolist() for each in postings.find(store, "ab")] == [[(0, 1, 65535, 65535)], [(0, 1, 1, 65535)]]


@given(st.lists(st.one_of(st.lists(WORDS, min_size=1, max_size=12), st.integers(0, 40)), max_size=12))
def test_postings_are_those_of_the_cells_that_are_left_wherever_they_lie(steps):
    store, left, rows = MemoryStore(), {}, 0
    with pytest.MonkeyPatch.context() as patch:
        for name, value in {"SEGMENT_ROWS": 16, "CHUNK_ROWS": 4, "MAX_CHUNK_BYTES": 250}.items():
            patch.setattr(postings, name, value)
        for step in steps:
            if isinstance(step, list):
                new = dict(enumerate(step, rows))
                entries = [entry(*each) for each in new.items()]
                store.write(lambda txn, entries=entries: postings.add(txn, entries))
                left, rows = left | new, rows + len(step)
            elif step in left:
                store.write(lambda txn, row=step: postings.remove(txn, entry(row, left[row])))  # noqa: B023
                del left[step]
        for term, found in zip("abcdef", postings.find(store, "abcdef"), strict=True):
            assert found.tolist() == [
                (row, 1, all_.count(term), len(all_)) for row, all_ in left.items() if term in all_
            ]
        assert keywords.rows_with(store, ["\0label"]).tolist() == list(left)
        assert left or not any(map(store.count, postings.TABLES))
