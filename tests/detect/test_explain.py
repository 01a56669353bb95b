"""What is shown as the difference between two texts."""

import time
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sayso.detect.explain import differing_spans, differing_words

FILLER = "It is not late, and 5 of the 10 are here. " * 40


@pytest.mark.parametrize(
    ("prior", "new", "words"),
    [
        ("The host is cache-01.", "the host is cache-02", (["cache-01"], ["cache-02"])),
        ("Billing must use Postgres", "Billing must not use Postgres", ([], ["not"])),
        ("Pinned to v2.3, at 5%", "Pinned to v2.4, at -5%", (["v2.3", "5%"], ["v2.4", "-5%"])),
        ("Prefer tabs over spaces", "Prefer spaces over tabs", (["tabs", "spaces"], ["spaces", "tabs"])),
        ("数据库使用复制", "数据库不使用复制", ([], ["不"])),
        ("Alert at load >= 5", "Alert at load < 5", ([">="], ["<"])),
        ("", "", ([], [])),
    ],
)
def test_differing_words(prior, new, words):
    assert differing_words(prior, new) == words


@pytest.mark.parametrize("padded", [False, True])
@pytest.mark.parametrize(
    ("prior", "new", "marked"),
    [
        ("We do deploy", "We do not deploy", ([], ["not"])),
        ("Alert at load >= 5", "Alert at load < 5", ([">="], ["<"])),
        ("From 5 to 10", "From 10 to 5", (["5", "10"], ["10", "5"])),
        ("It takes 5 MB, or €3", "It takes 5 Mb, or £3", (["MB", "€"], ["Mb", "£"])),
        ("数据库使用复制", "数据库不再使用复制", ([], ["不再"])),
        ("بیک اپ رات کو چلتا ہے", "بیک اپ رات کو نہیں چلتا ہے", ([], ["نہیں"])),
        ("یہ اِس کا ہے", "یہ اُس کا ہے", (["اِس"], ["اُس"])),
    ],
)
def test_the_difference_is_marked_even_between_two_others_far_apart(prior, new, marked, padded):
    if padded:
        prior, new = f"One {FILLER}{prior} {FILLER}two", f"Three {FILLER}{new} {FILLER}four"
        marked = ["One", *marked[0], "two"], ["Three", *marked[1], "four"]
    for text, spans, expected in zip((prior, new), differing_spans(prior, new), marked, strict=True):
        assert [text[start:end] for start, end in spans] == expected


def unmarked(prior, new):
    for text, spans in zip((prior, new), differing_spans(prior, new), strict=True):
        marked = {at for start, end in spans for at in range(start, end)}
        yield "".join(each for at, each in enumerate(text) if at not in marked and each != " ")


@given(*[st.text("ab A1.>=\n不\u0650😀")] * 2)
def test_what_is_not_marked_is_the_same_in_both(prior, new):
    one, other = unmarked(prior, new)
    assert one == other


@pytest.mark.parametrize("pieces", ["();", ["a ", "b "], [f"w{number} " for number in range(999)]])
def test_the_largest_texts_are_compared_quickly(pieces):
    prior, new = ("".join(Random(seed).choices(pieces, k=16 * 1024))[: 16 * 1024] for seed in (1, 2))
    started = time.process_time()
    differing_spans(prior, new)
    assert time.process_time() - started < 2
