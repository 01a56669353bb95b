"""Keyed upserts, request ids, batches with a result for each item, filters and paging."""

from datetime import UTC, datetime, timedelta
from enum import Enum
from functools import partial

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sayso import Draft, Invalid, NotFound, Refused, TooLarge
from sayso.node.memory import reading
from sayso.store import catalog
from sayso.testing import Simulation


@pytest.fixture
def world():
    return Simulation(["a", "b"], seed=1)


def test_a_key_holds_the_latest_write_from_any_node(world):
    a, b = world.nodes
    first = a.add("The port is 80", key="port", value=80, agent="ana")
    second = a.add("The port is 81", key="port", value=81, agent="ana")
    assert (a.get(first.id).status, a.add(second.text, key="port", value=81, agent="ana").created) == (
        "superseded",
        False,
    )
    world.settle()
    assert b.add("The port is 82", key="port", value=82, agent="ben").warnings == []
    world.settle()
    assert (a.lookup("port").value, [cell.value for cell in a.cells(latest=True)], len(a.cells())) == (82, [82], 2)
    back = a.add(second.text, key="port", value=81, agent="ana")
    world.settle()
    assert (b.lookup("port").id, b.get(second.id).status) == (back.id, "superseded")
    a.retract(back.id, agent="ana")
    for key, namespace in (("port", "default"), ("port", "other"), ("nothing", "default")):
        with pytest.raises(NotFound):
            a.lookup(key, namespace=namespace)


def test_an_upsert_can_drop_a_field(world):
    a, _ = world.nodes
    a.add("A note", key="k", value=1, tags=["x"], type="risk")
    a.add("A note", key="k")
    assert (a.lookup("k").value, a.lookup("k").tags, len(a.cells())) == (None, [], 1)
    a.add("A note", key="k", type="risk")
    a.add("A note", key="k")
    assert a.lookup("k").type == "fact"


def test_a_key_written_by_a_clock_that_is_ahead_can_be_overwritten(world):
    a, b = world.nodes
    world.skip(1, "b")
    b.add("From tomorrow", key="k", agent="ben")
    world.settle()
    for text in ("Today", "Later today"):
        a.add(text, key="k", agent="ana")
        assert a.lookup("k").text == text


def test_a_revision_keeps_the_other_fields_and_is_made_once(world):
    a, _ = world.nodes
    kept = {"namespace": "n", "type": "risk", "value": 2**70, "metadata": {"k": 1}, "salience": 0.9, "consent": False}
    old = a.add("The port is 80", source="the wiki", tags=["x"], **kept)
    new = a.revise(old.id, "The port is 81", tags=[])
    assert {name: getattr(new, name) for name in kept} == kept
    assert (new.tags, new.source, new.supersedes, a.revise(old.id, new.text).id) == ([], None, old.id, new.id)
    with pytest.raises(Refused, match=new.id[:8]):
        a.revise(old.id, "The port is 82")


def test_a_request_id_returns_the_first_cell_whatever_became_of_it(world):
    a, _ = world.nodes
    first = a.add("Once", agent="ana", request_id="r1")
    a.forget(first.id)
    again = a.add("Once", agent="ana", request_id="r1")
    assert (again.id, again.created, again.status) == (first.id, False, "forgotten")
    assert a.add("Once", agent="ben", request_id="r1").created
    a.retract(a.add("Twice").id)
    assert [a.add_many([Draft("Twice")], revive=revive)[0].created for revive in (False, True)] == [False, True]


def test_each_item_of_a_batch_has_its_own_result(world):
    a, _ = world.nodes
    drafts = [Draft("Good"), Draft(" "), Draft("x" * 20_000), Draft("Lost", supersedes="abcd"), Draft("Also good")]
    results = a.add_each(drafts)
    assert [each.error and each.error.code for each in results] == [None, "invalid", "too_large", "not_found", None]
    assert [cell.id for cell in a.cells()] == [results[4].cell.id, results[0].cell.id]


def test_each_filter_narrows_a_list_and_a_search(world):
    a, _ = world.nodes
    old = a.add("note old", agent="ben", metadata={"n": True})
    world.skip(days=2)
    wanted = a.add("note new", agent="ana", namespace="t/u", type="risk", tags=["x", "y"], metadata={"n": 1, "m": 2})
    for agent in ("cy", "dee"):
        a.confirm(wanted.id, agent=agent)
    world.settle()
    between = old.written_at + timedelta(days=1)
    filters = [{"namespace": "t"}, {"author": "ana"}, {"author": "ana@a"}, {"type": "risk"}, {"tags": ["y", "x"]}]
    filters += [{"since": between}, {"min_layer": 1}, {"min_trust": 0.54}, {"metadata": {"n": 1}}]
    for each in filters:
        assert [cell.id for cell in a.cells(**each)] == [hit.id for hit in a.search("note", **each)] == [wanted.id], (
            each
        )
    assert [cell.id for cell in a.cells(until=between)] == [old.id]
    assert a.cells(tags=["x", "z"]) == a.cells(since=datetime(9000, 1, 1, tzinfo=UTC)) == []
    assert [(each.name, each.cells) for each in a.namespaces()] == [("default", 1), ("t/u", 1)]
    with pytest.raises(Invalid, match="timezone"):
        a.cells(since=datetime.fromisoformat("2030-01-01"))


def test_pages_of_a_search_hold_every_hit_once(world):
    a, _ = world.nodes
    a.add_many([Draft(f"Widget is {'very ' * (number % 7)}good {number}") for number in range(130)])
    pages = [hit.id for offset in range(0, 140, 20) for hit in a.search("widget", offset=offset, limit=20)]
    assert pages == [hit.id for hit in a.search("widget", limit=200)]
    assert len(set(pages)) == 130


DRAFTS = st.builds(
    Draft,
    st.sampled_from(["one", "two", " two ", "three", "four", ""]),
    st.sampled_from(["ana", "ben"]),
    st.sampled_from(["default", "other"]),
    key=st.sampled_from([None, None, None, "k"]),
    request_id=st.sampled_from([None, None, "r1", "r2"]),
    expires_at=st.sampled_from([None, None, datetime(2001, 1, 1, tzinfo=UTC)]),
)


@settings(max_examples=40)
@given(st.lists(DRAFTS, min_size=2, max_size=8))
def test_a_batch_comes_to_the_same_as_its_items_one_by_one(drafts):
    def outcome(batches):
        (node,) = Simulation(["a"], seed=1).nodes
        results = [each for batch in batches for each in node.add_each(batch)]
        cells = [(each.text, each.author, each.status, each.backers) for each in node.cells(withdrawn=True)]
        return [each.error or (each.cell.text, each.cell.created, len(each.cell.warnings)) for each in results], cells

    assert outcome([drafts]) == outcome([[draft] for draft in drafts])


@pytest.mark.parametrize("few_rows", [0, 100])
def test_a_filter_finds_values_that_are_equal_however_they_are_spelt(world, monkeypatch, few_rows):
    monkeypatch.setattr(catalog, "FEW_ROWS", few_rows)
    a, _ = world.nodes
    values = [1, 1.0, True, "1", [1], {"n": 1.0}, None, 1e20]
    ids = [a.add(f"note {at}", metadata={"v": value}).id for at, value in enumerate(values)]
    for value, places in [(1.0, [0, 1]), (True, [2]), ("1", [3]), ({"n": 1}, [5]), (None, [6]), (10**20, [7])]:
        wanted = [ids[at] for at in reversed(places)]
        assert [cell.id for cell in a.cells(metadata={"v": value})] == wanted
        assert [cell.id for cell in a.cells(metadata={"v": value}, before=wanted[0])] == wanted[1:]
        for by in ("both", "keywords", "vectors"):
            assert {hit.id for hit in a.search("note", metadata={"v": value}, by=by)} == set(wanted)


def test_a_search_by_one_ranking_leaves_the_other_out(world):
    a, _ = world.nodes
    a.add("The port is 80")
    assert a.search("unrelated", by="keywords") == []
    assert [hit.similarity for hit in a.search("port", by="keywords")] == [None]
    assert [hit.similarity is None for hit in a.search("unrelated", by="vectors")] == [False]
    with pytest.raises(Invalid, match="not by 'luck'"):
        a.search("port", by="luck")


def test_an_answer_too_large_to_hold_is_refused_with_a_size_that_fits(world, monkeypatch):
    monkeypatch.setattr(reading, "MAX_PAGE_BYTES", 2500)
    a, _ = world.nodes
    a.add_many([Draft(f"note {at}", value="x" * 1000) for at in range(3)])
    for read in (a.cells, partial(a.search, "note")):
        with pytest.raises(TooLarge, match="ask for 2 or fewer"):
            read()
        assert len(read(limit=2)) == 2


def test_a_text_that_very_many_authors_write_is_backed_by_them_all(world):
    a, _ = world.nodes
    first, *_, last = a.add_many([Draft("The port is 80", f"agent{at}") for at in range(140)])
    assert [len(a.get(each.id).backers) for each in (first, last)] == [139, 4]


def test_a_filter_takes_an_enum_for_its_string(world):
    team = Enum("Team", {"OPS": "ops"}, type=str).OPS
    a, _ = world.nodes
    cell = a.add("The port is 80", agent="ops", tags=["ops"], metadata={"team": "ops"})
    assert [each.id for each in a.cells(author=team, tags=[team], metadata={"team": team})] == [cell.id]
