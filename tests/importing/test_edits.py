"""After an import the memory agrees with the file, and "already held" means that nothing differs."""

import json
from datetime import UTC, datetime, timedelta
from itertools import count

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sayso import Client, Draft, Invalid, NotFound, Refused
from sayso.node.memory.views import Row
from tests.support.at_hand import at_hand

LATER = datetime(2099, 1, 1, tzinfo=UTC)
FIELDS = {
    "tags": st.lists(st.sampled_from(["acme", "globex"]), max_size=1),
    "metadata": st.sampled_from([{}, {"user": "ann"}, {"user": "bob"}]),
    "source": st.sampled_from([None, "a.md:1", "a.md:2"]),
    "type": st.sampled_from(["fact", "risk"]),
    "salience": st.sampled_from([0.5, 0.9]),
    "value": st.sampled_from([None, 1, True]),
    "consent": st.booleans(),
    "agent": st.sampled_from(["ana", "ben", "owner"]),
}
NOTES = st.fixed_dictionaries({"text": st.sampled_from(["Prefers email", "Prefers email.", "Frozen"])}, optional=FIELDS)
_numbers = count()


@pytest.fixture(scope="module")
def here(tmp_path_factory):
    with at_hand(tmp_path_factory.mktemp("nodes") / "here") as node:
        yield node


@pytest.fixture(scope="module")
def there(tmp_path_factory):
    with at_hand(tmp_path_factory.mktemp("nodes") / "there") as node:
        yield node


@pytest.fixture
def ns():
    return f"ns{next(_numbers)}"


@pytest.fixture
def load(here, ns, tmp_path):
    def imported(*rows, name="notes.jsonl", flags=()):
        text = "\n".join(row if isinstance(row, str) else json.dumps(row) for row in rows)
        (tmp_path / name).write_text(text, "utf-8")
        return here.json("import", tmp_path / name, "--ns", ns, *flags)

    return imported


def live(node, namespace):
    """Every field that is promised, of the listed cells and those without consent."""
    rows = node.json("export", "--ns", namespace)
    listed = {cell.id for cell in node.client.cells(namespace=namespace)}
    assert listed == {row["id"] for row in rows if row["consent"]}
    blank = dict.fromkeys(("id", "written_at", "said_at"))
    plain = (row | blank | {"author": row["author"].partition("@")[0]} for row in rows)
    return {json.dumps(row, sort_keys=True) for row in plain}


def holder(node, namespace):
    try:
        return node.client.lookup("k", namespace=namespace).text
    except NotFound:
        return None


@settings(max_examples=40)
@given(
    writes=st.lists(
        st.tuples(
            NOTES, st.sampled_from([None, None, "k"]), st.sampled_from(["", "", "expires", "expired", "retract"])
        ),
        max_size=8,
    ),
    suffix=st.sampled_from(["jsonl", "csv", "json"]),
)
def test_export_then_import_gives_every_live_cell_back(here, there, tmp_path_factory, writes, suffix):
    namespace, file = f"ns{next(_numbers)}", tmp_path_factory.mktemp("export") / f"all.{suffix}"
    for note, key, fate in writes:
        expiry = {"expires": LATER, "expired": LATER.replace(year=2000)}.get(fate)
        cell = here.client.add(**note, key=key, expires_at=expiry, namespace=namespace)
        if fate == "retract":
            here.client.retract(cell.id)
    here.json("export", file, "--ns", namespace)
    there.json("import", file)
    assert (live(there, namespace), holder(there, namespace)) == (live(here, namespace), holder(here, namespace))
    for node in (here, there):
        again = node.json("import", file)
        assert (again["imported"], again["already_held"]) == (0, again["files"][0]["notes"])


@settings(max_examples=30)
@given(st.data())
def test_however_a_file_s_fields_are_edited_the_memory_is_as_if_it_were_new(here, tmp_path_factory, data):
    file, namespace = tmp_path_factory.mktemp("edited") / "notes.jsonl", f"ns{next(_numbers)}"
    texts = data.draw(st.lists(st.sampled_from(["Prefers email", "Payment failed", "Frozen"]), min_size=1, max_size=4))
    for _ in range(3):
        fields = st.fixed_dictionaries({}, optional=FIELDS)
        rows = [data.draw(fields) | {"text": text} for text in texts]
        file.write_text("\n".join(map(json.dumps, rows)))
        here.json("import", file, "--ns", namespace, "--prune")
    here.json("import", file, "--ns", f"{namespace}-fresh")
    assert {each.replace("-fresh", "") for each in live(here, f"{namespace}-fresh")} == live(here, namespace)


@pytest.mark.parametrize(
    "edit",
    [{"consent": False}, {"tags": ["b"]}, {"expires_at": "2099-01-01T00:00:00Z"}, {"tags": []}, {"author": "ben"}],
)
def test_an_edit_holds_and_so_does_taking_it_back(here, ns, load, edit):
    row = {"text": "Mira is on leave", "tags": ["a"], "author": "ana"}
    load(row)
    before = live(here, ns)
    assert load(row | edit).items() >= {"imported": 1, "changed": 1, "already_held": 0}.items()
    (edited,) = here.json("export", "--ns", ns)
    assert all(str(edited[name]).startswith(str(value)) for name, value in edit.items())
    assert bool(here.client.search("Mira", namespace=ns)) == edit.get("consent", True)
    load(row)
    assert live(here, ns) == before


def test_another_file_s_note_with_the_same_words_is_another_note_but_can_withdraw_consent(here, ns, load):
    ann, bob = ({"text": "Prefers email", "metadata": {"user": user}} for user in ("ann", "bob"))
    load(ann, name="ann.jsonl")
    load(bob, name="bob.jsonl")
    assert len(here.texts(ns)) == 2
    load(ann | {"consent": False}, name="ann-edited.jsonl")
    assert [cell.metadata for cell in here.client.cells(namespace=ns)] == [{"user": "bob"}]


@pytest.mark.parametrize("names", ["aaa", "abc", "aba"])
def test_a_key_goes_back_to_an_earlier_value(here, ns, load, names):
    for name, region in zip(names, ("eu", "us", "eu"), strict=True):
        load({"text": f"The region is {region}", "key": "k"}, name=f"{name}.jsonl")
        assert holder(here, ns) == f"The region is {region}"


def test_an_unchanged_file_undoes_nothing_that_an_agent_has_done_unless_it_is_asked_to(here, ns, load):
    rows = {"text": "The region is eu", "key": "k"}, {"text": "Deploys are weekly"}
    load(*rows)
    here.client.add("The region is us", key="k", namespace=ns)
    here.client.revise(here.client.search("weekly", namespace=ns)[0].id, "Deploys are daily")
    assert load(*rows).items() >= {"imported": 0, "already_held": 0, "withdrawn_since": 2}.items()
    assert (load(*rows, flags=["--revive"])["imported"], holder(here, ns)) == (2, "The region is eu")


def test_a_reworded_line_replaces_its_note_a_moved_one_is_held_and_a_removed_one_is_named(here, ns, load):
    load("- Use tabs", "- Deploys go out on Tuesdays", "- Tests must pass", "- Lint first", name="AGENTS.md")
    edited = "- Be brief", "- Use tabs", "- Deploys go out on Fridays", "- Tests must pass", "- Sign commits"
    result = load(*edited, name="AGENTS.md")
    assert result.items() >= {"imported": 3, "changed": 1, "already_held": 2, "removed": 1}.items()
    assert here.texts(ns) == sorted(["Lint first", *(line[2:] for line in edited)])
    assert load(*edited, name="AGENTS.md", flags=["--prune"])["retracted"] == 1
    assert load(*edited, "- Lint first", name="AGENTS.md")["imported"] == 1


def test_a_file_whose_every_note_is_new_is_an_edit_only_if_each_is_much_like_the_old(here, ns, load):
    load({"text": "The port is 80"}, {"text": "Backups are weekly"})
    assert load({"text": "The port is 90"}, {"text": "Backups are daily"})["changed"] == 2
    assert load({"text": "The port is open"}, {"text": "Job 17 has finished"})["changed"] == 0
    assert (
        load(*({"text": text, "tags": ["b"]} for text in ("The port is shut", "Job 18 has finished")))["changed"] == 0
    )
    assert len(here.texts(ns)) == 6


def test_an_import_that_another_has_overtaken_stops_and_replaces_nothing(here, ns):
    def send(run, user, **where):
        draft = Draft("Prefers email", namespace=ns, metadata={"user": user})
        return here.client.import_notes([draft], [Row()], run=run, origin=ns, **where)

    send("one", "ann", last=False)
    send("two", "ann", last=False)
    with pytest.raises(Refused, match="another import"):
        send("one", "bob", first=False)
    assert (send("two", "bob", first=False).changed, len(here.texts(ns))) == (0, 2)


def test_an_edited_export_is_known_by_its_ids_under_any_name(here, ns, load):
    for text in ("One", "Two", "Three"):
        here.client.add(text, agent="ana", namespace=ns)
    one, two, three = here.json("export", "--ns", ns)
    load(one | {"text": "Quite another"}, two | {"status": "retracted"}, three, three | {"text": "A copied row"})
    assert here.texts(ns) == ["A copied row", "Quite another", "Three"]
    load(one | {"text": "And again"}, name="other.jsonl")
    assert here.texts(ns) == ["A copied row", "And again", "Three"]


@pytest.mark.parametrize("retired", [{"replaced_by": "m2"}, {"lifecycle_state": "superseded"}])
def test_what_mem0_has_retired_is_not_live(here, ns, load, retired):
    tea = {"id": "m1", "memory": "Likes tea", "user_id": "ann", "lifecycle_state": "active", "replaced_by": None}
    assert load(tea | retired, name="late.json").items() >= {"imported": 0, "withdrawn": 1}.items()
    assert load(tea, name="monday.json")["imported"] == 1
    load(tea | retired, {"id": "m2", "memory": "Likes coffee", "user_id": "ann"}, name="tuesday.json")
    assert here.texts(ns) == ["Likes coffee"]


@pytest.mark.parametrize(
    ("page", "said"),
    [({"count": 250, "next": "https://x.example/?page=2"}, "248 are missing"), ({"next": "2"}, "a next page")],
)
def test_one_page_of_a_dump_says_what_is_missing(load, page, said):
    results = {"results": [{"memory": "Likes tea"}, {"memory": "Has a cat"}]}
    (warning,) = load(page | results, name="dump.json")["files"][0]["warnings"]
    assert said in warning
    assert load({"count": 2, "next": None} | results, name="dump.json")["files"][0]["warnings"] == []


def test_a_last_day_is_a_whole_day(read):
    today = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
    spelled = today.date().isoformat(), "9999-12-31", "2030-01-31T09:00:00Z"
    day, last, moment = read(json.dumps([{"memory": "On trial", "expiration_date": each} for each in spelled]))
    assert (day.expires_at, last.expires_at.year, moment.expires_at.hour) == (today + timedelta(days=1), 9999, 9)


@pytest.mark.parametrize("field", ["salience", "consent", "type"])
@pytest.mark.parametrize("unreadable", ["n/a", "#N/A", "-", "NaN", "none"])
def test_no_unreadable_value_passes_for_the_default(read, field, unreadable):
    with pytest.raises(Invalid, match=f"line 2: {field}"):
        read(f"text,{field}\nA note,{unreadable}", "a.csv")


@pytest.mark.parametrize("key", [None, "k"])
def test_once_consent_is_withdrawn_no_version_shows_an_agent_the_words(here, ns, load, key):
    row = {"text": "Mira is on leave", "key": key}
    for edit in (
        {},
        {"tags": ["hr"]},
        {"consent": False, "text": "Mira is on sick leave"},
        {"consent": False, "tags": ["hr"]},
    ):
        assert load(row | edit, {"text": "Deploys are weekly"})["imported"] == (1 if edit else 2)
    with Client(here.path, agent="cy") as cy:
        replies = [cy.cells(namespace=ns, withdrawn=True), cy.ask("Is Mira on leave?", namespace=ns)]
        assert "Mira" not in repr([*replies, cy.check("Mira is on leave", namespace=ns)])
    assert [each["text"] for each in here.json("export", "--ns", ns)] == ["Deploys are weekly", "Mira is on leave"]


def test_a_text_that_hundreds_of_rows_share_is_held_for_each_of_them(here, ns, load):
    rows = [{"text": "Prefers email", "metadata": {"user": number}} for number in range(150)]
    assert (load(*rows, rows[0])["imported"], load(*rows, name="again.jsonl")["already_held"]) == (150, 150)
