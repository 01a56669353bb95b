"""`sayso import` and `sayso export`, against a node in its own process."""

import json

from tests.support.processes import sayso


def lines(*rows):
    return "\n".join(map(json.dumps, rows)).encode()


def texts(node, namespace):
    return [cell["text"] for cell in node.call("cells", namespace=namespace)][::-1]


def test_import_and_export_keep_file_order_and_a_second_run_adds_nothing(node):
    rows = [{"text": f"line {n}", "author": f"agent{n % 2}", "id": n} for n in range(600)]
    data = "\r\n".join(map(json.dumps, rows)).encode("utf-16")
    for imported in (600, 0):
        result = json.loads(node.run("import", "-", "--ns", "order", "--json", input=data).stdout)
        assert (
            result.items() >= {"imported": imported, "already_held": 600 - imported, "ignored_fields": ["id"]}.items()
        )
    exported = map(json.loads, node.run("export", "--ns", "order").stdout.splitlines())
    assert [(row["text"], row["author"]) for row in exported] == [(row["text"], f"{row['author']}@a") for row in rows]


def test_one_bad_line_in_the_last_file_and_nothing_is_imported(node, tmp_path):
    (tmp_path / "good.txt").write_text("Fine.")
    (tmp_path / "bad.jsonl").write_bytes(lines(*({"text": f"n{n}"} for n in range(600))) + b"\n\n{oops")
    done = node.run("import", tmp_path / "good.txt", tmp_path / "bad.jsonl", "--ns", "bad")
    assert done.returncode == 1
    assert "bad.jsonl, line 602: not JSON" in done.stderr
    assert texts(node, "bad") == []


def test_importing_again_revives_nothing(node):
    command = ("import", "-", "--ns", "again")
    node.run(*command, input=b"Retracted.\nForgotten.\n")
    forgotten, retracted = node.call("cells", namespace="again")
    node.call("retract", cell_id=retracted["id"])
    node.call("forget", cell_id=forgotten["id"])
    said = node.run(*command, input=b"Retracted.\nForgotten.\n").stdout
    assert all(each in said for each in ("Imported 0 cells.", "1 note withdrawn", "1 note that had been forgotten"))
    node.run(*command, input=b"New.\nRetracted.\nForgotten.\n")
    assert texts(node, "again") == ["New."]


def test_a_key_ends_with_its_last_note(node):
    node.run("import", "-", "--ns", "keyed", input=lines(*({"text": text, "key": "k"} for text in "ABA")))
    assert texts(node, "keyed") == ["A"]


def test_a_dry_run_needs_no_node_and_keeps_text_as_text(tmp_path):
    command, data = ("--dir", tmp_path / "none", "import", "-", "--dry-run"), lines({"text": "a\x1b[2Jb"})
    assert "a\\x1b[2Jb" in sayso(*command, input=data).stdout
    result = json.loads(sayso(*command, "--json", "--as", "ana", input=data).stdout)
    assert [(note["text"], note["author"]) for note in result["notes"]] == [("a\x1b[2Jb", "ana")]
    assert not (tmp_path / "none").exists()


def test_a_csv_export_is_private_and_imports_as_the_same_notes(node, tmp_path):
    draft = {"text": "=1+1, é", "agent": "ana", "namespace": "one", "key": "007", "value": [1], "consent": False}
    node.call("add_many", drafts=[draft | {"tags": ["a,b"], "expires_at": "2099-01-01T00:00:00Z", "salience": 0.9}])
    node.call("retract", cell_id=node.call("add", text="Gone.", namespace="one")["id"])
    file = tmp_path / "out.csv"
    assert node.json("export", file, "--ns", "one", "--all")["exported"] == 2
    assert file.stat().st_mode & 0o777 == 0o600
    file.write_bytes(file.read_bytes().replace(b",one,", b",two,"))
    assert node.json("import", file).items() >= {"imported": 1, "withdrawn": 1, "ignored_fields": []}.items()
    (before,), (after,) = node.json("export", "--ns", "one"), node.json("export", "--ns", "two")
    assert {name for name in before if before[name] != after[name]} == {"namespace", "id", "written_at", "said_at"}
    assert after["said_at"] == before["written_at"]


def test_a_bundle_is_known_by_its_content(node, tmp_path):
    assert node.json("export", tmp_path / "all.bundle")["format"] == "bundle"
    done = node.run("import", "-", "--dry-run", "--json", input=(tmp_path / "all.bundle").read_bytes())
    assert "summary" in json.loads(done.stdout)


def test_a_bundle_that_cannot_be_decoded_is_refused_with_a_cause():
    done = sayso("import", "-", "--dry-run", input=b"sayso bundle\n\xc1")
    assert done.returncode == 1
    assert done.stderr.partition("the bundle is damaged:")[2].strip()
