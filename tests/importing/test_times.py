"""When a note was said orders it, into a node and out again."""

import json
from datetime import UTC, datetime

import pytest

from sayso import Draft, Invalid
from tests.clients import changing
from tests.support.at_hand import at_hand

ACME, GLOBEX, WHERE = "Kim works at Acme.", "Kim works at Globex.", "Kim works where?"


@pytest.fixture
def here(tmp_path):
    with at_hand(tmp_path / "here", changing.SETTINGS) as node:
        yield node


def take(node, file, rows=None):
    """The counts that are not 0."""
    if rows:
        file.write_text("\n".join(map(json.dumps, rows)))
    counts = node.json("import", file)
    node.client.wait()
    return {name: count for name, count in counts.items() if count and isinstance(count, int)}


def texts(cells):
    return [cell.text for cell in cells]


@pytest.mark.parametrize("more", [{}, {"key": "employer"}])
@pytest.mark.parametrize("column", ["created_at", "said_at"])
def test_the_time_in_the_file_orders_its_notes_and_a_second_import_changes_nothing(here, tmp_path, column, more):
    rows = [{"text": GLOBEX, column: "2026-01-05", **more}, {"text": ACME, column: "2022-03-01", **more}]
    assert take(here, tmp_path / "notes.jsonl", rows) == {"imported": 2}
    answer = here.client.ask(WHERE)
    assert (texts(answer.cells), texts(answer.earlier)) == ([GLOBEX], [ACME])
    assert texts(here.client.ask(WHERE, as_of=datetime(2023, 1, 1, tzinfo=UTC)).cells) == [ACME]
    state = here.client.status().state_hash
    assert take(here, tmp_path / "notes.jsonl") == take(here, tmp_path / "copy.jsonl", rows) == {"already_held": 2}
    assert here.client.status().state_hash == state


def test_a_future_created_at_is_only_metadata(here, tmp_path):
    assert take(here, tmp_path / "notes.jsonl", [{"text": ACME, "created_at": "2999-01-01"}]) == {"imported": 1}
    (cell,) = here.client.cells()
    assert (cell.said_at, cell.metadata) == (None, {"created_at": "2999-01-01T00:00:00Z"})


def test_a_future_said_at_is_refused_before_anything_is_written(read):
    with pytest.raises(Invalid, match="line 3: Said At: it is in the future"):
        read(f"text,Said At\n{ACME},2022-03-01\n{GLOBEX},2999-01-01\n", "notes.csv")


@pytest.mark.parametrize("command", [["export"], ["export", "--format", "csv"], ["list", "--json"]], ids=" ".join)
def test_another_node_gets_every_cell_in_its_place_in_time(here, tmp_path, command):
    timeline = [ACME, "Kim now works at Initech.", GLOBEX]
    here.client.add_many([Draft(text, "ana") for text in timeline[1:]])
    here.client.add(ACME, agent="ben", said_at=datetime(2022, 3, 1, tzinfo=UTC))
    here.client.wait()
    (file := tmp_path / "memory").write_text(here.run(*command).stdout, "utf-8")
    assert take(here, file) == {"already_held": 3}
    with at_hand(tmp_path / "there", changing.SETTINGS) as there:
        assert [take(there, file), take(there, file)] == [{"imported": 3}, {"already_held": 3}]
        for node in (here, there):
            hits = node.client.search("Kim works")
            assert {hit.text: hit.outdated for hit in hits} == {text: text != GLOBEX for text in timeline}
            assert texts(node.client.history(hits[0].id).versions) == timeline
            assert texts(node.client.ask(WHERE).cells) == [GLOBEX]


def test_a_clash_within_one_markdown_file_is_a_conflict_and_an_update_is_not(here, tmp_path):
    (file := tmp_path / "AGENTS.md").write_text(f"- {ACME}\n- {GLOBEX}\n- Tea is at four.\n- Tea is now at five.\n")
    take(here, file)
    answer = here.client.ask(WHERE)
    assert (answer.outcome, sorted(texts(answer.cells)), answer.earlier) == ("conflict", [ACME, GLOBEX], [])
    assert texts(here.client.ask("When is tea?").cells) == ["Tea is now at five."]
