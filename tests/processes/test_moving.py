"""Bundles, joining a cluster late, and stopping a node."""

import io
import json
import os
import subprocess
from datetime import UTC, datetime

import pytest

from sayso import Client, Invalid, Refused
from sayso.node.commands import bundles
from sayso.node.doors.client.remote import Remote
from sayso.node.runtime.directory import Directory
from tests.support.processes import LOOPBACK, NO_MODELS, SAYSO, STANDINS, sayso, settle


def test_a_bundle_carries_everything_with_no_network(processes, tmp_path):
    a = processes.found("a", *STANDINS)
    token = a.run("invite", "b").stdout.strip()
    a.call("add_many", drafts=[{"text": f"Note{number}"} for number in range(600)])
    a.call("add", text="Builds are green", agent="ana")
    a.call(
        "resolve",
        dispute_id=a.call("add", text="Builds are not green", wait=True)["disputes"][0]["id"],
        verdict="conflict",
    )
    a.call("forget", cell_id=a.call("add", text="zq7-xylophone")["id"])
    cells = a.call("wait")["cells"]
    assert a.run("export", tmp_path / "all.bundle", "--format", "bundle").returncode == 0
    a.kill()
    whole = (tmp_path / "all.bundle").read_bytes()
    assert b"xylophone" not in whole

    b = processes._start("b", "--join", token, *NO_MODELS)
    for damaged in (whole[:-20], whole[:20], whole.replace(b"Note599", b"Note59x"), whole + b"x"):
        with pytest.raises(Invalid, match="bundle"):
            bundles.import_bundle(Remote(Directory(b.path)), io.BytesIO(damaged), dry_run=False)
    assert b.call("status")["cells"] == 0
    assert b.json("import", tmp_path / "all.bundle")["imported"] > 600
    assert (b.json("import", tmp_path / "all.bundle")["imported"], b.call("status")["cells"]) == (0, cells)
    assert b.run("export", tmp_path / "back.bundle").returncode == 0
    b.kill()
    assert a.start().json("import", tmp_path / "back.bundle")["imported"] == 1  # The join.
    assert [peer["name"] for peer in a.call("wait")["peers"]] == ["b"]
    assert a.run("export", tmp_path / "again.bundle").returncode == 0
    state = a.call("status")["state_hash"]
    a.kill()
    b.start().json("import", tmp_path / "again.bundle")
    assert b.call("status")["state_hash"] == state
    c = processes.found("c", *NO_MODELS)
    assert "another cluster" in c.run("import", tmp_path / "all.bundle").stderr


def test_someone_who_started_alone_joins_and_brings_their_cells(processes):
    team, alone = processes.found("team", *NO_MODELS), processes.found("alone", *NO_MODELS)
    with Client(alone.path) as client:
        kept = client.add(
            "Mine", agent="ana", namespace="n", key="k", value=[1], tags=["t"], type="risk", consent=False
        )
        client.link(client.add("Built on it").id, "builds-on", kept.id)
        client.retract(client.add("A mistake").id)
        secret = client.create_token("ana").secret
    invitation = team.run("invite", "laptop").stdout.strip()
    assert alone.json("stop") == {"stopped": True}
    assert (alone.popen.wait(60), alone.json("stop")) == (0, {"stopped": False})
    assert "--bring-cells" in alone.run("serve", "--join", invitation).stderr
    for _ in range(2):
        alone.kill()
        alone.start("--join", invitation, "--bring-cells")
    settle(team, alone)
    with Client(team.path) as client, Client(alone.path, token=secret) as ana:
        built, moved = client.cells(withdrawn=True)
        same = ("text", "namespace", "key", "value", "tags", "type", "consent")
        assert [getattr(moved, name) for name in same] == [getattr(kept, name) for name in same]
        assert (moved.author, [link.target.id for link in client.links(built.id)]) == ("ana@laptop", [moved.id])
        assert ana.status().admin is False
    alone.kill()
    unfinished = (alone.path / "before-joining").rename(alone.path / "before-joining.copying")
    os.truncate(unfinished / "data.mdb", 20_000)
    assert "before-joining.copying/data.mdb is cut short" in alone.run("serve", *LOOPBACK, *NO_MODELS).stderr


def test_joining_revives_nothing_and_overwrites_nothing_newer(processes, tmp_path):
    team, alone = processes.found("team", *NO_MODELS), processes.found("alone", *NO_MODELS)
    (notes := tmp_path / "notes.txt").write_text("The password is hunter2.\nDeploys are weekly.\n")
    with Client(alone.path) as client:
        client.add_beacon("deploys", agent="ana")
        alone.json("import", notes)
        client.forget(client.search("password")[0].id)
        client.add("Old region", key="region")
        client.add("Deleted by another", key="gone", agent="ana")
        client.add("Gone", key="gone", agent="ben", expires_at=datetime(2000, 1, 1, tzinfo=UTC))
        cursor = client.inbox(agent="ana", timeout=60).cursor
        assert "Deleted by another" not in alone.run("export").stdout
        client.invite("friend")
    team.call("add", text="New region", key="region")
    joining = ("--join", team.run("invite", "laptop").stdout.strip(), "--bring-cells")
    alone.kill()
    assert "sayso remove" in alone.run("serve", *joining).stderr
    alone.start().call("remove", name="friend")
    alone.kill()
    with Client(alone.start(*joining).path) as client:
        assert (client.lookup("region").text, alone.json("import", notes)["imported"]) == ("New region", 0)
        assert sorted(cell.text for cell in client.cells()) == ["Deploys are weekly.", "New region", "Old region"]
        assert [hit.text for hit in client.search("region")] == ["New region"]
        assert client.inbox(agent="ana").notices[0].cursor <= cursor
        client.add("Deploys are paused")
        assert client.inbox(agent="ana", after=cursor, timeout=60).notices


def test_an_import_reaches_a_node_by_url_is_checked_against_the_token_and_copies_no_held_cell(processes, tmp_path):
    a = processes.found("a", *NO_MODELS)
    b = processes.join(a, "b", *NO_MODELS)
    (notes := tmp_path / "notes.jsonl").write_text('{"text": "Fine"}\n{"text": "Not", "namespace": "hr"}\n')
    token = a.call("create_token", agent="ana", namespaces=["pub"])["secret"]
    remote = {"env": os.environ | {"SAYSO_URL": f"http://{a.call('status')['api']}", "SAYSO_TOKEN": token}}
    assert ("line 2" in sayso("import", notes, **remote).stderr, a.call("cells")) == (True, [])
    assert sayso("import", "-", input=b"Just this.\n", **remote).returncode == 0
    assert sayso("export", tmp_path / "all.csv", **remote).returncode == 0
    settle(a, b)
    assert (b.json("import", tmp_path / "all.csv")["already_held"], b.call("cells")[0]["backers"]) == (1, [])


def test_stop_leaves_a_node_that_is_part_of_another_program(tmp_path):
    from sayso.node.runtime import service
    from tests.support import cluster

    with (
        Client.embed(tmp_path, settings=cluster.LOOPBACK | cluster.NO_MODELS),
        pytest.raises(Refused, match="end the program"),
    ):
        service.stop(Directory(tmp_path))


def test_watch_prints_each_notice_and_outlives_a_restart(processes):
    node = processes.found("a", *NO_MODELS)
    node.json("beacon", "add", "deploys", "--as", "ana")
    node.call("add", text="Deploys are paused")
    command = [*SAYSO, "watch", "--as", "ana", "--json", "--dir", node.path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as watching:
        try:
            assert json.loads(watching.stdout.readline())["cell"]["text"] == "Deploys are paused"
            node.kill()
            node.start(*LOOPBACK).call("add", text="Deploys resumed")
            assert "Deploys resumed" in next(line for line in watching.stdout if b"paused" not in line).decode()
        finally:
            watching.kill()
    assert '"Deploys resumed"' in node.run("brief", "--as", "ana").stdout
    assert node.json("inbox", "--as", "ana", "--ack", "999")["notices"] == []


def test_compact_goes_to_the_node_that_the_environment_names(processes, tmp_path):
    a = processes.found("a", *NO_MODELS)
    remote = {
        "SAYSO_URL": f"http://{a.call('status')['api']}",
        "SAYSO_TOKEN": (a.path / "token").read_text().strip(),
    }
    assert sayso("compact", env=os.environ | remote | {"SAYSO_DIR": str(tmp_path / "none")}).returncode == 0
