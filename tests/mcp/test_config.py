"""`sayso mcp-config`: what it prints must work as printed."""

import json
import tomllib
from pathlib import Path

import pytest
from click.testing import CliRunner

from sayso.node.commands.main import sayso
from sayso.node.doors.mcp.editors import EDITORS
from sayso.store.errors import Invalid
from tests.mcp.support import connected, running, url_of


def entry(editor, *flags, **variables):
    done = CliRunner().invoke(sayso, ["mcp-config", editor, *map(str, flags)], env=variables, catch_exceptions=False)
    assert EDITORS[editor].file in done.stderr
    document = (tomllib if editor == "codex" else json).loads(done.stdout)
    return document[{"codex": "mcp_servers", "vscode": "servers"}.get(editor, "mcpServers")]["sayso"]


@pytest.mark.parametrize("editor", EDITORS)
def test_paths_are_absolute_and_the_agent_is_named_for_the_editor(editor, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    printed = entry(editor, "--dir", "my data")
    assert Path(printed["command"]).is_absolute()
    assert printed["args"][-5:] == ["mcp", "--as", editor, "--dir", str(tmp_path / "my data")]


async def test_the_printed_command_works(node, namespace):
    printed = entry("cursor", "--dir", node.path, "--ns", namespace)
    async with running([printed["command"], *printed["args"]]) as model:
        assert (await model.remember(text="As printed."))["namespace"] == namespace


async def test_the_printed_url_works_and_holds_no_token(node, namespace):
    printed = entry("claude-code", "--dir", node.path, "--http", "--as", "Zoë B", "--ns", f"{namespace}/a&b")
    token = node.call("create_token", agent="Zoë B")["secret"]
    assert printed["headers"]["Authorization"] == "Bearer ${SAYSO_TOKEN}"
    async with connected(printed["url"], printed["headers"] | {"Authorization": f"Bearer {token}"}) as model:
        written = node.call("get", cell_id=(await model.remember(text="As printed."))["id"])
    assert (written["author"], written["namespace"]) == ("Zoë B@desk", f"{namespace}/a&b")


def test_a_remote_node_is_named_without_its_token(node):
    remote = {"SAYSO_URL": url_of(node), "SAYSO_TOKEN": "sayso_secret"}
    assert entry("cursor", **remote)["env"] == {"SAYSO_URL": url_of(node), "SAYSO_TOKEN": "${env:SAYSO_TOKEN}"}
    assert "--dir" not in entry("codex", **remote)["args"]
    assert entry("codex", "--http", **remote)["bearer_token_env_var"] == "SAYSO_TOKEN"
    assert entry("gemini", "--http", **remote)["httpUrl"] == f"{url_of(node)}/mcp"
    with pytest.raises(Invalid, match="leave out --http"):
        entry("claude-desktop", "--http", **remote)


def test_a_wait_that_is_not_a_number_is_refused(tmp_path):
    result = CliRunner().invoke(sayso, ["mcp", "--as", "ana", "--wait", "nan", "--dir", str(tmp_path)])
    assert (result.exit_code, "give a number" in result.stderr) == (2, True)
