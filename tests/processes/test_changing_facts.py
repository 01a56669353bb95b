"""What the commands print when a fact changes."""

import re
import shlex

import pytest

from tests.clients import changing
from tests.support.at_hand import at_hand

BERLIN, LISBON, WHERE = "Kim lives in Berlin.", "Kim now lives in Lisbon.", "Kim lives where?"


@pytest.fixture
def node(tmp_path):
    with at_hand(tmp_path / "a", changing.SETTINGS) as started:
        yield started


def test_the_new_fact_answers_and_the_old_is_marked(node):
    old = node.json("add", BERLIN, "--as", "ana", "--wait")
    assert f"outdates: {BERLIN}" in node.run("add", LISBON, "--as", "ben", "--wait").stdout
    now, earlier = node.run("ask", WHERE).stdout.split("Earlier, and now out of date:")
    assert (LISBON in now, BERLIN in now, LISBON in earlier, earlier.count(BERLIN)) == (True, False, False, 1)
    for command in (["list"], ["search", "Kim"], ["get", old["id"]]):
        assert node.run(*command).stdout.count(f"outdated by: {LISBON}") == 1
    assert node.run("conflicts").stdout == "No open disputes.\n"
    (update,) = re.findall(r"in update (\w+)", node.run("get", old["id"]).stdout)
    assert "ruled dismiss" in node.run("resolve", update, "dismiss").stdout
    assert "outdated" not in node.run("list").stdout


def test_a_write_names_the_author_s_own_cell_that_had_its_key(node):
    old = node.json("add", BERLIN, "--key", "home")
    assert f"in place of {old['id'][:8]}" in node.run("add", LISBON, "--key", "home").stdout


def test_an_unknown_answer_shows_the_nearest_cell_once(node):
    node.run("add", BERLIN, "--wait")
    verdict, near = node.run("ask", "Kim lives in which street, flat, floor?").stdout.split("Nearest, though not an")
    assert (verdict.startswith("Unknown."), BERLIN in verdict, near.count(BERLIN)) == (True, False, 1)


def test_when_a_note_was_said_orders_it(node):
    new = node.json("add", LISBON, "--said-at", "2024-03-10", "--wait")
    late = node.run("add", BERLIN, "--said-at", "2020", "--wait").stdout
    assert "said 2020-01-01" in late
    assert f"outdated by: {LISBON}" in late
    for as_of, texts in (("2019", []), ("2024-03", [BERLIN]), ("2024-03-10", [LISBON, BERLIN])):
        assert [cell["text"] for cell in node.json("ask", WHERE, "--as-of", as_of)["cells"]] == texts[:1]
        for command in (["search", "Kim"], ["list"]):
            assert [cell["text"] for cell in node.json(*command, "--as-of", as_of)] == texts
    timeline = node.run("history", new["id"]).stdout
    assert re.findall(r"UTC\n\w+  (.*)", timeline) == [BERLIN, LISBON]
    assert f"reported as updated by {new['id'][:8]}" in timeline


@pytest.mark.parametrize("time", ["2024-13", "0000", "last March", ""])
def test_a_time_that_cannot_be_read_is_wrong_usage(node, time):
    done = node.run("list", "--as-of", time)
    assert (done.exit_code, "give a date such as" in done.stderr) == (2, True)


def test_the_notice_gives_the_command_that_objects(node):
    node.run("add", BERLIN, "--as", "ana m", "--wait")
    node.run("add", LISBON, "--as", "ben", "--wait")
    notice = node.run("inbox", "--as", "ana m").stdout
    assert "the later outdates the earlier" in notice
    (command,) = re.findall("object with: sayso (.*)", notice)
    assert f"disputed (update): {LISBON}" in node.run(*shlex.split(command)).stdout
    assert node.json("ask", WHERE)["outcome"] == "conflict"
    assert "object with" not in node.run("inbox", "--as", "ana m").stdout


def test_review_says_whether_the_later_cell_answers_meanwhile(node):
    node.run("add", BERLIN, "--as", "ana", "--type", "constraint", "--ns", "held", "--wait")
    node.run("add", LISBON, "--as", "ben", "--ns", "held", "--wait")
    assert "does not outdate the earlier without a ruling" in node.run("review", "--list", "--ns", "held").stdout
    node.run("add", BERLIN, "--ns", "own", "--wait")
    written = node.run("add", "Kim lives in Oslo.", "--ns", "own", "--wait").stdout
    assert (f"outdates (clash): {BERLIN}" in written, written.count(BERLIN)) == (True, 1)
    assert "the later outdates the earlier" in node.run("review", "--list", "--ns", "own").stdout


def test_a_ledger_says_why_a_contrarian_pays(node):
    for claim in ("The cache is{} warm.", "Builds do{} pass today.", "Backups will{} run at night."):
        node.run("add", claim.format(""), "--as", "ana", "--wait")
        node.run("add", claim.format(" not"), "--as", "eve", "--wait")
    assert "contradicted ana@a, and keeps contradicting others" in node.run("trust", "eve").stdout
