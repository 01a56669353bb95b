"""The table of updates, row by row, and what turns an update into a dispute."""

import pytest

from sayso import Refused
from sayso.node.memory import scores
from sayso.node.memory.reviewing import review
from sayso.testing import Simulation


def outdated(store, *cells):
    return [store.catch_up().cell(cell).outdated for cell in cells]


def queued(store):
    return len(store.catch_up().read(lambda reader: review(reader, None, 99)).items)


def causes(store, agent):
    entries = store.catch_up().read(lambda reader: scores.ledger_of(reader, agent)).entries
    return [entry.cause for entry in entries]


def ruin(world, author):
    """Three rulings take it to 0.35."""
    for _ in range(3):
        right, wrong = world.cell("owner@c"), world.cell(author)
        world.rule(wrong, right, "conflict", against=wrong)


ANSWERED, IN_CONFLICT = ("answer", ["new"], ["old"]), ("conflict", ["new", "old"], [])
FIRST, CHANGE, CLASH = "The port is 80", "The port is now 8080", "The port is 8080"


class Story:
    """Ana writes first, on one node. What comes of it is read on a third."""

    def __init__(self, **policy):
        self.simulation = Simulation(3, policy={key.replace("__", "."): value for key, value in policy.items()})
        self.a, self.b, self.c = self.simulation.nodes
        self.names = {}

    def write(self, name, node, text, agent, **options):
        cell = node.add(text, agent=agent, **options)
        self.names[cell.id] = name
        self.simulation.settle()
        return cell.id

    def outcome(self):
        """What `ask` says, who has paid, and how many pairs await a judge."""
        self.simulation.settle()
        answer = self.c.ask("What is the port?")
        cells, earlier = (sorted(self.names[cell.id] for cell in each) for each in (answer.cells, answer.earlier))
        ledgers = (self.c.ledger(each.author) for each in self.c.trust())
        paying = [ledger.author for ledger in ledgers if any(entry.change < 0 for entry in ledger.entries)]
        return (answer.outcome, cells, earlier), paying, len(self.c.review().items)


@pytest.mark.parametrize(("text", "key"), [(CHANGE, None), (CLASH, "port")])
def test_an_update_or_a_write_to_the_key_is_the_answer_and_costs_nothing(text, key):
    story = Story()
    old = story.write("old", story.a, FIRST, "ana", key=key)
    story.write("new", story.b, text, "ben", key=key)
    assert story.outcome() == (ANSWERED, [], 0)
    assert story.c.get(old).contradictions == 1
    with pytest.raises(Refused, match="out of date"):
        story.c.promote(old)


@pytest.mark.parametrize(("text", "key"), [(CHANGE, None), (CLASH, "port")])
@pytest.mark.parametrize("cell", ["constraint", "promoted", "better backed"])
def test_an_update_of_another_author_s_protected_cell_is_a_conflict_that_costs_nothing(cell, text, key):
    story = Story()
    old = story.write("old", story.a, FIRST, "ana", key=key, type="constraint" if cell == "constraint" else "fact")
    backers = {"constraint": [], "promoted": ["cy", "dee"], "better backed": ["cy"]}[cell]
    for agent in backers:
        story.c.confirm(old, agent=agent)
    story.simulation.run(10)
    new = story.write("new", story.b, text, "ben", key=key)
    for agent in backers if cell == "promoted" else ():  # So that it is not for its backers that the cell stands.
        story.c.confirm(new, agent=agent)
    assert story.outcome() == (IN_CONFLICT, [], 1)
    assert story.c.get(old).layer == (cell == "promoted")


def test_a_clash_by_one_author_is_answered_by_the_later_and_awaits_a_judge():
    story = Story()
    story.write("old", story.a, FIRST, "ana")
    story.write("new", story.a, CLASH, "ana")
    assert story.outcome() == (ANSWERED, [], 1)


def test_a_clash_by_two_authors_is_a_conflict_for_which_the_earlier_pays():
    story = Story()
    story.write("old", story.a, FIRST, "ana")
    story.write("new", story.b, CLASH, "ben")
    assert story.outcome() == (IN_CONFLICT, ["ana@n0"], 1)


@pytest.mark.parametrize(("later_file", "answer"), [("notes.md", IN_CONFLICT), ("other.md", ANSWERED)])
def test_the_lines_of_one_imported_file_have_no_order_in_time(later_file, answer):
    story = Story()
    story.write("old", story.a, FIRST, "ana", source="notes.md:1")
    story.write("new", story.a, CLASH, "ana", source=f"{later_file}:9")
    assert story.outcome() == (answer, [], 1)


@pytest.mark.parametrize(
    ("policy", "paying"), [({"contradiction__updates": "dispute"}, ["ana@n0"]), ({"contradiction__mode": "review"}, [])]
)
def test_a_policy_can_leave_every_update_to_a_judge(policy, paying):
    story = Story(**policy)
    story.write("old", story.a, FIRST, "ana")
    story.write("new", story.b, CHANGE, "ben")
    assert story.outcome() == (IN_CONFLICT, paying, 1)
    story.simulation.set_policy({"contradiction.updates": "replace", "contradiction.mode": "auto"})
    assert story.outcome() == (ANSWERED, [], 0)


def test_an_update_holds_only_while_its_author_is_trusted(world, store):
    new = world.update(old := world.cell("ana@a"), "ben@b")
    assert (outdated(store, old), queued(store)) == ([True], 0)
    ruin(world, "ben@b")
    assert (outdated(store, old), queued(store), store.scores()) == ([False], 1, {"ben@b": 0.35})
    world.confirm(new, "cy@c", "dee@a", "eve@a")
    assert (outdated(store, old), queued(store)) == ([True], 0)


def test_an_author_may_update_its_own_constraint_whatever_its_trust(world, store):
    ruin(world, "ana@a")
    world.update(old := world.cell("ana@a", type="constraint"), "ana@a")
    assert outdated(store, old) == [True]


def test_most_of_the_nodes_that_back_a_report_decide_its_kind(world, store):
    new = world.update(old := world.cell("ana@a"), "ben@b")
    world.opine(new, old, by="a")
    assert (outdated(store, old), store.scores()) == ([False], {"ana@a": 0.45})
    world.opine(new, old, by="b", update=True)
    assert (outdated(store, old), store.scores()) == ([True], {})
    for node in "ab":
        world.opine(new, old, by=node, contradicts=False)
    assert (outdated(store, old), store.cell(old).contradictions) == ([False], 0)


def test_a_report_that_the_earlier_cell_updates_the_later_is_a_clash(world, store):
    old, new = world.cell("ana@a"), world.cell("ben@b")
    world.report(old, new, update=True)
    assert (outdated(store, old, new), len(store.conflicts())) == ([False, False], 1)


def test_an_update_pays_only_once_the_earlier_cell_is_ahead_and_has_been_backed_since(world, store):
    world.confirm(old := world.cell("ana@a"), "cy@c")
    new = world.update(old, "ben@b")
    assert (outdated(store, old), causes(store, "ben")) == ([False], [])
    world.confirm(old, "dee@a")
    assert (causes(store, "ben"), store.scores()["ben@b"]) == (["outbacked"], 0.45)
    world.confirm(new, "eve@a", "fay@a")
    assert (outdated(store, old), causes(store, "ben")) == ([True], ["confirmed"] * 2)


def test_an_author_who_backed_the_old_value_can_report_its_change(world, store):
    world.confirm(old := world.cell("ana@a"), "ben@b")
    world.update(old, "ben@b")
    assert outdated(store, old) == [True]


@pytest.mark.parametrize(("by", "holds"), [("ana@a", True), ("owner@c", True), ("cy@c", False)])
def test_the_displaced_author_or_a_judge_makes_an_ordinary_dispute_by_objecting(world, store, by, holds):
    new = world.update(old := world.cell("ana@a"), "ben@b")
    objection = world.object(old, new, by)
    assert (outdated(store, old), queued(store), store.scores()) == ([not holds], 1, {"ana@a": 0.45} if holds else {})
    world.retract(objection, by)
    assert (outdated(store, old), queued(store), store.scores()) == ([True], 0, {})


@pytest.mark.parametrize("how", ["retracted", "dismissed", "ruled wrong"])
def test_a_cell_is_current_again_when_its_update_falls(world, store, how):
    new = world.update(old := world.cell("ana@a"), "ben@b")
    assert outdated(store, old) == [True]
    if how == "retracted":
        world.retract(new, "ben@b")
    else:
        world.rule(new, old, *(["dismiss"] if how == "dismissed" else ["conflict", new]))
    assert (outdated(store, old), store.scores()) == ([False], {"ben@b": 0.45} if how == "ruled wrong" else {})


@pytest.mark.parametrize(("kind", "gives_way"), [("fact", True), ("constraint", False)])
def test_revising_another_author_s_cell_is_an_update_that_needs_no_model(world, store, kind, gives_way):
    world.cell("ben@b", supersedes=(old := world.cell("ana@a", type=kind)))
    assert (outdated(store, old), queued(store), store.scores()) == ([gives_way], int(not gives_way), {})


def test_a_chain_ends_at_its_last_cell_which_may_say_what_the_first_did(world, store):
    red = world.cell("ana@a", "Main is red")
    green = world.update(red, "ben@b", "Main is now green")
    again = world.update(green, "ana@a", "Main is red")
    assert outdated(store, red, green, again) == [True, True, False]


@pytest.mark.parametrize(("said_us", "expected"), [(50, [False, True]), (150, [True, False]), (999, [True, False])])
def test_when_a_cell_was_true_orders_a_pair_and_is_never_later_than_its_writing(world, store, said_us, expected):
    first = world.cell("ana@a", at=100, said_us=5000)
    world.report(world.cell("ana@a", at=200, said_us=said_us), first)
    assert outdated(store, first, world.diffs[-2].header.id) == expected


@pytest.mark.parametrize("against", ["the update", "its original"])
def test_a_report_that_names_a_restatement_makes_no_cycle(world, store, against):
    first = world.cell("ana@a")
    second = world.update(first, "ben@b") if against == "the update" else first
    again = world.update(second, "ana@a", restates=first)
    assert outdated(store, second, again) == [False, against == "the update"]


def test_an_update_of_a_restatement_follows_that_cell_s_own_backers(world, store):
    new = world.update(again := world.cell("ana@a", restates=world.cell("ana@a")), "ben@b")
    for cell in (again, new):
        world.confirm(cell, "cy@c")
    assert outdated(store, again) == [True]
    world.confirm(again, "dee@a")
    assert (outdated(store, again), causes(store, "ben")) == ([False], ["confirmed"])


def test_a_constraint_that_is_said_again_as_a_fact_stands_until_it_is_withdrawn(world, store):
    again = world.cell("ana@a", restates=(rule := world.cell("ana@a", type="constraint")))
    world.update(rule, "ben@b")
    assert outdated(store, rule, again) == [False, False]
    world.retract(rule, "ana@a")
    assert outdated(store, again) == [True]


def test_from_its_third_unbacked_contradiction_a_contrarian_pays_for_them_all(world, store):
    pairs = [world.dispute(author, "ben@c") for author in ("ana@a", "cy@c")]
    assert store.catch_up().scores() == {"ana@a": 0.45, "cy@c": 0.45}
    world.dispute("dee@a", "ben@c")
    assert (causes(store, "ben"), store.scores()) == (["contrarian"] * 3, {"ben@c": 0.35})
    world.confirm(pairs[0][1], "eve@a")
    assert store.catch_up().scores() == {"ana@a": 0.45, "ben@c": 0.52, "cy@c": 0.45, "dee@a": 0.45}


@pytest.mark.parametrize(("other_cells", "is_one"), [(6, True), (7, False)])
def test_a_busy_author_with_a_few_false_alarms_is_no_contrarian(world, store, other_cells, is_one):
    for author in ("ana@a", "cy@c", "dee@a"):
        world.dispute(author, "ben@c")
    for _ in range(other_cells):
        world.cell("ben@c")
    assert causes(store, "ben") == ["contrarian"] * 3 * is_one


def test_an_author_who_only_reports_changes_is_no_contrarian_until_they_are_objected_to(world, store):
    olds = {author: world.cell(author) for author in ("ana@a", "cy@c", "dee@a")}
    news = {author: world.update(old, "ben@c") for author, old in olds.items()}
    assert store.catch_up().scores() == {}
    for author, old in olds.items():
        world.object(old, news[author], author)
    assert store.catch_up().scores() == {"ben@c": 0.35}


def test_nobody_is_a_contrarian_where_updates_are_disputes(world, store):
    world.policy("contradiction.updates", "dispute")
    for author in ("ana@a", "cy@c", "dee@a"):
        world.update(world.cell(author), "ben@c")
    assert store.catch_up().scores() == {"ana@a": 0.45, "cy@c": 0.45, "dee@a": 0.45}
