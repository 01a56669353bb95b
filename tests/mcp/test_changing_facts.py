"""A model just writes the new fact."""

from contextlib import closing

import pytest

from tests.clients import changing
from tests.mcp.support import over_http, over_stdio
from tests.support.processes import Processes

BERLIN, LISBON, WHERE = "Kim lives in Berlin.", "Kim now lives in Lisbon.", "Kim lives where?"


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    with closing(Processes(tmp_path_factory.mktemp("changing"))) as started:
        yield started.found("desk", *changing.FLAGS)


def texts(cells):
    return [cell["text"] for cell in cells]


async def test_the_new_fact_answers_until_the_earlier_author_objects(node, namespace):
    async with over_http(node, "ana", namespace=namespace) as ana, over_http(node, "ben", namespace=namespace) as ben:
        old = await ana.remember(text=BERLIN)
        new = await ben.remember(text=LISBON)
        assert (texts(new["outdates"]), new.keys()) == ([BERLIN], {"notice", "id", "check", "namespace", "outdates"})
        answer = await ben.ask(question=WHERE)
        assert answer.keys() == {"notice", "outcome", "cells", "earlier"}
        assert (texts(answer["cells"]), texts(answer["earlier"])) == ([LISBON], [BERLIN])
        current, behind = (await ben.recall(query=BERLIN))["cells"]
        assert (current["id"], behind["outdated"], texts(behind["outdated_by"])) == (new["id"], True, [LISBON])

        (notice,) = (await ana.inbox())["notices"]
        assert (notice["kind"], notice["yours"], "`confirm`" in notice["advice"]) == ("outdated", old["id"], True)
        assert (await ana.confirm(id=notice["yours"]))["confirmed"]["disputes"][0]["kind"] == "update"
        assert (await ben.ask(question=WHERE))["outcome"] == "conflict"
        assert not any("advice" in each for each in (await ana.inbox())["notices"])


async def test_a_time_goes_through_the_proxy(node, namespace):
    async with over_stdio(node.path, "cy", "--ns", namespace) as cy:
        await cy.remember(text=LISBON)
        assert texts((await cy.remember(text=BERLIN, said_at="2020-01-01T00:00:00Z"))["outdated_by"]) == [LISBON]
        then = {"as_of": "2021-01-01T00:00:00+01:00"}
        for reply in (
            await cy.ask(question=WHERE, **then),
            await cy.recall(query="Kim", **then),
            await cy.recall(**then),
        ):
            (cell,) = reply["cells"]
            assert (cell["text"], cell["said"], "outdated" in cell) == (BERLIN, "2020-01-01", False)
        assert "as_of is for a search" in await cy.error("recall", id=cell["id"], **then)


async def test_near_has_no_cell_that_the_caller_ruled_out(node, namespace):
    async with over_http(node, "dee", namespace=namespace) as dee:
        await dee.remember(text=BERLIN)
        unknown = await dee.ask(question="Which editor does Kim use?")
        assert (unknown["outcome"], texts(unknown["near"]), "notice" in unknown) == ("unknown", [BERLIN], True)
        assert (await dee.ask(question=WHERE, verified=True)).keys() == {"outcome", "dropped"}


async def test_advice_tells_a_clash_with_oneself_from_an_update_that_needs_a_ruling(node, namespace):
    async with over_http(node, "eli", namespace=namespace) as eli, over_http(node, "fay", namespace=namespace) as fay:
        await eli.remember(text=BERLIN)
        assert "the later one answers" in (await eli.remember(text="Kim lives in Oslo."))["advice"]
        (cell,) = (await eli.ask(question=WHERE))["cells"]
        assert (cell["text"], "disputes" in cell) == ("Kim lives in Oslo.", False)
        await eli.remember(text="Tea is at four.", type="constraint")
        assert "needs a ruling" in (await fay.remember(text="Tea is now at five."))["advice"]
