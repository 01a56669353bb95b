import json
import os
import re
import shlex

import pytest

from tests.support.processes import sayso


def test_a_seed_replays_exactly_in_another_process_and_another_seed_differs():
    def run(seed, hash_seed):
        done = sayso(
            "sim", "chaos", "--nodes", 8, "--seed", seed, "--json", env=os.environ | {"PYTHONHASHSEED": hash_seed}
        )
        return json.loads(done.stdout)

    first = run(7, "1")
    assert (first["converged"], first["lost"]) == (True, 0)
    assert run(7, "2") == first
    assert run(8, "1")["trace_hash"] != first["trace_hash"]


def test_a_run_of_many_seeds_prints_the_command_that_replays_each_failure(tmp_path):
    file = tmp_path / "never heals.toml"
    file.write_text('settle_s = 5\n[workload]\nwrites = 9\n[[fault]]\nkind = "partition"\nheals = false\n')
    swept = sayso("sim", file, "--nodes", 3, "--seeds", "4..5", "--set", "links.jitter_s=0.01")
    replays = [shlex.split(line) for line in swept.stdout.splitlines() if line.startswith("  sayso sim")]
    assert (swept.returncode, [replay[-1] for replay in replays]) == (1, ["4", "5"])
    replayed = sayso(*replays[0][1:])
    assert replayed.returncode == 1
    assert "violation: the nodes did not come to hold the same diffs" in replayed.stdout


def test_the_report_is_one_page_with_four_plots_and_the_user_s_words_as_text(tmp_path):
    (tmp_path / "s.toml").write_text(sayso("sim", "steady", "--print").stdout.replace("A healthy", "<script>A healthy"))
    assert sayso("sim", tmp_path / "s.toml", "--nodes", 4, "--report", tmp_path / "out.html").returncode == 0
    page = (tmp_path / "out.html").read_text()
    assert page.count("<svg") == 4
    assert "&lt;script&gt;A healthy" in page
    assert not re.search(r"<script|src=|href=|url\(", page)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("nodes = 0", "nodes"),
        ("[links]\nlatency = 1", "unknown field latency"),
        ('[[fault]]\nkind = "meteor"', "meteor"),
        ('[[fault]]\nkind = "crash"\nnames = ["n99"]', "n99"),
        ("[policy]\ntrust.tie_limit = 'many'", "trust.tie_limit"),
        ("nodes = ", "TOML"),
    ],
)
def test_a_bad_scenario_is_refused_with_the_cause(tmp_path, text, cause):
    (tmp_path / "s.toml").write_text(text)
    done = sayso("sim", tmp_path / "s.toml")
    assert done.returncode == 1
    assert cause in done.stderr
