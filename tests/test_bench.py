"""The parts of scripts/bench that decide what gets published."""

import math
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
replace = runpy.run_path(str(ROOT / "scripts" / "benchmarks" / "page.py"))["replace"]
tables = runpy.run_path(str(ROOT / "scripts" / "benchmarks" / "tables.py"))
Target, lead = tables["Target"], tables["lead"]


def test_a_section_is_replaced_and_the_rest_of_the_page_is_kept():
    page = "Intro\n<!-- bench:a -->\nold\n<!-- /bench:a -->\nProse\n<!-- bench:b -->\nother\n<!-- /bench:b -->\n"
    written = replace(page, "a", r"new \1")
    assert written == page.replace("\nold\n", "\n\nnew \\1\n\n")
    assert replace(written, "a", r"new \1") == written


@pytest.mark.parametrize("page", ["", "<!-- bench:a --> prose", "<!-- /bench:a --> prose <!-- bench:a -->"])
def test_a_page_without_both_markers_in_order_is_refused(page):
    with pytest.raises(ValueError, match="bench:a"):
        replace(page, "a", "new")


@pytest.mark.parametrize(
    ("relation", "value", "verdict"),
    [
        ("at least", 2.0, "met"),
        ("at least", 1.9999, "**missed**"),
        ("at most", 2.0, "met"),
        ("at most", math.inf, "**missed**"),
        ("above", 2.0, "**missed**"),
        ("at least", None, "not judged"),
    ],
)
def test_a_verdict_comes_from_the_unrounded_number(relation, value, verdict):
    assert Target(relation, 2).cells(value)[-1] == verdict


def test_the_lead_is_over_the_best_peer_and_needs_them_all():
    assert lead(600, [100, 200]) == 3
    assert lead(4, [2, 40], lower_is_better=True) == 0.5
    assert lead(600, [100, None]) is None
