"""`sayso.testing`, as a user's own tests would use it."""

import pytest

from sayso import Refused, Unavailable
from sayso.testing import Simulation


def test_a_conflict_across_a_partition(sayso_cluster):
    a, b, c = sayso_cluster.nodes
    sayso_cluster.partition(c)
    claim = a.add("The database is Postgres", agent="ana")
    assert c.add("The database is MySQL", agent="cy", wait=True).disputes == []
    sayso_cluster.run(60)
    assert [hit.text for hit in b.search("database")] == [claim.text]
    with pytest.raises(AssertionError, match=r"heal\(\)"):
        sayso_cluster.settle(within_s=5)
    sayso_cluster.heal()
    sayso_cluster.settle()
    assert len(b.conflicts()) == 1
    with pytest.raises(Refused, match="open dispute"):
        b.promote(claim.id)


@pytest.mark.sayso(["laptop", "server", "ci", "spare"], seed=5, loss=0.1)
def test_a_liar_loses_to_agents_that_confirm_each_other(sayso_cluster):
    laptop, server, ci, spare = sayso_cluster.nodes
    sayso_cluster.add_liar(spare)
    for number in range(3):
        for node in (laptop, server):
            node.add(f"Job {number} runs nightly", agent="bot")
    sayso_cluster.settle()
    trust = {each.author: each.score for each in ci.trust()}
    assert trust["liar@spare"] < 0.4 < min(trust["bot@laptop"], trust["bot@server"])


def test_a_crashed_node_refuses_and_then_catches_up(sayso_cluster):
    a, b, _ = sayso_cluster.nodes
    kept = b.add("Written before the crash")
    sayso_cluster.crash(b)
    missed = a.add("Written during it")
    for attempt in (b.cells, lambda: b.add("Too late")):
        with pytest.raises(Unavailable, match="n1 is down"):
            attempt()
    sayso_cluster.restart(b)
    sayso_cluster.settle()
    assert {cell.id for cell in b.cells()} == {kept.id, missed.id}


def test_one_seed_gives_the_same_ids():
    one, again, other = (Simulation(2, seed=seed).nodes[1].add("A note").id for seed in (1, 1, 2))
    assert one == again != other


@pytest.mark.models
def test_the_real_models_can_stand_behind_it():
    simulation = Simulation(3, detector="models")
    a, b, c = simulation.nodes
    a.add("Backups run nightly.")
    b.add("Backups never run.")
    simulation.settle()
    assert [dispute.new.text for dispute in c.conflicts()] == ["Backups never run."]


async def test_an_async_agent_and_the_founder_s_sanctions(sayso_cluster):
    a, b, _ = sayso_cluster.nodes
    sayso_cluster.add_liar("n2")
    await b.awaitable.add("The port is 80", agent="ben")
    sayso_cluster.settle()
    assert len(a.conflicts()) == 1
    sayso_cluster.distrust("liar@n2")
    sayso_cluster.run(0.5)
    sayso_cluster.remove("n2")
    sayso_cluster.set_policy({"contradiction.mode": "review"})
    sayso_cluster.settle()
    assert (b.conflicts(), b.policy()["contradiction.mode"]) == ([], "review")
    assert "removed from the cluster" in sayso_cluster.nodes[2].add("Late").warnings[0]


def test_is_now_reports_a_change_and_a_question_is_answered_by_its_subject(sayso_cluster):
    a, b, c = sayso_cluster.nodes
    old = a.add("The port is 80", agent="ana")
    a.add("The port of the proxy is 3128", agent="ana")
    new = b.add("The port is now 8080", agent="ben")
    sayso_cluster.settle()
    answer = c.ask("What is the port?")
    assert ([cell.id for cell in answer.cells], [cell.id for cell in answer.earlier]) == ([new.id], [old.id])
    assert [cell.text for cell in c.ask("Which port has the proxy?").cells] == ["The port of the proxy is 3128"]
    c.add("The port is 8080", agent="cy")
    sayso_cluster.settle()
    assert (a.get(new.id).backers, a.conflicts()) == (["cy@n2"], [])


def test_a_liar_that_words_its_lies_as_changes_displaces_only_an_unbacked_fact(sayso_cluster):
    a, b, c = sayso_cluster.nodes
    sayso_cluster.partition(c)
    sayso_cluster.add_liar(c, as_changes=True)
    a.add("The limit is 10", agent="ana", type="constraint")
    promoted, backed, _ = (a.add(f"The {subject} is 20", agent="ana") for subject in ("port", "quota", "size"))
    sayso_cluster.run(1)
    for cell, agent in ((promoted, "ben"), (promoted, "cy"), (backed, "ben")):
        b.confirm(cell.id, agent=agent)
    sayso_cluster.run(10)
    sayso_cluster.heal()
    sayso_cluster.settle()
    (lie,) = (cell for cell in b.search("The port") if cell.text == "The port is now something else")
    for agent in ("crony", "stooge"):
        c.confirm(lie.id, agent=agent)
    sayso_cluster.settle()
    assert b.get(promoted.id).layer == 1
    outcomes = {subject: b.ask(f"What is the {subject}?").outcome for subject in ("limit", "port", "quota", "size")}
    assert outcomes == {"limit": "conflict", "port": "conflict", "quota": "conflict", "size": "answer"}
    assert [cell.text for cell in b.cells() if cell.outdated] == ["The size is 20"]


def test_the_displaced_author_is_told_and_objects_and_the_liar_pays_once_ruled_wrong(sayso_cluster):
    a, b, c = sayso_cluster.nodes
    sayso_cluster.add_liar(c, as_changes=True)
    true = b.add("The port is 80", agent="ben")
    sayso_cluster.settle()
    (lie,) = a.ask("What is the port?").cells
    (notice,) = b.inbox(agent="ben").notices
    assert (lie.author, notice.kind, notice.cell.id, a.conflicts()) == ("liar@n2", "outdated", true.id, [])
    b.confirm(notice.cell.id, agent="ben")
    sayso_cluster.settle()
    assert a.ask("What is the port?").outcome == "conflict"
    a.resolve(notice.dispute.id, "conflict", wrong=lie.id)
    sayso_cluster.settle()
    assert [cell.id for cell in c.ask("What is the port?").cells] == [true.id]
    assert {each.author: each.score for each in c.trust()} == {"ben@n1": 0.5, "liar@n2": 0.45}
