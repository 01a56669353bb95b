"""A file as people save it reads like a clean one, or is refused with its line and the cause."""

import json
import tracemalloc

import pytest
from click.testing import CliRunner
from msgspec.structs import replace

from sayso.node.commands.main import sayso as commands
from sayso.node.tools.importing import dates, json_files, source
from sayso.node.tools.importing.drafting import Choices
from sayso.node.tools.importing.notes import NoteFile
from sayso.store.errors import Invalid

CLEAN = 'text,author,salience,created_at\n"Backups run, nightly.",ana,0.75,2026-03-24\nThe café is open.,ben,,\n'
ROWS = [
    {"text": "Backups run, nightly.", "author": "ana", "salience": 0.75, "created_at": "2026-03-24"},
    {"text": "The café is open.", "author": "ben"},
]
LINES = "\n".join(json.dumps(row, ensure_ascii=False) for row in ROWS)
SAVED = {
    "bom": CLEAN.encode("utf-8-sig"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 big-endian": f"\ufeff{CLEAN}".encode("utf-16-be"),
    "german": "Text;Author;Salience;Created At;\nBackups run, nightly.;ana;0,75;24.03.2026;\nThe café is open.;ben\n",
    "sep": "sep=|\ntext|author|salience|created\nBackups run, nightly.|ana|75%|Mar 24, 2026\nThe café is open.|ben||",
    "tabs": "TEXT \t agent\tsalience\tdate\nBackups run, nightly.\tana\t.75\t3/24/2026\nThe café is open.\tben\tNULL\t",
    "title": "Notes,,,\nExported on Monday\n\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n,,,\n\n"),
    "header again": CLEAN.replace("The café", "text,author,salience,created_at\nThe café"),
    "json lines": LINES,
    "array": json.dumps(ROWS),
    "indented array": json.dumps(ROWS, indent=2).encode("utf-16"),
    "wrapped array": json.dumps({"count": 2, "Notes": ROWS}),
    "jq": "\n".join(json.dumps(row, indent=2) for row in ROWS),
}


def unstamped(drafts):
    return [replace(draft, request_id=None) for draft in drafts]


@pytest.mark.parametrize("how", SAVED)
def test_it_reads_like_the_clean_file(read, how):
    backups, cafe = clean = unstamped(read(CLEAN, "notes.csv"))
    assert (backups.agent, backups.salience, backups.metadata) == ("ana", 0.75, {"created_at": "2026-03-24T00:00:00Z"})
    assert cafe.text == "The café is open."
    assert unstamped(read(SAVED[how])) == clean


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("a.csv", "text,expires\na,2030-01-01\nb,03/04/2026", "line 3: expires: .* more than one date.*\n--dates"),
        ("a.csv", "text,expires\na,47514", "line 2: .* not a date"),
        ("a.csv", "text,author\nOne, two,ana", "line 2: the row has more cells"),
        ("a.csv", "text,author\nA line that\nbroke,ana", "line 2: the row has 1 of"),
        ("a.csv", 'text,author\n"two\nlines",ana\n"open,ben\nc,cy', "line 4: a quote is never closed"),
        ("a.csv", "who,type\nana,note\nben,fact", "line 1: no header"),
        ("a.csv", "text,Text\na,b", "line 1: .* twice"),
        ("a.csv", "text,consent\na,maybe", "line 2: consent: .* neither"),
        ("a.csv", "text\n Жизнь идёт".encode("cp1251"), "line 2: not UTF-8"),
        ("a.csv", CLEAN.encode("cp1252"), "line 3: not UTF-8"),
        ("a.txt", "Plain words".encode("utf-16-le"), "zero bytes"),
        ("a.txt", "Plain words".encode("utf-32"), "is UTF-32"),
        ("a.txt", "é\n".encode() + b"caf\xe9", "line 2: not UTF-8"),
        ("a.txt", "one\ntwo".encode("utf-16")[:-1], "line 2: .* cut short"),
        ("a.xlsx", b"PK\x03\x04....", "save it as CSV"),
        ("-", "who,what\nana,Backups run.", "looks like a table"),
        ("-", 'ext": "a"}\n{"text": "b"}', "line 1: not JSON"),
        ("-", '{"text": "a"}\n{oops', "line 2: not JSON"),
        ("-", '{"text": "a"}\n["text"]', "line 2: not an object"),
        ("-", '{"title": "a"}', 'line 1: there is no "text"'),
        ("-", '{"text": "a", "author": 5}', "line 1: author"),
        ("-", '{"text": "a", "text": "b"}', "line 1: .* twice"),
        ("-", '{"text": "' + "x" * 20_000 + '"}', "line 1: .* over the limit"),
        ("-", '[\n{"text": "a"},\n{"text": "b"}', "line 3: .* cut short"),
        ("-", '[\n{"text": "a"},\n{"text":\n oops}]', "line 4: not JSON"),
        ("-", "[" * 100_000, "nested too deep"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_what_cannot_be_read_for_sure_is_refused(read, name, data, message):
    with pytest.raises(Invalid, match=message):
        read(data, name)


@pytest.mark.parametrize("encoding", ["windows-1252", "mac-roman", "utf-16-be", "utf-32-le"])
def test_a_file_with_no_bom_reads_in_the_encoding_that_is_given(read, encoding):
    assert unstamped(read(CLEAN.encode(encoding), encoding=encoding)) == unstamped(read(CLEAN))


def test_a_bom_overrides_the_encoding_that_is_given(read):
    assert unstamped(read(CLEAN.encode("utf-8-sig"), encoding="windows-1252")) == unstamped(read(CLEAN))


@pytest.mark.parametrize(
    ("name", "data", "remedy", "option"),
    [
        (
            "AGENTS.md",
            "- Be brief\n- Say café".encode("cp1252"),
            "line 2: not UTF-8 text: save it as UTF-8",
            "its --encoding",
        ),
        ("rules.yaml", b"rules: []", "convert it to JSON or CSV", "--format"),
        ("rules.csv", b"who,what\nana,tea", 'no header names a column "text": add one', "--format text"),
        ("rules.txt", b"who,what\nana,tea", 'no header names a column "text": add one', "--format text"),
        ("AGENTS.md", b"*" * 200_000, "split it", "--format text"),
        ("rules.csv", b"text,expires\na,03/04/2026", "write it as 2030-01-31", "--dates dmy"),
    ],
    ids=["encoding", "suffix", "header", "table", "size", "dates"],
)
def test_each_command_offers_only_a_remedy_that_it_has(tmp_path, name, data, remedy, option):
    (file := tmp_path / name).write_bytes(data)
    importing, linting = (
        CliRunner().invoke(commands, [*words, str(file)]) for words in (["import", "--dry-run"], ["lint"])
    )
    assert isinstance(importing.exception, Invalid)
    assert f"{remedy}, or give {option}" in str(importing.exception)
    assert str(linting.exception).endswith(remedy)


def test_an_option_settles_what_is_ambiguous(read):
    data = "text,expires\n Жизнь,03/04/2026".encode("cp1251")
    (day_first,), (month_first,) = (read(data, encoding="cp1251", date_order=order) for order in ("dmy", "mdy"))
    assert (day_first.text, day_first.expires_at.month, month_first.expires_at.month) == ("Жизнь", 4, 3)


@pytest.mark.parametrize(
    "spelled",
    ["2026-03-24 15:30 UTC", "Tue, 24 Mar 2026 16:30:00 +0100", "March 24th, 2026 at 3:30 PM GMT", 1774366200000],
)
def test_spellings_of_one_moment(spelled):
    assert dates.read(spelled).timestamp() == 1774366200


def test_a_long_array_is_never_held_whole(tmp_path, monkeypatch):
    for module in (source, json_files):
        monkeypatch.setattr(module, "MAX_RECORD_CHARACTERS", 20_000)
    (tmp_path / "big.json").write_text(json.dumps({"results": [{"memory": f"{n} " + "x" * 8000} for n in range(1500)]}))
    with source.opened(tmp_path / "big.json") as file:
        tracemalloc.start()
        numbers = [int(note.draft.text.split()[0]) for note in NoteFile(file, Choices())]
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    assert numbers == list(range(1500))
    assert peak < 4_000_000


@pytest.mark.parametrize("wrapper", [None, "results", "memories", "records"])
def test_mem0_keeps_its_users_apart(read, wrapper):
    rows = [
        {
            "id": "1",
            "memory": "Likes tea",
            "metadata": None,
            "created_at": "2024-07-20T01:30:36-07:00",
            "user_id": "al",
        },
        {"id": "2", "memory": "Hates tea", "metadata": {"a": 1}, "user_id": "bo", "agent_id": "helper", "run_id": None},
    ]
    one, other = read(json.dumps({wrapper: rows} if wrapper else rows))
    assert (one.text, one.namespace, one.metadata["created_at"]) == ("Likes tea", "mem0/al", rows[0]["created_at"])
    assert (other.agent, other.namespace, other.metadata["a"]) == ("helper", "mem0/bo", 1)


def test_the_mcp_servers_observations_get_their_subject(read):
    rows = [
        {"type": "entity", "name": "Jo_Li", "entityType": "person", "observations": ["Speaks Thai", "Jo Li is tall"]},
        {"type": "entity", "name": "billing_api", "entityType": "service", "observations": []},
        {"type": "relation", "from": "Jo_Li", "to": "billing_api", "relationType": "works_on"},
    ]
    texts = [draft.text for draft in read("\n".join(map(json.dumps, rows)), "memory.json")]
    assert texts == ["Jo Li: Speaks Thai", "Jo Li is tall", "billing_api: service", "Jo Li works on billing_api"]


def test_a_request_id_depends_on_the_whole_file_and_the_options(read):
    def first(*arguments, **choices):
        return read(*arguments, **choices)[0].request_id

    assert first(LINES) == first(LINES, "renamed.jsonl") != read(LINES)[1].request_id
    others = [first(LINES + '\n{"text": "x"}'), first(LINES, agent="cy"), first(LINES, namespace="n")]
    assert len({first(LINES), first(LINES, format="text"), *others}) == 5


def test_a_request_id_is_the_same_in_every_release(read):
    assert read("One note.\n")[0].request_id == "import:5cd03252122ad78747afd27c9ac0205c4428ba28:1"


@pytest.mark.parametrize(
    ("encoding", "stamp"),
    [
        ("utf-8-sig", "996a1e893e63cd9d7a2463ec9e1f29f83edd1ad8"),
        ("utf-16", "66402e54497ece877b12869501ada4783b964689"),
        ("windows-1252", "551116d4849f0d9687b86a0cc412d005f5f5eb2f"),
    ],
)
def test_a_request_id_is_release_1_s_in_any_encoding(read, encoding, stamp):
    (draft,) = read("One café.\n".encode(encoding), encoding=encoding)
    assert draft.request_id == f"import:{stamp}:1"
