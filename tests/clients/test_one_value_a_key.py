"""`lookup`, `search`, `ask`, `check`, the brief and LangGraph agree on a key's value, whoever has done what to it."""

from contextlib import suppress
from itertools import count

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sayso import NotFound
from sayso.langgraph import SaysoStore
from tests.support.at_hand import at_hand

_numbers = count()


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with at_hand(tmp_path_factory.mktemp("nodes") / "a") as node:
        yield node.client


@settings(max_examples=40)
@given(
    st.lists(
        st.tuples(
            st.sampled_from(["ana", "ben", "owner"]),
            st.sampled_from(["eu", "us", "eu", "us", "delete", "retract", "forget", "forget only"]),
        ),
        max_size=6,
    )
)
def test_every_read_gives_the_last_value_or_none(client, acts):
    namespace, expected = f"ns{next(_numbers)}", []
    for step, (agent, act) in enumerate(acts):
        store = SaysoStore(client, agent=agent)
        if act in ("eu", "us"):
            expected = [f"The region is {act}"]
            store.put((namespace,), "region", {"text": expected[0], "step": step})
        elif expected:
            expected, held = [], client.lookup("region", namespace=namespace)
            if act == "delete":
                store.delete((namespace,), "region")
            elif act == "retract":
                client.retract(held.id)
            else:
                client.forget(held.id, only=act.endswith("only"))
        looked_up = []
        with suppress(NotFound):
            looked_up.append(client.lookup("region", namespace=namespace).text)
        assert looked_up == [item.value["text"] for item in store.search((namespace,))] == expected
        assert [hit.text for hit in client.search("region", namespace=namespace)] == expected
        assert [cell.text for cell in client.ask("What is the region?", namespace=namespace).cells] == expected
        brief = client.brief(agent="cy", namespace=namespace).text
        for claim in ("The region is eu", "The region is us"):
            supported = client.check(claim, namespace=namespace).verdict == "supports"
            assert supported == (claim in brief) == (claim in expected)


def test_a_plain_note_that_another_agent_deletes_by_its_id_is_no_answer(client):
    note = client.add("The region is eu", agent="ana", namespace="plain")
    SaysoStore(client, agent="ben").delete(("plain",), note.id)
    assert (client.search("region", namespace="plain"), client.get(note.id).key_taken) == ([], True)
