"""Reviewing, asking and compacting from the command line."""

import json

import pytest

from tests.support.processes import NO_MODELS, STANDINS, settle

HOSTILE = "\x1b[2Jcleared"


def test_stepping_through_the_queue_changes_another_node(processes):
    a = processes.found("a", *STANDINS)
    b = processes.join(a, "b", *STANDINS)
    for text in (f"Builds are green {HOSTILE}", "Docs are public"):
        a.call("add", text=text, agent="ana")
        a.call("add", text=text.replace("are", "are not", 1), agent="ben", wait=True)
    kept = a.call("add", text="Lunch is at noon", agent="ana")
    assert "proposal" in a.run("retract", kept["id"], "--as", "ben").stderr
    assert [item["hint"] for item in a.json("review")["items"]] == ["contradicts", "contradicts", "retract"]
    assert a.run("review", "--as", "ben", input=b"d\n").returncode == 1
    assert "0 settled, 3 left" in a.run("review", input=b"").stdout

    sitting = a.run("review", input=b"d\nu\nnonsense\nC\ns\nk\n")
    assert "\x1b" not in sitting.stdout
    assert sitting.stdout.endswith("2 settled, 1 left.\nThe hint `contradicts` matched 1 of 1 ruling (100%).\n")
    settle(a, b)
    assert [(each["new"]["text"], each["paying"]) for each in b.json("conflicts")] == [("Docs are not public", "ana@a")]
    assert b.json("trust", "ben")["score"] == 0.45
    assert "1 item" in b.run("review", "--list").stdout

    assert b.json("ask", "Are docs public?")["outcome"] == "conflict"
    assert b.json("check", "Lunch is at noon")["verdict"] == "supports"
    link = b.json("link", kept["id"][:6], "about", b.json("conflicts")[0]["new"]["id"])
    for command in (["links", kept["id"]], ["history", kept["id"]], ["scan"], ["audit"], ["ask", "builds green"]):
        shown = b.run(*command)
        assert (shown.returncode, "\x1b" in shown.stdout) == (0, False)
    assert b.json("unlink", link["id"][:6])["verb"] == "about"
    assert b.json("keep", "island", kept["id"])["kept"]
    assert b.json("add", "Private", "--no-consent")["consent"] is False


def test_compact_works_on_a_stopped_node_too(processes):
    node = processes.found("a", *NO_MODELS)
    node.call("forget", cell_id=node.call("add", text="The code is zq7-xylophone " * 300)["id"])
    node.kill()
    assert b"xylophone" in (node.path / "data.mdb").read_bytes()
    assert json.loads(node.run("compact", "--json").stdout).keys() == {"bytes_before", "bytes_after"}
    assert not any(b"xylophone" in file.read_bytes() for file in node.path.iterdir())
    assert node.start().json("compact")["bytes_after"] > 0


@pytest.mark.models
def test_the_gate_and_the_claim_check_with_the_real_models(processes):
    node = processes.found("a")
    for agent, text in (
        ("ana", "Billing uses Postgres"),
        ("ana", "The search service listens on port 9200."),
        ("ben", "Billing does not use Postgres"),
    ):
        node.call("add", text=text, agent=agent)
    node.call("retract", cell_id=node.call("add", text="Deploys are frozen on Fridays.")["id"])
    questions = ("Does billing use Postgres?", "Which port does search listen on?", "Who won the World Cup?")
    assert [node.call("ask", question=each)["outcome"] for each in questions] == ["conflict", "answer", "unknown"]
    claims = {
        "The search service is listening on port 9200.": "supports",
        "The search service listens on port 8080.": "contradicts",
        "On Fridays, deploys are frozen.": "retracted",
        "The mail service listens on port 25.": "silent",
    }
    assert {claim: node.call("check", claim=claim)["verdict"] for claim in claims} == claims
