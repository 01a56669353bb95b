"""What export writes, import reads as the same notes."""

import csv
import io
from datetime import UTC, datetime

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sayso.node.memory.views import Draft
from sayso.node.tools import exporting
from sayso.node.tools.importing import spreadsheet

AWKWARD = [*"=+-@'\";,\t\r\n \0\ufeff", "007", "1e5", "true", "null", "n/a", "é", "text", "sep=;"]
TEXT = st.text(max_size=8) | st.lists(st.sampled_from(AWKWARD), max_size=5).map("".join)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | TEXT,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(TEXT, inner, max_size=2),
    max_leaves=3,
)
DRAFTS = st.builds(
    Draft,
    text=TEXT.filter(str.strip),
    agent=st.sampled_from(["ana", "=cmd", "007", "José M", "-", "'"]),
    namespace=st.sampled_from(["default", "a/b", "2026", " x ", "+1"]),
    type=st.sampled_from(["fact", "risk"]),
    salience=st.integers(0, 1000).map(lambda thousandths: thousandths / 1000),
    key=st.none() | TEXT,
    value=JSON,
    tags=st.lists(TEXT, max_size=2),
    metadata=st.dictionaries(TEXT, JSON, max_size=2),
    source=st.none() | TEXT,
    expires_at=st.none() | st.datetimes(timezones=st.just(UTC)),
    consent=st.booleans(),
    said_at=st.datetimes(datetime(1970, 1, 1), datetime(2025, 1, 1), timezones=st.just(UTC)),  # noqa: DTZ001
)


def row(draft, status="live"):
    fields = msgspec.to_builtins(msgspec.structs.asdict(draft)) | {
        "author": f"{draft.agent}@laptop",
        "status": status,
        "id": "1" * 64,
    }
    return {name: fields.get(name, "2026-01-01T00:00:00Z") for name in exporting.COLUMNS}


@pytest.mark.parametrize("kind", exporting.WRITERS)
@settings(max_examples=60)
@given(drafts=st.lists(DRAFTS, max_size=3))
def test_the_same_notes_come_back_and_withdrawn_ones_do_not(read, kind, drafts):
    rows = [row(Draft("Gone.", tags=[]), "retracted"), *map(row, drafts), row(Draft("", tags=[]), "forgotten")]
    again = read("".join(exporting.WRITERS[kind](rows)))
    again = [msgspec.structs.replace(each, tags=list(each.tags), metadata=each.metadata or {}) for each in again]
    assert list(map(row, again)) == rows[1:-1]


@given(TEXT, st.sampled_from(",;\t"))
def test_no_cell_is_a_formula_whichever_separator_the_spreadsheet_expects(text, separator):
    written = "".join(exporting.as_csv([row(Draft(text, key=text, tags=[text]))]))
    for cells in csv.reader(io.StringIO(written, newline=""), delimiter=separator):
        assert not any(cell.lstrip().startswith(tuple("=+-@")) for cell in cells)


@pytest.mark.parametrize("text", ["1" * 64, "12e345", "007", "1/2", "Mar 3", "TRUE"])
def test_a_spreadsheet_is_not_left_to_retype_a_cell(text):
    assert spreadsheet.escape(text) == f"'{text}"


def test_spaces_typed_into_an_export_are_dropped(read):
    written = "".join(exporting.as_csv([row(Draft("Kept ", namespace="ops"))]))
    (draft,) = read(written.replace(",ops,", ", ops ,"))
    assert (draft.text, draft.namespace) == ("Kept ", "ops")


def test_someone_elses_csv_keeps_its_apostrophes(read):
    assert read("text\n'=1 is quoted'")[0].text == "'=1 is quoted'"


def test_a_failed_export_leaves_the_old_file(tmp_path):
    def fail():
        with exporting.replacing(tmp_path / "out.csv") as file:
            file.write(b"half")
            raise KeyboardInterrupt

    (tmp_path / "out.csv").write_text("old")
    with pytest.raises(KeyboardInterrupt):
        fail()
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
