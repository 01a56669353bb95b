import json
import os
import shutil
import socket
from types import SimpleNamespace

import pytest
import trio

from sayso import Client
from sayso.node.core import health
from sayso.node.core.warning_codes import Code
from sayso.node.runtime.directory import Directory
from sayso.node.runtime.settings import NodeSettings, Settings, record_in_force
from sayso.node.tools.maintenance import doctor
from tests.maintenance.stores import contents
from tests.support.clock import Clock
from tests.support.cluster import linked, running_cluster, until
from tests.support.processes import NO_MODELS, SAYSO, eventually, sayso, settle
from tests.support.standins import NegationClassifier, WordEmbedder

WITH_API = {"api.enabled": True}
QUIETLY = {"capture_stdout": True, "capture_stderr": True, "check": False}


@pytest.fixture
def closed_port():
    """Ours, so that nothing else can be listening there."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


@pytest.fixture
def alone(tmp_path):
    """A stopped node that needs no model, and has no peer to dial."""

    async def found():
        async with running_cluster(tmp_path) as cluster:
            await cluster.start("ana")

    trio.run(found)
    (tmp_path / "ana" / "sayso.toml").write_text("embedding.enabled = false\ncontradiction.enabled = false\n")
    (tmp_path / "ana" / "sayso.toml").chmod(0o600)
    return tmp_path / "ana"


def said(directory, subject, state="problem"):
    findings = doctor.examine(Directory(directory))
    return " | ".join(
        f"{each.detail}: {each.remedy}" for each in findings if (each.subject, each.state) == (subject, state)
    )


def test_a_stopped_node_in_good_order_has_no_problem_and_is_left_as_it_was(alone, command):
    before = contents(alone)
    done = command(alone, "doctor", "--json")
    assert (done.returncode, done.json["ok"]) == (0, True), done.stdout
    assert "it is not running" in command(alone, "doctor").stdout
    assert contents(alone) == before


@pytest.mark.parametrize(
    ("harm", "subject", "words"),
    [
        (lambda path: (path / "node.json").write_text('{"format": 3}'), "directory", "upgrade sayso"),
        (lambda path: (path / "node.json").write_text("{"), "directory", "node.json is damaged"),
        (lambda path: (path / "node.crt").unlink(), "directory", "node.crt is missing or damaged"),
        (shutil.rmtree, "directory", "there is no node in"),
        (lambda path: (path / "data.mdb").write_bytes(b"x" * 20_000), "database", "restore a backup"),
        (lambda path: (path / "data.mdb").unlink(), "database", "would start empty"),
        (lambda path: (path / "sayso.toml").write_text("log.format = 'xml'"), "settings", "log.format cannot be"),
        (lambda path: (path.chmod(0o755), (path / "admin.key").chmod(0o644)), "files", "chmod 600"),
        (lambda path: path.chmod(0o777), "files", "chmod 700"),
    ],
)
def test_what_is_wrong_with_a_directory_is_explained(alone, command, harm, subject, words):
    harm(alone)
    assert words in said(alone, subject)
    assert ("not checked" in said(alone, "peers", "warning")) == (subject == "database")
    assert (command(alone, "doctor").returncode, alone.exists()) == (1, harm is not shutil.rmtree)


def test_a_disk_that_is_nearly_full(alone, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=10**6))
    assert "1 MB is free" in said(alone, "disk")


def test_a_missing_model_is_explained_and_not_fetched(alone, tmp_path):
    (alone / "sayso.toml").write_text(f"contradiction.model = '{tmp_path / 'gone'}'")
    with socket.create_server(("127.0.0.1", 0)) as hub:
        hub.setblocking(False)
        cache = {"HF_HOME": str(tmp_path / "cache"), "HF_HUB_CACHE": str(tmp_path / "cache" / "hub")}
        endpoint = {"HF_ENDPOINT": f"http://127.0.0.1:{hub.getsockname()[1]}"}
        done = sayso("doctor", "--dir", alone, env=os.environ | cache | endpoint)
        with pytest.raises(BlockingIOError):
            hub.accept()
    assert done.returncode == 1
    assert "the model all-MiniLM-L6-v2 is missing" in done.stdout
    assert "neither built in nor a folder" in done.stdout
    assert not (tmp_path / "cache").exists()


def test_a_port_that_another_program_has(alone, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        monkeypatch.setenv("SAYSO_NODE_LISTEN", f"127.0.0.1:{taken.getsockname()[1]}")
        assert "cannot listen for peers" in said(alone, "address")


@pytest.mark.parametrize("api", [True, False])
def test_a_running_node_is_judged_by_its_own_settings_and_models(alone, closed_port, monkeypatch, api):
    (alone / "sayso.toml").write_text("embedding.model = 'gone'")
    own = {"node.listen": "127.0.0.1:0", "api.listen": "127.0.0.1:0", "node.advertise": f"127.0.0.1:{closed_port}"}
    models = {"embedder": WordEmbedder(), "classifier": NegationClassifier()}
    with Client.embed(alone, settings=own | {"api.enabled": api}, **models):
        monkeypatch.setenv("SAYSO_NODE_ADVERTISE", "0.0.0.0:1")
        monkeypatch.setenv("SAYSO_LOG_FORMAT", "xml")
        assert f"127.0.0.1:{closed_port} does not lead to this node" in said(alone, "address")
        assert said(alone, "models") + said(alone, "settings") + said(alone, "node") == ""
        assert "unvalidated" in said(alone, "node", "warning") if api else "API off" in said(alone, "node", "ok")
        assert ("not checked" in said(alone, "models", "warning")) == (not api)
        assert said(alone, "settings", "warning") == ""
        (alone / "sayso.toml").write_text("api.certificate = 'mine.crt'")
        assert "api.certificate and api.key go together" in said(alone, "settings", "warning")
        (alone / "sayso.toml").write_text("log.level = 'loud'")
        assert "log.level cannot be" in said(alone, "settings")


def test_a_warning_is_judged_by_its_code_and_not_by_its_words(alone, monkeypatch):
    warnings = [(Code.CAVEAT, "mild"), (Code.CLOCK_SKEW, "said elsewhere"), (Code.NO_PEERS, "lonely")]
    monkeypatch.setattr(health.Health, "_warnings", lambda *_: [*warnings, (Code.MODEL_FAILING, "unvalidated input")])
    with Client.embed(alone, settings={"node.listen": "127.0.0.1:0", "api.listen": "127.0.0.1:0"}):
        assert (said(alone, "node", "warning"), said(alone, "node")) == ("mild: None", "unvalidated input: None")
        assert said(alone, "peers").startswith("lonely")


def test_peers_and_the_advertised_address_whether_or_not_the_node_runs(processes, closed_port):
    a = processes.found("a", *NO_MODELS)
    b = processes.join(a, "b", *NO_MODELS)
    settle(a, b)
    assert "it reaches a" in said(b.path, "peers", "ok")
    assert "within" in said(b.path, "clock", "ok")
    own, other = (node.call("status")["listen"] for node in (b, a))
    for advertised, state, words in [
        (own, "ok", "leads to this node"),
        (other, "problem", "another node, a, answers there"),
        (f"127.0.0.1:{closed_port}", "problem", "connection refused"),
        ("0.0.0.0:7470", "problem", "nobody can dial a wildcard"),
    ]:
        record_in_force(Directory(b.path).in_force, Settings(NodeSettings(advertise=advertised)))
        assert words in said(b.path, "address", state)
    assert "lost the link" not in a.log.read_text() + b.log.read_text()

    b.kill()
    assert "it reaches a" in said(b.path, "peers", "ok")
    with socket.socket() as gone:
        gone.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        gone.bind(("127.0.0.1", int(own.rpartition(":")[2])))
        eventually(lambda: "nothing listens on that port" in said(a.path, "peers"))
        a.kill()
        assert f"cannot reach b: {own}: connection refused" in said(a.path, "peers")


async def test_the_odd_clock_out_is_named_from_either_side(tmp_path, monkeypatch):
    async def problem(name, state="problem"):
        done = await trio.run_process([*SAYSO, "doctor", "--json", "--dir", tmp_path / name], **QUIETLY)
        found = [each for each in json.loads(done.stdout)["findings"] if each["subject"] == "clock"]
        return " | ".join(f"{each['detail']}: {each['remedy']}" for each in found if each["state"] == state)

    for model in ("EMBEDDING", "CONTRADICTION"):
        monkeypatch.setenv(f"SAYSO_{model}_ENABLED", "false")
    async with running_cluster(tmp_path) as cluster:
        nodes = await cluster.start_all("ana", "ben", settings=WITH_API)
        nodes.append(await cluster.start("cy", WITH_API, clock=Clock(hours=3)))

        async def meshed():
            return all([len(await linked(node)) == 2 for node in nodes])

        await until(meshed)
        await nodes[2].add("Written in the future")
        await cluster.settle()
        assert "the clock of cy is 3 hours ahead of this one: set that clock" in await problem("ana")
        assert "this machine's clock is 3 hours ahead of those of ana, ben" in await problem("cy")
        await cluster.stop("ben")
        assert "a diff by cy is dated 3 hours from now" in await problem("ben", "warning")
