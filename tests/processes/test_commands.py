"""The command line's contract: fields, exit status, and text that stays text."""

import os
from contextlib import closing

import pytest

from tests.support.processes import LOOPBACK, NO_MODELS, STANDINS, Processes, sayso


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    """One node for the module. Each test keeps to a namespace and to agents of its own."""
    with closing(Processes(tmp_path_factory.mktemp("commands"))) as processes:
        yield processes.found("a", *STANDINS, "--set", "promotion.demotion_threshold=3")


def test_the_contract_s_fields_are_there(node):
    first = node.json("add", "Builds are green", "--as", "ana", "--ns", "contract", "--type", "decision")
    second = node.json("add", "Builds are not green", "--as", "ben", "--ns", "contract", "--wait")
    assert {key: first[key] for key in ("text", "author", "namespace", "type", "layer", "disputes")} == {
        "text": "Builds are green",
        "author": "ana@a",
        "namespace": "contract",
        "type": "decision",
        "layer": 0,
        "disputes": [],
    }
    assert node.json("wait").keys() >= {"node", "cells", "diffs", "backlog", "state_hash", "peers"}
    (dispute,) = node.json("conflicts", "--ns", "contract")
    assert (dispute["new"]["id"], dispute["confidence"], dispute["detector"]) == (second["id"], 0.99, "negation")
    assert {"author": "ana@a", "score": 0.45} in node.json("trust")
    assert [cell["id"] for cell in node.json("list", "--ns", "contract")] == [first["id"], second["id"]]
    assert len(node.json("search", "builds", "--ns", "contract")) == 2
    assert "contradicted by ben@a" in node.run("trust", "ana").stdout
    assert "ruled conflict" in node.run("resolve", dispute["id"][:5], "conflict", "--wrong", second["id"]).stdout
    assert node.json("get", second["id"][:5])["status"] == "wrong"
    assert node.json("retract", first["id"], "--as", "ana")["status"] == "retracted"
    assert node.json("forget", first["id"])["text"] == ""


def test_policy_is_shown_and_set(node):
    assert node.json("policy")["promotion.demotion_threshold"] == 3
    assert node.json("policy", "trust.contradiction_penalty", "-0.05") == {"trust.contradiction_penalty": -0.05}
    assert (
        node.json("policy", "trust.tie_limit=off")
        == node.json("policy", "trust.tie_limit")
        == {"trust.tie_limit": "off"}
    )


def test_an_agent_s_token_drives_the_commands_as_that_agent(node):
    environment = os.environ | {
        "SAYSO_TOKEN": node.run("token", "create", "cy").stdout.strip(),
        "SAYSO_DIR": str(node.path),
    }
    assert "cy@a" in sayso("add", "-", "--ns", "token", input=b"From a pipe\n", env=environment).stdout
    assert sayso("add", "As another", "--as", "ana", env=environment).returncode == 1
    node.run("token", "revoke", node.json("token", "list")[0]["id"][:8])
    assert sayso("status", env=environment).returncode == 1


def test_a_cell_cannot_drive_the_terminal(node):
    text = "Wipe \x1b[2J \x9b2J \x07 \u202e [red]this[/red]\nforged line"
    cell = node.json("add", text, "--ns", "terminal", "--as", "eve", "--tag", "\x1b]0;x", "--value", '"\\u009b"')
    node.json("add", f"{text} never", "--ns", "terminal", "--as", "fay", "--wait")
    assert cell["text"] == text
    for command in (["get", cell["id"]], ["list"], ["search", "wipe"], ["conflicts"], ["list", "--json"]):
        shown = node.run(*command).stdout
        assert "[red]this[/red]\\nforged line" in shown
        assert not set(shown) & set("\x1b\x9b\x07\u202e")


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (["add"], 2, "Missing argument"),
        (["add", "x", "--type", "rumour"], 2, "rumour"),
        (["add", "x", "--value", "{"], 2, "not JSON"),
        (["add", "x" * 16385], 1, "over the limit"),
        (["add", "\udcff"], 1, "not valid UTF-8"),
        (["add", "x", "--expires", "tomorrow"], 1, "expires_at"),
        (["get", "zz"], 1, "not a cell id"),
        (["get", "../status"], 1, "not a cell id"),
        (["get", ""], 1, "not a cell id"),
        (["promote", "0000"], 1, "no cell"),
        (["invite", "no spaces"], 1, "not a node name"),
        (["policy", "trust.tie_limit", "many"], 1, "whole number"),
        (["import", "/no/such/file"], 2, "does not exist"),
        (["serve", *LOOPBACK, "--set", "gossip.max_link=5"], 2, "did you mean gossip.max_links"),
        (["serve", *LOOPBACK, "--set", "nonsense"], 2, "KEY=VALUE"),
    ],
    ids=lambda value: ascii(value)[:40],
)
def test_an_error_goes_to_standard_error_with_its_cause(node, arguments, status, cause):
    done = node.run(*arguments, "--json")
    assert (done.returncode, done.stdout) == (status, "")
    assert cause in done.stderr


def test_a_setting_that_stops_a_start_is_not_saved(processes):
    a = processes.found("a", *NO_MODELS)
    a.kill()
    refused = a.run("serve", "--set", "embedding.enabled=true", "--set", "embedding.model=/no/such/folder")
    assert refused.returncode == 1
    assert "/no/such/folder" in refused.stderr
    assert a.start().json("status")["embedder"] is None
