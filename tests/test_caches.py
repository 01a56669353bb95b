"""The caches that are written here, and not taken from functools, stop growing."""

from sayso.detect.inquiry import meanings
from sayso.store import postings
from tests.support.standins import WordEmbedder


def test_a_cache_of_terms_holds_only_so_many_and_no_long_one():
    cache = postings.Remembered(str.encode)
    for number in range(66_000):
        cache[str(number)]
    assert cache["x" * 1000]
    assert ("65999" in cache, "x" * 1000 in cache, len(cache) <= 65_536) == (True, False, True)


def test_meanings_lets_the_older_half_go_and_answers_the_same(monkeypatch):
    monkeypatch.setattr(meanings, "MAX_REMEMBERED", 10)
    known = meanings.Meanings(WordEmbedder())
    first = known.similarity("red door", "red roof")
    for number in range(100):
        known.similarity(f"word{number}", "red")
        assert len(known._vectors) <= 12
    assert known.similarity("red door", "red roof") == first
