"""A fact that changes, through both clients and through LangGraph."""

import asyncio
import inspect
from contextlib import closing
from datetime import UTC, datetime, timedelta, timezone

import msgspec
import pytest

from sayso import Answer, AsyncClient, Client, Draft, Invalid
from sayso.langgraph import SaysoStore, cell_of
from tests.clients import changing
from tests.support.processes import Processes

BERLIN, LISBON, WHERE = "Kim lives in Berlin.", "Kim now lives in Lisbon.", "Kim lives where?"
MOVED = datetime(2024, 3, 10, 9, tzinfo=timezone(timedelta(hours=2)))  # The "+" must survive a query string.


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    with closing(Processes(tmp_path_factory.mktemp("changing"))) as processes:
        yield processes.found("a", *changing.FLAGS)


@pytest.fixture
def client(node):
    with Client(node.path) as connected:
        yield connected


@pytest.mark.parametrize("kind", [Client, AsyncClient])
def test_times_go_out_and_updates_come_back(node, kind):
    client, scope = kind(node.path), {"namespace": kind.__name__}

    def got(result):
        return asyncio.run(result) if inspect.iscoroutine(result) else result

    (old,) = got(client.add_many([Draft(BERLIN, "ana", said_at=datetime(2020, 1, 1, tzinfo=UTC), **scope)]))
    new = got(client.add(LISBON, agent="ben", said_at=MOVED, wait=True, **scope))
    assert (new.said_at, [each.other.id for each in new.outdates]) == (MOVED, [old.id])
    (earlier,) = got(client.ask(WHERE, **scope)).earlier
    assert (earlier.id, earlier.outdated, earlier.key_taken) == (old.id, True, False)
    assert earlier.outdated_by[0].other.id == new.id
    for as_of, cells in ((MOVED, [new.id, old.id]), (MOVED - timedelta(seconds=1), [old.id])):
        assert [cell.id for cell in got(client.cells(as_of=as_of, **scope))] == cells
        assert [hit.id for hit in got(client.search("Kim", as_of=as_of, **scope))] == cells
        assert [cell.id for cell in got(client.ask(WHERE, as_of=as_of, **scope)).cells] == cells[:1]
    assert got(client.ask("Which editor does Kim use?", **scope)).near[0].id == new.id
    with pytest.raises(Invalid, match="timezone"):
        got(client.cells(as_of=MOVED.replace(tzinfo=None)))


def test_the_answer_of_a_node_that_knows_no_updates_is_still_read(node):
    node.call("add", text=BERLIN, namespace="older", wait=True)
    reply = node.call("ask", question=WHERE, namespace="older")
    del reply["earlier"], reply["near"]
    for name in ("said_at", "key_taken", "outdated_by", "outdates"):
        del reply["cells"][0][name]
    answer = msgspec.convert(reply, Answer)
    assert (answer.earlier, answer.near, answer.cells[0].said_at, answer.cells[0].outdated_by) == ([], [], None, [])


def test_an_outdated_item_stays_an_item_behind_the_current_one(client):
    store = SaysoStore(client, agent="ben")
    store.put(("graph",), "home", {"text": BERLIN})
    note = client.add("Kim lives in Oslo.", agent="ben", namespace="graph", wait=True)
    store.put(("graph",), "move", {"text": LISBON})
    client.wait()
    current, *behind = store.search(("graph",), query=BERLIN)
    assert (current.key, cell_of(current).outdated) == ("move", False)
    assert {item.key: cell_of(item).outdated_by[0].other.text for item in behind} == {"home": LISBON, note.id: LISBON}
    for item in behind:
        assert store.get(("graph",), item.key).value == item.value
        store.delete(("graph",), item.key)
        assert store.get(("graph",), item.key) is None
    assert [item.key for item in store.search(("graph",))] == ["move"]
