import pytest

from sayso.store import kinds, log
from sayso.store.errors import Invalid
from sayso.trust import policy, promotion
from sayso.trust.promotion import Refusal
from tests.support.world import NOW_US

CONFIRMERS = ["w@c", "x@c", "y@c", "z@c"]


def refusal(store, cell):
    shut = store.catch_up().read(lambda it: promotion.gate(it.txn, it.policy, log.cell(it.txn, cell), NOW_US))
    return shut and shut.refusal


def ruin(world, author):
    for _ in range(4):
        prior, new = world.dispute(author, "other@c")
        world.rule(new, prior, "conflict", prior)


def promoted(world, layer=1, confirmers=2, **facts):
    cell = world.cell("ana@a", **facts)
    world.confirm(cell, *CONFIRMERS[:confirmers])
    world.sign("sayso@a", kinds.Promoted(cell, layer, 7071))
    return cell


@pytest.mark.parametrize(
    ("kind", "confirmers", "layer"),
    [("decision", 1, 0), ("decision", 3, 1), ("decision", 4, 2), ("constraint", 4, 2), ("fact", 4, 1)],
)
def test_a_promoted_diff_gives_only_the_layer_that_the_cell_has_earned(world, store, kind, confirmers, layer):
    cell = promoted(world, 2, confirmers, type=kind)
    assert store.catch_up().cell(cell).layer == layer


def test_confirmers_open_the_gate_and_do_not_themselves_promote(world, store):
    cell = world.cell("ana@a")
    world.confirm(cell, "w@c")
    assert refusal(store, cell) is Refusal.UNCONFIRMED
    world.confirm(cell, "x@c")
    assert (refusal(store, cell), store.cell(cell).layer) == (None, 0)


def test_a_dispute_shuts_the_gate_only_while_the_other_author_is_trusted(world, store):
    cell, _ = world.dispute("ana@a", "ben@b")
    world.confirm(cell, "w@c", "x@c")
    assert refusal(store, cell) is Refusal.DISPUTED
    ruin(world, "ben@b")
    assert refusal(store, cell) is None


def test_the_gate_is_shut_to_an_author_of_low_trust(world, store):
    cell = promoted(world)
    ruin(world, "ana@a")
    assert refusal(store, cell) is Refusal.LOW_TRUST


def test_a_cell_ruled_wrong_falls_and_cannot_rise(world, store):
    cell = promoted(world)
    world.rule(world.cell("ben@b"), cell, "conflict", cell)
    assert (refusal(store, cell), store.cell(cell).layer) == (Refusal.RULED_WRONG, 0)


def test_a_cell_is_demoted_while_two_trusted_others_contradict_it(world, store):
    cell = promoted(world)
    for author in ("ben@b", "ana@a", "ben@b"):
        world.report(world.cell(author), cell)
    assert store.catch_up().cell(cell).layer == 1
    second = world.cell("cy@c")
    world.report(second, cell)
    assert store.catch_up().cell(cell).layer == 0
    world.retract(second, "cy@c")
    assert store.catch_up().cell(cell).layer == 1


def test_policy_reads_back_as_it_was_given():
    shown = policy.show(policy.Policy())
    assert (shown["trust.contradiction_penalty"], shown["trust.confirmation_reward"]) == (-0.05, 0.02)
    given = {**shown, "trust.tie_limit": "off", "judges": ["ana@a", "*@b"], "promotion.min_trust": 0.333}
    assert policy.show(policy.from_values({key: policy.parse(key, value) for key, value in given.items()})) == given


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("trust.confirmation_reward", "2"),
        ("trust.confirmation_reward", "0.0001"),
        ("trust.confirmation_reward", "nan"),
        ("trust.confirmation_reward", ""),
        ("trust.confirmation_reward", "off"),
        ("promotion.layer1_confirmers", "0"),
        ("contradiction.mode", "manual"),
        ("judges", "ana"),
        ("trust.colour", "1"),
    ],
)
def test_a_bad_policy_is_refused_by_name(key, value):
    with pytest.raises(Invalid, match=key):
        policy.parse(key, value)
