"""The parts of scripts/bench that decide what gets published, and when a run fails."""

import json
import sys
from functools import partial
from importlib import import_module
from pathlib import Path

import pytest


@pytest.fixture
def bench(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "scripts")
    return lambda name: import_module(f"benchmarks.{name}")


def test_a_section_is_replaced_and_the_rest_of_the_page_is_kept(bench):
    replace = bench("runner").replace_section
    page = "Intro\n<!-- bench:a -->\nold\n<!-- /bench:a -->\nProse\n<!-- bench:b -->\nother\n<!-- /bench:b -->\n"
    written = replace(page, "a", r"new \1")
    assert written == page.replace("\nold\n", "\n\nnew \\1\n\n")
    assert replace(written, "a", r"new \1") == written


@pytest.mark.parametrize("page", ["", "<!-- bench:a --> prose", "<!-- /bench:a --> prose <!-- bench:a -->"])
def test_a_page_without_both_markers_in_order_is_refused(bench, page):
    with pytest.raises(ValueError, match="bench:a"):
        bench("runner").replace_section(page, "a", "new")


def test_systems_take_turns_and_a_ratio_is_taken_within_each_round(bench):
    repeats, order = bench("repeats"), []
    rates = {"ours": [400, 900, 300], "theirs": [100, 450, None]}

    def measure(title, at):
        order.append(title)
        return {"rate": rates[title][at]} if rates[title][at] else {"not_run": "it crashed"}

    runs = repeats.interleave({title: partial(measure, title) for title in rates}, 3)
    assert order == ["ours", "theirs", "theirs", "ours", "ours", "theirs"]
    ours, theirs = (repeats.figures(each, "rate") for each in runs.values())
    assert repeats.spread(ours) == "400 (300\N{EN DASH}900)"
    assert repeats.ratio(ours, theirs) == "3.00\N{MULTIPLICATION SIGN} (2.00\N{EN DASH}4.00)"
    assert "Not run: theirs (it crashed)" in repeats.versions(runs)


def run_of_sayso(delivered=14, durable=14, complete=3):
    burst = {"wanted": 14, "delivered": delivered, "durable": durable, "cut_short": False}
    burst |= {"seconds": 1.0, "cpu_s": 1.0, "verification_s": 1e-4}
    return {"burst": burst, "single": {"p50_ms": 1.0, "p95_ms": 2.0, "complete": complete}}


def replication(bench, kept=5, **loss):
    systems = {title: [{"not_run": "--only sayso"}] for title in bench("replication").CLUSTERS}
    systems["sayso"] = [run_of_sayso(), run_of_sayso(**loss), run_of_sayso()]
    resumed = {"shown": 5, "kept": kept, "lacked": 5, "fetched": 5}
    catch_up = {"diffs": 10, "seconds": 1.0, "verification_s": 1e-4, "resumed": resumed}
    return {"plan": {"runs": 3, "singles": 3, "burst": 2}, "systems": systems, "catch_up": catch_up}


@pytest.mark.parametrize(
    ("loss", "message"),
    [
        ({"delivered": 13}, "13 were made"),
        ({"durable": 13}, "13 kept"),
        ({"complete": 2}, "did not reach every node"),
        ({"kept": 4}, "kept 4 of the 5"),
    ],
)
def test_a_run_that_loses_a_write_fails(bench, monkeypatch, tmp_path, loss, message):
    def render(result):
        (tmp_path / "results" / "replication.json").write_text(json.dumps(result))
        bench("runner").main()

    (tmp_path / "results").mkdir()
    (tmp_path / "results" / "replication.run.json").write_text('{"seconds": 1, "machine": "", "partial": true}')
    monkeypatch.setattr(sys, "argv", ["bench", "--render", "--work", str(tmp_path)])
    render(replication(bench))
    assert (tmp_path / "results" / "performance-replication.svg").read_text().startswith("<svg")
    with pytest.raises(SystemExit, match=message):
        render(replication(bench, **loss))


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({}, None),
        ({"errors": 1}, "failed calls"),
        ({"done": {"writes": 1}}, "never made"),
        ({"diverged": "the state hashes differ"}, "hashes differ"),
        ({"diverged": "the state hashes differ", "seconds": 30, "threads": 4}, "hashes differ"),
        ({"memory_mb": 2}, "Resident growth"),
        ({"small_mb": 30.7}, "Small objects"),  # 100 bytes more for each of 3,000 calls.
        ({"other_mb": 24}, "Other heap"),
        ({"caches_mb": 500}, "Caches"),
        ({"descriptors": 21}, "descriptors"),
        ({"threads": 4}, "threads"),
        ({"cuts": 0}, "cut off"),
    ],
)
def test_a_soak_fails_on_an_error_a_loss_or_a_leak(bench, fault, message):
    soak = bench("soak")
    series = [
        {"data_mb": step, "memory_mb": 50 + step * fault.get("memory_mb", 1), "descriptors": 20, "threads": 3}
        for step in range(8)
    ]
    warm = series[0] | {"small_mb": 30, "other_mb": 20, "caches_mb": 0, "diffs": 0}
    after = warm | {"small_mb": 30.4, "other_mb": 21, "caches_mb": 6, "diffs": 4000} | fault
    node = {"before": series[0], "warm": warm, "series": series, "after": after}
    done = dict.fromkeys(soak.ACTS, 1)
    result = {"seconds": 900, "cuts": 4, "done": done, "errors": 0, "first_errors": [], "diverged": None}
    found = soak.failures(result | {"nodes": {"n1": node}} | fault)
    assert [message in each for each in found] == ([True] if message else [])
