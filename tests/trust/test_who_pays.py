"""The table of penalties in docs/trust.md, row by row, and the rewards."""

import pytest


def test_with_equal_backing_the_earlier_author_pays_for_two_disputes_at_most(world, store):
    world.dispute("ana@a", "ben@b")
    assert store.catch_up().scores() == {"ana@a": 0.45}
    world.dispute("ana@a", "cy@c")
    world.dispute("ana@a", "dee@a")
    assert store.catch_up().scores() == {"ana@a": 0.4}


def test_a_cell_pays_once_however_many_contradict_it(world, store):
    prior, _ = world.dispute("ana@a", "ben@b")
    world.report(world.cell("cy@c"), prior)
    assert store.catch_up().scores() == {"ana@a": 0.45}
    assert store.cell(prior).contradictions == 2


def test_the_side_with_fewer_backers_pays_and_withdrawing_refunds_nothing(world, store):
    prior, new = world.dispute("ana@a", "ben@b")
    world.confirm(prior, "cy@c")
    assert store.catch_up().scores() == {"ana@a": 0.52, "ben@b": 0.45}
    world.retract(new, "ben@b")
    world.cell("ana@a", supersedes=prior)
    assert store.catch_up().scores() == {"ana@a": 0.52, "ben@b": 0.45}
    assert store.conflicts() == []


def test_a_lone_dissenter_is_refunded_when_the_backed_cell_gives_way(world, store):
    prior, new = world.dispute("ana@a", "ben@b")
    world.confirm(prior, "cy@c")
    world.retract(prior, "ana@a")
    world.retract(new, "ben@b")
    assert store.catch_up().scores() == {"ana@a": 0.52}


def test_an_author_at_odds_with_itself_pays_nothing(world, store):
    world.dispute("ana@a", "ana@a")
    assert store.catch_up().scores() == {}
    assert len(store.conflicts()) == 1


@pytest.mark.parametrize(("side", "author"), [(0, "ana@a"), (1, "ben@b"), (0, "owner@c")])
@pytest.mark.parametrize("how", ["retracted", "superseded"])
def test_with_equal_backing_withdrawing_either_cell_closes_the_dispute(world, store, side, author, how):
    cell = world.dispute("ana@a", "ben@b")[side]
    world.retract(cell, author) if how == "retracted" else world.cell(author, supersedes=cell)
    assert (store.catch_up().scores(), store.conflicts(), store.cell(cell).status) == ({}, [], how)


def test_conceding_costs_nothing(world, store):
    prior, new = world.dispute("ana@a", "ben@b")
    world.agree(new, by=world.cell("ana@a", supersedes=prior))
    assert store.catch_up().scores() == {"ben@b": 0.52}


def test_another_agent_cannot_withdraw_a_cell(world, store):
    prior, _ = world.dispute("ana@a", "ben@b")
    world.retract(prior, "ben@b")
    world.cell("dee@a", supersedes=prior)
    assert (store.catch_up().cell(prior).status, store.scores()) == ("live", {"ana@a": 0.45})


@pytest.mark.parametrize(
    ("verdict", "against", "scores", "statuses"),
    [
        ("conflict", 0, {"ana@a": 0.45}, ["wrong", "live"]),
        ("conflict", 1, {"ben@b": 0.45}, ["live", "wrong"]),
        ("replaces", 0, {}, ["archived", "live"]),
        ("dismiss", None, {}, ["live", "live"]),
    ],
)
def test_a_ruling_settles_the_dispute(world, store, verdict, against, scores, statuses):
    cells = prior, new = world.dispute("ana@a", "ben@b")
    world.rule(new, prior, verdict, None if against is None else cells[against])
    world.report(new, prior, by="a")
    assert (store.catch_up().scores(), store.conflicts()) == (scores, [])
    assert [store.cell(cell).status for cell in cells] == statuses


def test_a_ruling_overrides_those_it_names_whatever_their_time(world, store):
    prior, new = world.dispute("ana@a", "ben@b")
    from_the_future = world.rule(new, prior, "conflict", new, at=10**15)
    dismissal = world.rule(new, prior, "dismiss", by="owner@a")
    assert store.catch_up().scores() == {"ben@b": 0.45}
    world.rule(new, prior, "reopen", overrides=(from_the_future, dismissal))
    assert (store.catch_up().scores(), len(store.conflicts())) == ({"ana@a": 0.45}, 1)


def test_only_the_judges_named_in_policy_rule(world, store):
    prior, new = world.dispute("ana@a", "ben@b")
    world.rule(new, prior, "dismiss", by="ana@a")
    assert len(store.catch_up().conflicts()) == 1
    world.policy("judges", ("ana@*",))
    assert store.catch_up().conflicts() == []


def test_a_reward_is_earned_once_per_cell_and_other_author(world, store):
    cell = world.cell("ana@a")
    world.confirm(cell, "ben@b", "ben@b", "ana@a")
    world.agree(cell, by=world.cell("ben@b"))
    assert (store.catch_up().scores(), store.cell(cell).backers) == ({"ana@a": 0.52}, ["ben@b"])


def test_agreeing_cells_back_each_other_while_live_and_only_the_earlier_earns(world, store):
    earlier, later = world.cell("ana@a"), world.cell("ben@b")
    world.agree(later, by=earlier)
    assert store.catch_up().scores() == {"ana@a": 0.52}
    assert (store.cell(earlier).backers, store.cell(later).backers) == (["ben@b"], ["ana@a"])
    world.retract(later, "ben@b")
    assert (store.catch_up().cell(earlier).backers, store.scores()) == ([], {"ana@a": 0.52})


def test_one_author_moves_another_by_a_tenth_at_most_unless_the_limits_are_off(world, store):
    for _ in range(7):
        world.confirm(world.cell("ana@a"), "ben@b")
        world.dispute("cy@c", "ben@b")
    for _ in range(15):  # Without these, ben would be a contrarian.
        world.cell("ben@b")
    assert store.catch_up().scores() == {"ana@a": 0.6, "cy@c": 0.4}
    world.policy("trust.tie_limit", None)
    assert store.catch_up().scores() == {"ana@a": 0.6, "cy@c": 0.4}
    world.policy("trust.influence_limit", None)
    assert store.catch_up().scores() == {"ana@a": 0.64, "cy@c": 0.15}


def test_rulings_are_not_limited(world, store):
    for _ in range(12):
        prior, new = world.dispute("ana@a", "ben@b")
        world.rule(new, prior, "conflict", new)
    assert store.catch_up().scores() == {"ben@b": 0}


def test_a_cell_that_had_expired_or_is_elsewhere_is_not_in_dispute(world, store):
    world.report(world.cell("ben@b", at=200), world.cell("ana@a", at=100, expires_us=150))
    world.report(world.cell("ben@b"), world.cell("ana@a", namespace="other"))
    assert (store.catch_up().scores(), store.conflicts(now_us=0)) == ({}, [])


def test_expiry_ends_a_dispute_when_it_is_read(world, store):
    prior = world.cell("ana@a", expires_us=500)
    world.report(world.cell("ben@b"), prior)
    assert len(store.catch_up().conflicts(now_us=499)) == 1
    assert (store.conflicts(now_us=500), store.cell(prior, now_us=500).status) == ([], "expired")


def test_in_review_mode_a_model_moves_nothing_until_a_judge_rules(world, store):
    world.policy("contradiction.mode", "review")
    prior, new = world.dispute("ana@a", "ben@b")
    world.agree(prior, by=world.cell("cy@c"))
    (suspect,) = store.catch_up().conflicts()
    assert (suspect.stage, suspect.prior.contradictions, suspect.prior.backers) == ("suspect", 0, [])
    assert store.scores() == {}
    world.rule(new, prior, "conflict", prior)
    assert (store.catch_up().scores(), store.cell(prior).contradictions) == ({"ana@a": 0.45}, 1)


@pytest.mark.parametrize(("node", "agent"), [("b", None), ("b", "ben"), ("c", None)])
def test_distrust_makes_what_was_signed_stop_counting_and_is_reversible(world, store, node, agent):
    world.dispute("ana@a", "ben@b")
    world.member(node, "distrust", agent)
    assert (store.catch_up().scores(), store.conflicts()) == ({}, [])
    world.member(node, "trust", agent)
    assert store.catch_up().scores() == {"ana@a": 0.45}


def test_only_the_later_cell_s_node_can_say_that_it_repeats_another(world, store):
    lie = world.cell("eve@c")
    world.agree(lie, by=world.cell("ana@a"), detector=None)
    assert (store.catch_up().cell(lie).backers, store.scores()) == ([], {})
