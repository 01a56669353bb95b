"""The commands, with less memory than their input would take."""

import json

import pytest

from tests.limits.capped import COMMAND_RLIMIT_MIB, MIB, command, refusal

TEXT = 16_384
BEYOND_THE_CAP = (COMMAND_RLIMIT_MIB + 8) * MIB


@pytest.fixture
def file(tmp_path):
    """Writes a start, and then a piece over and over up to a size. The file is gone after the test."""

    def write(name, start, piece, size=BEYOND_THE_CAP):
        block = piece * (MIB // len(piece) + 1)
        with (tmp_path / name).open("wb") as out:
            out.write(start)
            while out.tell() < size:
                out.write(block)
        return tmp_path / name

    yield write
    for each in tmp_path.iterdir():
        each.unlink()


def test_the_cap_is_real(node):
    assert command("status", "--dir", node.path).returncode == 0
    assert command("status", "--dir", node.path, cap_mib=4).returncode != 0


def test_add(node):
    before = node.diffs()
    assert "16,384 bytes" in refusal(command("add", "x" * (TEXT + 1), "--dir", node.path))
    assert node.diffs() == before
    assert json.loads(command("add", "x" * TEXT, "--dir", node.path, "--json").stdout)["text"] == "x" * TEXT


@pytest.mark.parametrize(
    ("last", "name"),
    [
        ('{"text": "%s"}' % ("x" * (TEXT + 1)), "16,384 bytes"),
        ('{"text": "x", "value": "%s"}' % ("x" * 262_143), "262,144 bytes"),
        ('{"text": "x", "value": %s}' % ("[" * 33 + "]" * 33), "32 deep"),
        ('{"text": "x", "value": %s}' % ("[" * 100_000 + "]" * 100_000), "32"),
        (json.dumps({"text": "x"} | {f"f{number}": 0 for number in range(100_000)}), "1,000 fields"),
    ],
    ids=["text", "value", "depth", "far too deep", "fields"],
)
def test_a_file_whose_last_note_is_past_a_limit_writes_nothing(node, last, name):
    before, good = node.diffs(), "".join(f'{{"text": "Note {number}"}}\n' for number in range(600))
    message = refusal(command("import", "-", "--dir", node.path, input=good + last))
    assert ("line 601" in message, name in message, node.diffs()) == (True, True, before), message


@pytest.mark.parametrize(
    ("name", "start", "piece"),
    [
        ("line.jsonl", b'{"text": "', b"x"),
        ("line.txt", b"", b"word "),
        ("line.md", b"# Rules ", b"word "),
        ("line.csv", b"text,author\n", b"x,"),
        ("string.json", b'[{"text": "', b"x"),
        ("value.json", b'[{"text": "x", "value": [', b"[],"),
        ("cell.csv", b'text,author\n"', b"x" * 999 + b"\n"),
        ("row.csv", b"text,author\n", b'"' + b"x" * 999 + b'\n",'),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_is_one_huge_record(node, file, name, start, piece):
    before = node.diffs()
    assert "2,097,152 characters" in refusal(command("import", file(name, start, piece), "--dir", node.path))
    assert node.diffs() == before


@pytest.mark.usefixtures("file")
def test_a_file_larger_than_the_cap_is_imported_and_exported(node, tmp_path):
    count, path = BEYOND_THE_CAP // 250_000 + 1, tmp_path / "large.jsonl"
    with path.open("w") as out:
        for number in range(count):
            print(json.dumps({"text": f"Note {number}", "value": "v" * 250_000}), file=out)
    done = command("import", path, "--ns", "large", "--dir", node.path, "--json")
    assert (done.stderr, json.loads(done.stdout)["imported"]) == ("", count)
    done = command("export", path, "--ns", "large", "--dir", node.path, "--json")
    assert done.returncode == 0, done.stderr[-2000:]
    assert json.loads(done.stdout)["exported"] == count
    assert path.stat().st_size > BEYOND_THE_CAP


def test_a_file_with_more_values_than_a_request_may_hold_is_imported(node):
    notes = "".join(json.dumps({"text": f"Zeros {number}", "value": [0] * 100_000}) + "\n" for number in range(11))
    done = command("import", "-", "--dir", node.path, "--json", input=notes)
    assert (done.stderr, json.loads(done.stdout)["imported"]) == ("", 11)


@pytest.mark.parametrize("piece", [b"- a\n", b"*a* ", b"|a"], ids=["bullets", "emphasis", "columns"])
def test_markdown_that_is_all_marks(file, piece):
    assert "100,000 lines and marks" in refusal(command("import", file("rules.md", b"", piece, size=1), "--dry-run"))
