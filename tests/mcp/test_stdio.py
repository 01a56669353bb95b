"""The proxy, and the node that it starts."""

import json
import os
import signal
import subprocess
import sys

import pytest
import trio

from sayso.node.doors.client.remote import Remote
from sayso.node.runtime import autostart, service
from sayso.node.runtime.directory import Directory
from sayso.store.errors import Unavailable
from tests.mcp.support import SETTINGS, over_stdio, running, url_of
from tests.support.processes import SAYSO, eventually, sayso

HELLO = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}


def pids_naming(directory):
    shown = subprocess.run(["ps", "-A", "-ww", "-o", "pid=,args="], capture_output=True, text=True, check=True).stdout
    return [int(line.split()[0]) for line in shown.splitlines() if str(directory.path) in line]


def pid_of_the_node(directory):
    return json.loads(directory.process.read_bytes())["pid"]


async def test_two_clients_add_fifty_notes_each_at_once(directory):
    async def add_fifty(agent):
        async with over_stdio(directory.path, agent, "--wait", "200") as model, trio.open_nursery() as calls:
            for number in range(50):
                calls.start_soon(lambda text=f"Note {number} by {agent}.": model.remember(text=text))

    async with trio.open_nursery() as nursery:
        nursery.start_soon(add_fifty, "ana")
        nursery.start_soon(add_fifty, "ben")
    cells = Remote(directory).call("cells", limit=1000)
    assert len(cells) == len({cell["text"] for cell in cells}) == 100


async def test_twelve_clients_that_start_together_leave_one_node(directory):
    async def visit(number):
        async with over_stdio(directory.path, f"agent-{number}", "--wait", "200") as model:
            if number % 2:  # The others leave at once, and one of them may be the starter.
                await model.remember(text=f"Visitor {number} was here.")

    async with trio.open_nursery() as nursery:
        for number in range(12):
            nursery.start_soon(visit, number)
    assert pids_naming(directory) == [pid_of_the_node(directory)]
    assert Remote(directory).call("status")["cells"] == 6
    log = (directory.path / autostart.LOG).read_text()
    assert (log.count("starting in"), "error" in log.lower()) == (1, False)
    assert not (directory.path / autostart.PREVIOUS_LOG).exists()
    assert service.stop(directory)
    assert pids_naming(directory) == []


async def test_the_handshake_does_not_wait_for_the_node_and_a_lost_node_is_replaced(directory, tmp_path):
    (hold := tmp_path / "hold").touch()
    held = {"HOLD": str(hold), "SAYSO_EMBEDDING_MODEL": "tests.mcp.held:Downloading"}
    directory.path.mkdir()
    (directory.path / autostart.LOG).write_text("error: the download was cut off\n")

    async def once_it_is_up(tool, **arguments):
        while (result := await ana.client.call_tool(tool, arguments)).is_error:
            assert "still starting" in result.content[0].text
        return json.loads(result.content[0].text)

    async with over_stdio(directory.path, "ana", "--wait", "0.5", variables=held) as ana:
        assert len((await ana.client.list_tools()).tools) == 11
        message = await ana.error("remember", text="Too early.")
        assert "still starting" in message
        assert "before this one failed: the download was cut off" in message
        hold.unlink()
        await once_it_is_up("remember", text="In good time.")

        first = pid_of_the_node(directory)
        os.kill(first, signal.SIGKILL)
        assert [cell["text"] for cell in (await once_it_is_up("recall"))["cells"]] == ["In good time."]
        assert pid_of_the_node(directory) != first


async def test_a_node_that_cannot_start_says_why_and_is_tried_again(directory, tmp_path):
    directory.path.mkdir()
    directory.settings.write_text("[gossip]\nfanuot = 3\n")
    variables = {"HOLD": str(tmp_path / "hold"), "SAYSO_CONTRADICTION_CLASSIFIER": "tests.mcp.held:Pondering"}
    async with over_stdio(directory.path, "ana", "--wait", "200", variables=variables) as ana:
        message = await ana.error("recall")
        assert "failed to start" in message
        assert "no setting named 'gossip.fanuot'" in message
        directory.settings.unlink()
        await ana.remember(text="The lift works.")

        # And a check that is slow does not hold up the write, or lose its dispute.
        (tmp_path / "hold").touch()
        written = await ana.remember(text="The lift never works.")
        assert (written["check"], "still pending" in written["advice"]) == ("pending", True)
        (tmp_path / "hold").unlink()
        Remote(directory).call("wait")
        assert (await ana.inbox())["notices"][0]["kind"] == "dispute"


async def test_a_data_directory_that_is_a_file_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(Unavailable, match=r"cannot use .* as a data directory"):
        await autostart.until_ready(Directory(tmp_path / "file"), 1)


async def test_a_remote_node_is_used_and_none_is_started(node, namespace, directory):
    token = node.call("create_token", agent="far", namespaces=[namespace])
    variables = {"SAYSO_URL": url_of(node), "SAYSO_TOKEN": token["secret"], "SAYSO_DIR": str(directory.path)}
    async with running([*SAYSO, "mcp", "--as", "far"], variables) as far:
        assert (await far.remember(text="From afar."))["namespace"] == namespace
        assert "limited to" in await far.error("remember", text="No.", namespace="elsewhere")
        node.call("revoke_token", token_id=token["id"])
        assert "does not know that token" in await far.error("recall")
    assert not directory.path.exists()


def test_the_proxy_is_light_speaks_only_protocol_and_exits_with_its_input(directory, tmp_path):
    (hold := tmp_path / "hold").touch()
    held = {"HOLD": str(hold), "SAYSO_EMBEDDING_MODEL": "tests.mcp.held:Downloading"}
    command = [sys.executable, "-X", "importtime", "-m", "sayso", "mcp", "--as", "ana", "--dir", directory.path]
    messages = [
        {"id": 1, "method": "initialize", "params": HELLO},
        {"method": "notifications/initialized"},
        {"id": 2, "method": "tools/call", "params": {"name": "recall", "arguments": {}}},
        {"id": 3, "method": "tools/list"},
    ]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with (
        (tmp_path / "imports").open("w") as imports,
        subprocess.Popen(
            [*command, "--wait", "200"], env=os.environ | SETTINGS | held, stderr=imports, **pipes
        ) as proxy,
    ):
        proxy.stdin.write("".join(json.dumps({"jsonrpc": "2.0"} | each) + "\n" for each in messages))
        proxy.stdin.flush()
        assert [json.loads(proxy.stdout.readline())["id"] for _ in range(2)] == [1, 3]
        # This ends only if the call in flight is dropped, and the node has not inherited the pipe.
        rest, _ = proxy.communicate(timeout=30)
    assert proxy.returncode == 0
    assert all(json.loads(line)["jsonrpc"] for line in rest.splitlines())
    imported = {line.rpartition("|")[2].strip() for line in (tmp_path / "imports").read_text().splitlines()}
    assert "mcp" in imported
    assert not imported & {"numpy", "onnxruntime", "lmdb"}
    eventually(directory.is_in_use)


def test_without_the_extra_it_says_how_to_get_it_and_starts_nothing(directory):
    code = "import sys; sys.modules['mcp'] = None; from sayso.node.commands.main import main; main()"
    command = [sys.executable, "-c", code, "mcp", "--as", "ana", "--dir", directory.path]
    done = subprocess.run(command, env=os.environ | SETTINGS, input="", capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stdout, directory.path.exists()) == (1, "", False)
    assert "pip install '.[mcp]'" in done.stderr


@pytest.mark.parametrize("flags", [[], ["--as", "owner"], ["--as", "ana", "--ns", "/"]])
def test_wrong_usage_is_refused_before_anything_starts(directory, flags):
    done = sayso("mcp", "--dir", directory.path, *flags, input=b"", env=os.environ | SETTINGS)
    assert (done.returncode, done.stdout, directory.path.exists()) == (2, "", False)
