"""Headings and titles that would turn a note into its opposite, or a header into a note."""

import json

import pytest

from tests.support.processes import sayso


def notes_of(path, text):
    path.write_text(text)
    return json.loads(sayso("import", path, "--dry-run", "--json").stdout)["notes"]


def test_an_item_keeps_the_sense_of_any_heading_that_disowns_it(tmp_path):
    headings = ["Stop doing", "Deprecated APIs", "Non-goals", "Out of scope", "Not recommended"]
    text = "".join(f"## {heading}\n\n- Use print\n\n" for heading in [*headings, "Never, ever", "Style"])
    assert [note["text"] for note in notes_of(tmp_path / "AGENTS.md", text)] == [
        *(f"{heading}: Use print" for heading in headings),
        "Never use print",
        "Use print",
    ]


@pytest.mark.parametrize("title", ["Notes,March 2026", "Memory,exported 24.03.2026,"])
def test_a_title_that_could_be_a_header_gives_way_to_a_fuller_one(tmp_path, title):
    (note,) = notes_of(tmp_path / "notes.csv", f"{title}\ntext,author,type\nUse tabs,ana,fact\n")
    assert (note["text"], note["author"]) == ("Use tabs", "ana")
