"""The caches that are written here, and not taken from functools, stop growing."""

from sayso.store import postings


def test_a_cache_of_terms_holds_only_so_many_and_no_long_one():
    cache = postings.TermCache(str.encode)
    for number in range(66_000):
        cache[str(number)]
    assert cache["x" * 1000]
    assert ("65999" in cache, "x" * 1000 in cache, len(cache) <= 65_536) == (True, False, True)
