"""What one node's report can do, and what other nodes' opinions make of it."""

from sayso.node.memory import scores
from sayso.store import kinds


def opine(world, pair, node, contradicts):
    world.sign(f"sayso@{node}", kinds.Opinion(*pair, contradicts, "test"))


def outbacked_four_times(world):
    pairs = [world.dispute("ana@a", f"other-{number}@b") for number in range(4)]
    for _, new in pairs:
        world.confirm(new, "backer@b")
    return pairs


def test_a_dispute_stands_or_falls_with_the_majority_of_the_nodes_that_spoke(world, store):
    pair = world.dispute("ana@a", "ben@b")
    opine(world, pair, "a", False)
    assert ([dispute.stage for dispute in store.catch_up().conflicts()], store.scores()) == (["suspect"], {})
    opine(world, pair, "a", False)
    opine(world, pair, "b", True)
    assert ([dispute.stage for dispute in store.catch_up().conflicts()], store.scores()) == (["open"], {"ana@a": 0.45})


def test_a_rejected_report_is_gone_until_a_judge_says_otherwise(world, store):
    prior, new = pair = world.dispute("ana@a", "ben@b")
    for node in "ab":
        opine(world, pair, node, False)
    assert (store.catch_up().conflicts(), store.scores(), store.cell(prior).contradictions) == ([], {}, 0)
    world.rule(new, prior, "conflict", new)
    assert store.catch_up().scores() == {"ben@b": 0.45}


def test_one_other_node_s_word_takes_nobody_under_the_floor_until_it_is_seconded(world, store):
    pairs = outbacked_four_times(world)
    assert store.catch_up().scores()["ana@a"] == 0.4
    assert store.read(lambda reader: scores.ledger_of(reader, "ana")).entries[-1].limited_by == "unwitnessed"
    opine(world, pairs[2], "b", True)
    world.report(*pairs[3], by="a")
    assert store.catch_up().scores()["ana@a"] == 0.3


def test_a_cluster_with_one_detecting_node_can_take_its_word(world, store):
    outbacked_four_times(world)
    world.policy("contradiction.witnesses", 1)
    assert store.catch_up().scores()["ana@a"] == 0.3
