"""Separate processes, mutual TLS and the real models."""

import json

import pytest

from tests.support.processes import eventually, sayso, settle

pytestmark = pytest.mark.models


def scores(node):
    return {row["author"]: row["score"] for row in node.json("trust")}


def test_a_contradiction_is_found_spread_and_paid_for_and_survives_kill_9(processes):
    a = processes.found("a")
    b, c = (processes.join(a, name) for name in "bc")
    eventually(lambda: all(peer["connected"] for peer in c.call("status")["peers"]))

    claim = a.json("add", "The orders database must use Postgres", "--as", "ana")
    settle(a, b, c)
    denial = b.json("add", "The orders database must not use Postgres", "--as", "ben", "--wait")
    assert [dispute["other"]["id"] for dispute in denial["disputes"]] == [claim["id"]]
    settle(a, b, c)
    for node in (a, b, c):
        (dispute,) = node.json("conflicts")
        assert (dispute["prior"]["id"], dispute["new"]["id"]) == (claim["id"], denial["id"])
        assert scores(node) == {"ana@a": 0.45, "ben@b": 0.5}

    state = a.json("status")["state_hash"]
    for node in (b, c, a):
        node.kill()
    assert a.run("status").returncode == 1
    a.start()
    assert (scores(a), a.json("status")["state_hash"]) == ({"ana@a": 0.45, "ben@b": 0.5}, state)

    # With a alone, and then b alone, neither can see what the other writes.
    a.json("add", "Canary deploys are on", "--as", "dee", "--wait")
    a.kill()
    assert b.start().json("add", "Canary deploys are off", "--as", "eli", "--wait")["disputes"] == []
    settle(a.start(), b, c.start())
    for node in (a, b, c):
        assert [dispute["new"]["text"] for dispute in node.json("conflicts")][1:] == ["Canary deploys are off"]

    for agent in ("fay", "gus"):
        c.json("confirm", claim["id"][:6], "--as", agent)
    settle(a, b, c)
    refused = a.run("promote", claim["id"])
    assert (refused.returncode, refused.stdout) == (1, "")
    assert "open dispute" in refused.stderr
    assert "Postgres" not in a.log.read_text() + b.log.read_text()


def test_the_demo_shows_the_dispute_the_bonus_the_penalty_and_the_refusal():
    done = sayso("demo")
    lines = [" ".join(line.split()) for line in done.stdout.splitlines()]
    assert done.returncode == 0, done.stderr
    assert lines[lines.index("Answer:") + 1].endswith("Nightly backups are now kept for ninety days.")
    assert "Nobody pays: the earlier note was right at the time." in lines
    assert "5. 1 dispute found" in lines
    assert "a Contradiction 21.21 (1.50 times as much)" in lines
    assert "ana@laptop 0.45 0.45 0.45" in lines
    assert any(line.startswith("after refused:") and "open dispute" in line for line in lines)


def test_the_demo_runs_on_a_user_s_notes(tmp_path):
    notes = ["Lunch is at noon.", "The logo is blue.", "The test suite needs network access."]
    rows = [{"text": text, "author": "kim"} for text in [*notes, "The test suite does not need network access."]]
    (tmp_path / "notes.jsonl").write_text("\n".join(map(json.dumps, rows)))
    report = json.loads(sayso("demo", tmp_path / "notes.jsonl", "--json").stdout)
    stages = {stage["name"]: stage for stage in report["stages"]}
    assert [node["cells"] for node in stages["cut"]["nodes"]] == [3, 3, 3]
    assert set(stages["cut"]["disputes"].values()) == {0}
    assert [dispute["prior"]["text"] for dispute in report["disputes"]] == notes[-1:]
    assert report["agreed"]
