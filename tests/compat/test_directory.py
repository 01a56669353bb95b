"""A data directory, a backup, a bundle or an invitation of any release is whole in this one."""

import json
import lzma
from contextlib import closing

import pytest

from sayso import Client, Forbidden, Unauthorized
from sayso.node.runtime.directory import FORMAT, Directory
from sayso.node.tools.maintenance import backup, integrity
from sayso.store.database import Database
from sayso.store.tables import Table
from tests.compat import seen, story
from tests.compat.releases import LOOPBACK, NO_DETECTION, NO_MODELS
from tests.support.processes import Process, sayso


def test_it_shows_all_that_it_showed(release, directory):
    with Client.embed(directory, settings=NO_DETECTION) as node:
        assert seen.differences(release.load("seen")["at_home"], seen.at_home(node)) == []


def test_its_backup_restores_to_a_sound_directory_that_shows_the_same(release, tmp_path):
    restored = Directory(tmp_path / "restored")
    with lzma.open(release.backup) as file:
        backup.restore(restored, file, "the backup")
    assert integrity.verify(restored, lambda *_: None).flaws == []
    with Client.embed(restored.path, settings=NO_DETECTION) as node:
        assert seen.differences(release.load("seen")["at_home"], seen.at_home(node)) == []


@pytest.mark.parametrize("table", [Table.BEACONS, Table.INBOX, Table.TOKENS])
def test_the_comparison_notices_a_table_that_was_lost(release, directory, table):
    with closing(Database(directory / "data.mdb")) as database:
        database.write(lambda txn: txn.clear(table))
    with Client.embed(directory, settings=NO_DETECTION) as node:
        assert seen.differences(release.load("seen")["at_home"], seen.at_home(node))


def test_the_comparison_lets_only_a_new_field_pass():
    old = {"cells": [{"status": "live", "layer": 0}]}
    assert seen.differences(old, {"cells": [{"status": "live", "layer": 0, "new": 1}], "more": 2}) == []
    assert seen.differences(old, {"cells": [{"status": "wrong"}]}) == [
        "/cells/0/layer is gone",
        "/cells/0/status was 'live', and is 'wrong'",
    ]
    assert seen.differences(old, {"cells": old["cells"] * 2})


def test_its_backlog_is_worked_through_with_the_models_that_its_settings_name(release, directory):
    frozen = release.load("seen")
    with Client.embed(directory) as node:
        node.wait()
        before = {dispute["id"] for dispute in frozen["at_home"]["conflicts"]}
        found = [[each.prior.id, each.new.id] for each in node.conflicts() if each.id not in before]
        assert found == [frozen["unchecked"]]
        assert {cell.check for cell in node.cells(namespace="late")} == {"done"}


def test_its_tokens_allow_what_they_allowed(release, directory):
    secrets, owners = release.load("throwaway-secrets")["tokens"], (directory / "token").read_text().strip()
    with Client.embed(directory, settings=NO_MODELS):
        clients = {name: Client(directory, token=secret) for name, secret in {**secrets, "owner": owners}.items()}
        assert clients["owner"].add("Still the owner").author == "owner@alpha"
        assert clients["agent"].add("Still ana").author == "ana@alpha"
        assert {cell.namespace for cell in clients["narrow"].cells()} == {"ops"}
        with pytest.raises(Forbidden):
            clients["narrow"].add("Never written", namespace="ops")
        with pytest.raises(Unauthorized):
            clients["revoked"].cells()
        for client in clients.values():
            client.close()


def test_it_is_written_to_as_if_nothing_had_happened(release, directory, tmp_path):
    request = release.load("seen")["request"]
    with Client.embed(directory) as node:
        node.wait()
        again = node.add(**request["arguments"])
        assert (again.id, again.created) == (request["cell"], False)

        old = node.search("cache-01")[0]
        denial = node.add("Sessions never live on cache-01", agent="ivy", wait=True)
        assert [dispute.other.id for dispute in denial.disputes] == [old.id]
        assert node.get(old.id).trust == pytest.approx(old.trust - 0.05)

        holder = node.lookup("db.pool", namespace="team/billing")
        assert node.add("It holds 80", agent="ana", namespace="team/billing", key="db.pool").supersedes == holder.id

        cursor = node.inbox(agent="watcher").cursor
        match = node.add("Canary deploys pause on Fridays", namespace="ops")
        assert [each.cell.id for each in node.inbox(agent="watcher", after=cursor, timeout=60).notices] == [match.id]

        assert node.add("Still lying", agent="liar").status == "distrusted"
        node.forget(old.id, agent="ben")
        assert old.id not in [hit.id for hit in node.search("cache-01")]
        node.compact()

        with Client.embed(tmp_path / "new", join=node.invite("new"), settings=LOOPBACK | NO_MODELS) as newcomer:
            story.settle(node, newcomer)
            assert seen.everywhere(newcomer) == seen.everywhere(node)


def test_sayso_serve_needs_no_flags_for_it_whatever_the_date(release, directory):
    process = Process(directory)
    try:
        cells = process.start().call("cells", withdrawn=True)
    finally:
        process.kill()
    frozen = release.load("seen")["at_home"]["cells"]
    assert {cell["id"]: cell["text"] for cell in cells} == {
        each: cell["text"] for each, cell in frozen.items() if cell["text"]
    }


def test_as_a_newer_format_it_is_refused_by_name_and_left_alone(directory):
    manifest = directory / "node.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format": FORMAT + 1}))
    before = {file: file.read_bytes() for file in directory.iterdir()}
    done = sayso("serve", "--dir", directory)
    assert done.returncode == 1
    assert f"has format {FORMAT + 1}" in done.stderr
    assert "upgrade sayso" in done.stderr
    assert {file: file.read_bytes() for file in directory.iterdir()} == before


def test_its_invitation_and_its_bundle_make_a_node_with_the_same_memory(release, tmp_path):
    invitation = release.load("throwaway-secrets")["invitations"]["gamma"]
    with Client.embed(tmp_path / "gamma", join=invitation, settings=LOOPBACK | NO_MODELS) as node:
        done = sayso("import", release.bundle, "--dir", tmp_path / "gamma")
        assert done.returncode == 0, done.stderr
        assert node.status().node == "gamma"
        assert seen.differences(release.load("seen")["everywhere"], seen.everywhere(node)) == []
