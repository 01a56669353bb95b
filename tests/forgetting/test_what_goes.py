"""Which cells one `forget` erases, on every node, and which it names as staying."""

import pytest

from sayso import NotFound
from sayso.testing import Simulation


@pytest.fixture
def world():
    return Simulation(["founder", "b", "c"], seed=1)


def fates(cells):
    return {each.id: each.why for each in cells}


def test_earlier_versions_go_and_later_ones_stay(world):
    a, b, _ = world.nodes
    versions = [a.add("The PIN is 1", agent="ana")]
    versions += [a.revise(versions[-1].id, f"The PIN is {number}", agent="ana") for number in (2,)]
    versions += [a.revise(versions[-1].id, "The PIN is 2.", agent="ana")]
    first, second, third = versions
    planned = a.forget(second.id, dry_run=True)
    assert ([each.text for each in planned.erased], a.get(first.id).text) == ([second.text, first.text], first.text)
    done = a.forget(second.id)
    assert (fates(done.erased), fates(done.spared)) == ({second.id: "named", first.id: "earlier"}, {third.id: "later"})
    assert (done.complete, third.id[:8] in done.warnings[0]) == (False, True)
    world.settle()
    assert [each.text for each in b.history(third.id).versions] == ["", "", third.text]


def test_only_spares_all_else(world):
    a = world.nodes[0]
    first, copy = a.add("The PIN is 1"), a.add("The PIN is 2", agent="ben")
    done = a.forget(a.revise(first.id, "The PIN is 2").id, only=True)
    assert (len(done.erased), done.complete, copy.id[:8] in done.warnings[0]) == (1, True, True)
    assert (a.get(first.id).text, a.get(copy.id).text) == (first.text, copy.text)


def test_copies_that_the_caller_may_not_erase_are_named(world):
    _, b, c = world.nodes
    own, others, remote = b.add("Code 7", agent="ana"), b.add("code 7.", agent="ben"), c.add("Code 7", agent="cy")
    apart = b.add("Code 7", namespace="elsewhere")
    world.settle()
    assert fates(b.forget(own.id, agent="ana", dry_run=True).spared) == dict.fromkeys(
        (others.id, remote.id), "not_yours"
    )
    done = b.forget(own.id)
    assert (fates(done.erased)[others.id], fates(done.spared)) == ("copy", {remote.id: "other_node"})
    assert (done.complete, [hit.id for hit in b.search("code")].count(apart.id)) == (False, 1)


def test_other_keys_keep_their_values_and_their_past(world):
    a = world.nodes[0]
    records = [a.add("(not indexed)", key=f"user{number}", value={"n": number}) for number in range(2)]
    for key, states in (("web", ["up", "down"]), ("db", ["up"]), ("cache", ["cold", "down"])):
        for state in states:
            a.add(f"Status: {state}", key=key)
    assert len(a.forget(records[0].id).erased) == 1
    a.forget(a.lookup("web").id)
    left = sorted((cell.key, cell.text) for cell in a.cells(withdrawn=True))
    assert left == [("cache", "Status: cold"), ("db", "Status: up"), ("user1", "(not indexed)")]


def test_a_cell_ruled_wrong_is_no_earlier_version_of_the_winner(world):
    a = world.nodes[0]
    loser, winner = a.add("The port is 80", agent="ana"), a.add("The port is 90", agent="ben", wait=True)
    a.resolve(winner.disputes[0].id, "conflict", wrong=loser.id)
    assert fates(a.forget(winner.id).erased) == {winner.id: "named"}


def test_a_reason_goes_with_its_cell_whoever_signed_it_and_however_late_it_comes(world):
    a, b, c = world.nodes
    secret, other = b.add("The code is xyzzy", agent="ana"), b.add("The code is unset", agent="ben", wait=True)
    world.settle()
    a.resolve(other.disputes[0].id, "dismiss", reason="xyzzy was a test")
    world.settle()
    world.partition(c)
    c.retract(secret.id, reason="xyzzy leaked")
    world.crash(a)
    assert b.forget(secret.id).reasons == 1
    world.heal()
    world.restart(a)
    world.settle()
    for node in world.nodes:
        events = node.history(secret.id).events + node.history(other.id).events
        assert ({each.what for each in events} >= {"ruled", "retracted"}, "xyzzy" in repr(events)) == (True, False)


@pytest.mark.parametrize("known", [True, False])
def test_a_key_whose_holder_is_forgotten_is_vacant(world, known):
    a, b, c = world.nodes
    old = a.add("The region is eu", key="k", agent="ana")
    if known:
        world.settle()
    world.run(0.001)
    new = b.add("The region is us", key="k", agent="ben")
    world.settle()
    assert fates(b.forget(new.id, agent="ben").erased) == {new.id: "named"}
    world.settle()
    for node in (a, b, c):
        with pytest.raises(NotFound):
            node.lookup("k")
        assert (node.search("region"), node.ask("What is the region?").outcome) == ([], "unknown")
        assert (node.get(old.id).text, node.get(old.id).outdated) == (old.text, True)
    assert a.add(old.text, key="k", agent="ana").id == a.lookup("k").id


@pytest.mark.parametrize("only", [True, False])
def test_forgetting_a_middle_version_leaves_the_last_whatever_the_clock_said(world, only):
    a = world.nodes[0]
    world.skip(1 / 24, world.nodes[0])
    a.add("v1", key="k")
    world.skip(-1 / 24, world.nodes[0])
    world.restart(a)
    second, third = a.add("v2", key="k"), a.add("v3", key="k")
    assert third.written_at < a.history(third.id).versions[-1].written_at
    a.forget(second.id, only=only)
    assert a.lookup("k").id == third.id


def test_another_author_s_value_of_the_key_is_an_earlier_version_and_a_proposal_s_target_is_not(world):
    a = world.nodes[0]
    old, new = (a.add(text, agent=agent, key="k") for agent, text in (("ana", "PIN 1"), ("ben", "PIN 1, for now")))
    by_ben = a.forget(new.id, agent="ben", dry_run=True)
    assert (fates(by_ben.spared), by_ben.complete, len(by_ben.warnings)) == ({old.id: "not_yours"}, True, 1)
    assert fates(a.forget(new.id).erased) == {new.id: "named", old.id: "earlier"}
    note = a.add("Deploys are weekly", agent="ana")
    done = a.forget(a.revise(note.id, "Deploys need PIN 2", agent="ben").id)
    assert (len(done.erased), note.id[:8] in done.warnings[0], a.get(note.id).status) == (1, True, "live")


def test_what_others_wrote_of_a_copy_s_earlier_version_stays(world):
    a = world.nodes[0]
    secret, bystander = a.add("PIN 1", agent="ana"), a.add("Ask the desk", agent="cy")
    a.revise(a.add("Ask the desk", agent="ben").id, "PIN 1", agent="ben")
    assert (len(a.forget(secret.id).erased), a.get(bystander.id).status) == (3, "live")
