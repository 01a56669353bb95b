"""The data directory, invitations and settings."""

import json
import socket
import stat
import subprocess
import sys

import pytest
import trio
import trio.testing

import sayso
from sayso import Invalid, Node, Refused, Unavailable
from sayso.node.runtime import settings
from tests.support.cluster import LOOPBACK, NO_MODELS


def opening(path, extra=None, **options):
    return Node.open(path, settings=LOOPBACK | NO_MODELS | (extra or {}), **options)


async def start_and_stop(path, extra=None, **options):
    async with opening(path, extra, **options) as node:
        return await node.status()


async def test_a_restart_needs_nothing_and_keeps_the_ports_and_secrets_are_private(tmp_path):
    first = await start_and_stop(tmp_path / "a", name="alpha")
    assert await start_and_stop(tmp_path / "a") == first
    for path in (tmp_path / "a", *(tmp_path / "a").iterdir()):
        assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0, path


async def test_a_second_node_on_a_directory_is_told_why_not(tmp_path):
    async with opening(tmp_path) as first:
        with pytest.raises(Unavailable, match="another node is already running"):
            await start_and_stop(tmp_path)
        assert (tmp_path / "api.address").read_text().strip() == (await first.status()).api


async def test_a_newer_format_is_refused_untouched(tmp_path):
    await start_and_stop(tmp_path)
    (tmp_path / "node.json").write_text(json.dumps({"format": 3}))
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(Unavailable, match=r"format 3.*upgrade sayso"):
        await start_and_stop(tmp_path)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize("name", ["node.json", "node.key", "node.crt", "admin.key", "data.mdb"])
async def test_a_damaged_file_is_named(tmp_path, name):
    await start_and_stop(tmp_path)
    (tmp_path / name).write_bytes(b"rubbish" * 5000)
    with pytest.raises(Unavailable, match=name):
        await start_and_stop(tmp_path)


async def test_a_port_in_use_is_named_and_nothing_is_founded(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        with pytest.raises(Unavailable, match=f"the API on {address}: Address already in use"):
            await start_and_stop(tmp_path, {"api.listen": address})
    assert not (tmp_path / "node.json").exists()


async def test_an_invitation_is_for_one_name_and_one_directory(tmp_path):
    async with opening(tmp_path / "a", name="a") as founder:
        token = await founder.invite("b")
        with pytest.raises(Refused, match="already invited"):
            await founder.invite("b")
        assert await founder.invite("b", again=True) != token
    for path, options, cause in [
        ("b", {"join": token[:-5]}, "cut short"),
        ("b", {"join": "hello"}, "not an invitation"),
        ("b", {"join": ""}, "not an invitation"),
        ("b", {"join": token, "name": "c"}, "for a node named 'b'"),
        ("a", {"join": token}, "already belongs to the node 'a'"),
        ("a", {"name": "z"}, "is named 'a'"),
    ]:
        with pytest.raises(Invalid, match=cause):
            await start_and_stop(tmp_path / path, **options)
    for _ in range(2):
        assert (await start_and_stop(tmp_path / "b", join=f"{token[:70]}\r\n{token[70:]}\n")).node == "b"


async def test_an_exception_leaves_the_block_as_itself_and_the_node_is_stopped(tmp_path):
    with pytest.raises(Invalid, match="empty"):
        async with opening(tmp_path) as node:
            await node.add("")
    with pytest.raises(Unavailable, match="has stopped"):
        await node.add("too late")
    assert (await start_and_stop(tmp_path)).cells == 0


def test_each_layer_of_settings_overrides_the_last_and_saving_keeps_comments(tmp_path, monkeypatch):
    file = tmp_path / "sayso.toml"
    file.write_text("\ufeff# Ours.\r\n[gossip]\r\nmax_links = 5\r\nmax_queued = 50\r\nheartbeat_s = 1\r\n")
    monkeypatch.setenv("SAYSO_GOSSIP_MAX_LINKS", "6")
    monkeypatch.setenv("SAYSO_GOSSIP_MAX_QUEUED", "60")
    gossip = settings.load(file, {"gossip.max_queued": "70"}).gossip
    assert (gossip.heartbeat_s, gossip.max_links, gossip.max_queued) == (1, 6, 70)
    assert settings.save(file, {"contradiction.enabled": "false", "gossip.heartbeat_s": "3"})
    assert "# Ours." in file.read_text()
    saved = settings.load(file, {})
    assert (saved.contradiction.enabled, saved.gossip.heartbeat_s) == (False, 3)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[gossip]\nmax_link = 5", r"sayso.toml: .*did you mean gossip.max_links"),
        ("[gossip]\nmax_links = 'many'", "gossip.max_links cannot be 'many'"),
        ("[contradiction]\nthreshold = 7", "contradiction.threshold cannot be 7"),
        ("[gossip]\nheartbeat_s = 60", "twice heartbeat_s"),
        ("[trust]\ntie_limit = 5", "cluster policy"),
        ("[node]\nlisten = 'nowhere'", "not an address"),
        ("[embedding]\nenabled = false", "contradiction.enabled=false too"),
        ("[gossip", "not valid TOML"),
    ],
)
def test_a_bad_setting_is_named(tmp_path, text, cause):
    (tmp_path / "sayso.toml").write_text(text)
    with pytest.raises(Invalid, match=cause):
        settings.load(tmp_path / "sayso.toml", {})


@pytest.mark.parametrize(
    "module", ["sayso", "sayso.node.commands.main, sayso.node.commands.memory, sayso.node.commands.cluster"]
)
def test_importing_is_light(module):
    code = f"import sys, {module}; print(*{{'trio', 'numpy', 'onnxruntime', 'lmdb'}} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "\n"


def test_every_public_name_is_there():
    assert [name for name in sayso.__all__ if getattr(sayso, name).__name__ != name] == []


async def test_founding_never_overwrites_an_admin_key_that_was_put_there(tmp_path):
    await start_and_stop(tmp_path / "old")
    (tmp_path / "new").mkdir()
    key = (tmp_path / "old" / "admin.key").rename(tmp_path / "new" / "admin.key").read_bytes()
    with pytest.raises(Refused, match="would overwrite it"):
        await start_and_stop(tmp_path / "new")
    assert (tmp_path / "new" / "admin.key").read_bytes() == key


async def test_a_wait_from_another_task_ends_when_the_node_stops(tmp_path):
    async def poll(node):
        with pytest.raises(Unavailable, match="has stopped"):
            await node.inbox(timeout=60)

    with trio.fail_after(50):
        async with trio.open_nursery() as outside, Node.open(tmp_path, settings=LOOPBACK | NO_MODELS) as node:
            outside.start_soon(poll, node)
            await trio.testing.wait_all_tasks_blocked()
