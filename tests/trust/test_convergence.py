"""Derived state is a pure function of the set of diffs."""

from collections import Counter
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sayso.detect.detector import Check, Neighbour, Note, PairFinding
from sayso.detect.protocols import Stance
from sayso.node.memory import checking, replica, scores, search
from sayso.node.memory.reviewing import review
from sayso.store import backlog, kinds, log, postings, ranking
from sayso.store.environment import Transaction
from sayso.store.limits import MAX_TIME_US
from sayso.store.tables import DERIVED_TABLES, Table
from sayso.trust import disputes, ledger, links, mentions, rules, standing, support, twins, updates
from sayso.trust.disputes import Dispute, Stage
from sayso.trust.ledger import Cause
from sayso.trust.nominations import Hint
from sayso.trust.state import decode
from tests.support.world import NOW_US, World

AUTHORS = ["ana@a", "ben@b", "cy@c", "dee@a", "owner@c"]
POLICIES = [
    ("trust.tie_limit", None),
    ("trust.tie_limit", 1),
    ("trust.influence_limit", None),
    ("trust.influence_limit", 70),
    ("trust.contradiction_penalty", 300),
    ("trust.confirmation_reward", 300),
    ("promotion.layer1_confirmers", 1),
    ("contradiction.mode", "review"),
    ("contradiction.mode", "auto"),
    ("judges", ("ben@*",)),
    ("contradiction.carried_by", ("about",)),
    ("trust.tie_limit", "nonsense"),
    *[("contradiction.updates", "dispute")] * 2,
    ("contradiction.updates", "replace"),
    ("promotion.min_trust", 480),
    ("promotion.min_trust", 510),
]
ACTS = ["cell"] * 3 + ["report"] * 5 + ["confirm"] * 4 + ["agree", "rule", "opine"] * 2
ACTS += ["supersede", "retract", "forget", "promote", "policy", "member", "keep", "undo"]
ACTS += ["restate"] * 4 + ["link"] * 3 + ["nominate"] * 2 + ["crowd"]
CHANGES = ["update"] * 4 + ["chain", "cycle", "object", "contrary", "raise", "back", "back", "again", "vote", "vote"]
ACTS += CHANGES
# The second mix is mostly of changes to a few cells, so that they meet each other.
MIXES = [ACTS, [*CHANGES * 2, "supersede", "restate", "retract", "agree", "rule", "undo", "policy"]]


@st.composite
def histories(draw):
    """Every kind of diff, at any time, by anyone, and about anything: other diffs and absent cells too."""
    world = World()
    rng = draw(st.randoms(use_true_random=True))
    cells = [world.cell(author, at=rng.randrange(10, 100)) for author in AUTHORS[:3]]
    rulings, undoable = [], [bytes(32)]

    def any_cell():
        return rng.choice(cells) if rng.random() < 0.95 else rng.choice([bytes(32), rng.choice(world.diffs).header.id])

    def author_of(cell):
        return next((diff.header.author for diff in world.diffs[3:] if diff.header.id == cell), "admin@admin")

    def write(author, at, **facts):
        """`said_us` may be before the writing or after it, and another cell's too."""
        said = rng.choice([None, None, None, None, 40, 500, rng.randrange(5, 120)])
        cells.append(world.cell(author, at=at, said_us=said, **facts))
        return cells[-1]

    def report(new, prior, at, update):
        pairs.append((new, prior))
        world.report(new, prior, by=rng.choice("abc"), at=at, update=update)

    pairs = [(cells[0], cells[1])]
    for act in rng.choices(rng.choice(MIXES), k=draw(st.integers(15, 60))):
        author, at = rng.choice(AUTHORS), rng.randrange(10, 100)
        match act:
            case "cell":
                odd = rng.choice([{}, {}, {}, {"type": "decision"}, {"namespace": "other"}, {"expires_us": 50}])
                odd = rng.choice([odd] * 6 + [{"consent": False}, {"type": "problem"}])
                write(author, at, **odd)
            case "supersede":
                replaced = any_cell()
                pairs.append((write(author, at, supersedes=replaced), replaced))
            case "update":
                prior = any_cell()
                report(write(author, at + 50, type=rng.choice(["fact"] * 3 + ["constraint"])), prior, at, True)
            case "chain":
                line = [any_cell(), *(write(rng.choice([author, *AUTHORS]), at + step) for step in (50, 60, 70))]
                for prior, new in pairwise(line):
                    report(new, prior, at, rng.random() < 0.8)
            case "cycle":
                ring = rng.sample(cells, rng.choice([2, 3]))
                for prior, new in pairwise([*ring, ring[0]]):
                    report(new, prior, at, True)
            case "again":  # A, B, and A again: as a new claim, or as a restatement.
                new, prior = rng.choice(pairs)
                by = author_of(prior).replace("admin@admin", author)
                again = write(
                    by, at + 150, **rng.choice([{}, {"restates": prior}, {"restates": prior, "type": "constraint"}])
                )
                report(again, rng.choice([new, new, prior]), at, True)
            case "vote":
                world.opine(*rng.choice(pairs), rng.choice("abc"), rng.random() < 0.8, rng.random() < 0.6, at)
            case "object":
                new, prior = rng.choice(pairs)
                undoable.append(
                    world.object(prior, new, rng.choice([author_of(prior), author]).replace("admin@admin", author), at)
                )
            case "contrary":
                for prior in rng.sample(cells, 3):
                    report(world.cell(author, at=at + 100), prior, at, False)
            case "raise":
                raised = rng.choice(pairs)[1]
                world.confirm(raised, *rng.sample(AUTHORS, rng.randint(0, 3)))
                world.sign(author, kinds.Promoted(raised, 1, 7071), at=at)
            case "back":
                world.sign(author, kinds.Confirmation(rng.choice(rng.choice(pairs))), at=rng.choice([at, 300]))
            case "restate":
                first = rng.choice([*rng.choice(pairs), any_cell()])
                its = author_of(first)
                odd = rng.choice([{}, {"supersedes": first}, {"supersedes": cells[-1]}, {"expires_us": at}])
                by = author if its == "admin@admin" or rng.random() < 0.1 else its
                pairs.append((write(by, at, restates=first, **odd), any_cell()))
            case "crowd":
                text, same = rng.choice(["yes", "no"]), []
                for step, by in enumerate(rng.sample(AUTHORS, rng.choice([2, 5]))):
                    later = world.cell(by, text, at + step, **rng.choice([{}] * 5 + [{"expires_us": 2 * NOW_US}]))
                    for earlier in same:
                        world.sign(by, kinds.Confirmation(earlier, later), at=at + step)
                    same.append(later)
                report(any_cell(), rng.choice([same[0], same[-1]]), at, rng.random() < 0.3)
                cells += same
            case "report":
                report(any_cell(), any_cell(), at, rng.random() < 0.3)
            case "opine":
                world.sign(author, kinds.Opinion(*rng.choice(pairs), rng.random() < 0.5, "test"), at=at)
            case "confirm":
                world.sign(author, kinds.Confirmation(any_cell()), at=at)
            case "agree":
                world.agree(any_cell(), any_cell(), rng.choice([None, "test"]))
            case "rule":
                pair, verdict = (
                    rng.choice(pairs),
                    rng.choice(["conflict", "replaces", "dismiss", "reopen", "unheard-of"]),
                )
                judge, overrides = rng.choice([author, "owner@c"]), tuple(rng.sample(rulings, min(len(rulings), 1)))
                rulings.append(world.rule(*pair, verdict, rng.choice([*pair, any_cell()]), judge, overrides, at))
            case "retract" | "forget":
                world.sign(author, kinds.Tombstone(any_cell(), act == "forget"), at=at)
            case "promote":
                world.sign(author, kinds.Promoted(any_cell(), rng.randint(1, 3), 7071), at=at)
            case "link":
                pairs.append(rng.choice([rng.choice(pairs), (any_cell(), any_cell())]))
                link = kinds.Link(pairs[-1][0], rng.choice([*links.VERBS, "unheard-of"]), pairs[-1][1])
                undoable.append(world.sign(author, link, at=at).header.id)
            case "nominate":
                pairs.append((any_cell(), any_cell()))
                world.sign("sayso@b", kinds.Nomination(*pairs[-1], rng.choice(list(Hint)).value, 800, "test"), at=at)
            case "keep":
                tombstones = [diff.header for diff in world.diffs if diff.header.kind == kinds.Tombstone.kind]
                mark = kinds.Kept(any_cell(), rng.choice(["stale", "island"]))
                if tombstones and rng.random() < 0.6:
                    declined = rng.choice(tombstones)
                    mark = kinds.Kept(declined.payload.target, "retraction", (declined.id,))
                undoable.append(world.sign(author, mark, at=at).header.id)
            case "undo":
                world.sign(author, kinds.Tombstone(rng.choice(undoable[-3:])), at=at)
            case "policy":
                world.policy(*rng.choice(POLICIES))
            case "member":
                world.member(rng.choice("abc"), rng.choice(["distrust", "trust"]), rng.choice([None, "ana", "sayso"]))
    return world, rng


def deliver_in_disorder(store, diffs, rng):
    """Shuffled, repeated, in batches of any size, and with restarts."""
    store.receive(store.world.admissions)
    queue = diffs + rng.choices(diffs, k=len(diffs) // 2)
    rng.shuffle(queue)
    while queue:
        size = rng.choice([1, 1, 1, 2, 5])
        store.receive(queue[:size])
        del queue[:size]
        if rng.random() < 0.05:
            store.restart()


def live_cells(txn):
    every = (header for header in log.headers(txn) if header.kind == kinds.Cell.kind)
    return [cell for cell in every if standing.load(txn, cell.id).status is standing.Status.LIVE]


def current_cells(reader):
    """As a reader finds them, and as the marks in the search indexes have them."""
    txn, live = reader.txn, live_cells(reader.txn)
    rows = set(ranking.current_rows(txn, None).tolist())
    indexed = {cell.id for cell in live if postings.row_of(txn, cell.position) in rows}
    assert indexed == {cell.id for cell in live if not disputes.is_outdated(txn, cell, MAX_TIME_US)}
    for cell in live:
        names = support.backers(txn, cell.id)
        assert names == [author for author in sorted({*AUTHORS, "sayso@c"}) if support.backs(txn, author, cell.id)]
        assert len(names) == standing.load(txn, cell.id).backing
    return {cell.id for cell in live if reader.is_current(cell)}


def longest_chain(reader):
    """In updates. Following them from any live cell must end at a current one."""

    def follow(cell, passed):
        assert cell.id not in passed, "a cycle"
        later = reader.moment.outdated_by(cell)
        assert later or reader.is_current(cell) or not reader.is_offered(cell)
        return max((1 + follow(each, {*passed, cell.id}) for each, _ in later), default=0)

    return max((follow(cell, set()) for cell in live_cells(reader.txn) if reader.moment.is_live(cell)), default=0)


def states_reached(reader):
    txn, policy = reader.txn, reader.policy
    yield from ["chain"] * (longest_chain(reader) >= 2)
    yield f"updates {policy.updates}"
    for dispute in (decode(row, Dispute) for _, row in txn.scan(Table.DISPUTES)):
        prior, new = sides = disputes.first_sides(txn, dispute)
        reports = mentions.of(txn, dispute.id, kinds.Contradiction)
        held_up = dispute.update and dispute.stage is Stage.OPEN and not dispute.outdates
        linked = any(link.payload.verb == "conflicts-with" for link in links.of(txn, reader.rules, dispute.id))
        states = {
            "updated": dispute.stage is Stage.UPDATED,
            "own clash outdates": dispute.outdates and not dispute.update,
            "superseded by another": dispute.outdates and new.payload.supersedes == prior.id,
            "named both ways": dispute.outdates and len({report.payload.new for report in reports}) == 2,
            "backdated": dispute.outdates and new.position < prior.position,
            "postdated": dispute.outdates and (prior.payload.said_us or 0) > new.time_us,
            "restatement outdated": dispute.outdates and dispute.prior != dispute.first_prior,
            "outvoted": dispute.edge and not dispute.update and any(report.payload.update for report in reports),
            "constraint": held_up and prior.payload.type == "constraint",
            "promoted": held_up and standing.load(txn, prior.id).promoted,
            "behind": held_up and updates.is_behind(txn, sides),
            "outbacked": held_up and not linked and dispute.penalty == (new.id, Cause.OUTBACKED),
            "low trust": held_up and ledger.score(txn, new.author) < policy.min_trust,
            "objected to": held_up and linked and dispute.penalty,
            "contrarian": dispute.penalty and dispute.penalty[1] is Cause.CONTRARIAN,
            "ruled": dispute.update and dispute.ruling,
            "behind its twins": dispute.edge
            and any(standing.load(txn, each.id).repeats >= twins.FRONT for each in sides),
        }
        yield from (state for state, reached in states.items() if reached)


def test_any_order_gives_one_state_and_one_set_of_current_cells_which_are_those_of_a_rebuild():
    reached = Counter()

    @given(histories())
    def check(history):
        reached.update(converge(*history))

    check()
    assert len(reached) == 20, reached  # All that `states_reached` names.


def converge(world, rng):
    """Returns the states that the history ends in."""
    tables = [Table.TWINS, *(table for table in DERIVED_TABLES if table is not Table.STATE)]
    with world.store() as orderly, world.store() as disorderly:
        orderly.catch_up()
        deliver_in_disorder(disorderly, world.diffs, rng)
        incremental = disorderly.rows(*tables, Table.HEADERS, Table.BODIES), disorderly.state_hash()
        assert incremental == (orderly.rows(*tables, Table.HEADERS, Table.BODIES), orderly.state_hash())
        assert orderly.read(lambda reader: review(reader, None, 999)) == disorderly.read(
            lambda reader: review(reader, None, 999)
        )
        current = orderly.read(current_cells)
        assert disorderly.read(current_cells) == current
        disorderly.rebuild()
        assert incremental == (disorderly.rows(*tables, Table.HEADERS, Table.BODIES), disorderly.state_hash())
        assert disorderly.read(current_cells) == current
        return orderly.read(lambda reader: set(states_reached(reader)))


def is_by_a_model(diff):
    payload = diff.header.payload
    return isinstance(payload, kinds.Contradiction | kinds.Opinion | kinds.Nomination) or (
        isinstance(payload, kinds.Confirmation) and payload.detector is not None
    )


def edges_counters_layers_and_scores(store):
    def look(reader):
        every = (decode(row, Dispute) for _, row in reader.txn.scan(Table.DISPUTES))
        cells = search.newest_first(reader, search.Filter(), True, None, 1000)
        marks = {cell.id: (cell.contradictions, cell.layer, cell.status, cell.backers, cell.outdated) for cell in cells}
        return {dispute.id for dispute in every if dispute.edge}, marks

    return store.read(look), store.scores()


@given(histories())
def test_in_review_mode_no_model_moves_an_edge_a_counter_a_layer_or_a_score(history):
    world, rng = history
    world.sign("admin@admin", kinds.Policy("contradiction.mode", "review"), at=1000)
    with world.store() as with_models, world.store() as without:
        deliver_in_disorder(with_models, world.diffs, rng)
        without.receive([diff for diff in world.diffs if not is_by_a_model(diff)])
        assert edges_counters_layers_and_scores(with_models) == edges_counters_layers_and_scores(without)


def test_in_auto_mode_a_model_does_move_them(world, store):
    world.dispute("ana@a", "ben@b")
    with world.store() as without:
        without.receive([diff for diff in world.diffs if not is_by_a_model(diff)])
        assert edges_counters_layers_and_scores(store.catch_up()) != edges_counters_layers_and_scores(without)


@given(histories())
def test_no_history_takes_a_ledger_past_its_limits(history):
    world, rng = history
    with world.store() as store:
        deliver_in_disorder(store, world.diffs, rng)
        with store.database.read() as txn:
            policy = rules.load(txn).policy
            for account in ledger.accounts(txn):
                score, ties, influence, paid = 500, 0, Counter(), Counter()
                for _, entry in ledger.entries(txn, account.author):
                    score += entry.change
                    ties += entry.cause is Cause.CONTRADICTED and entry.change != 0
                    influence[entry.by] += entry.change * (entry.cause is not Cause.RULED_WRONG)
                    paid[entry.cell] -= min(0, entry.change)
                    assert 0 <= score <= 1000
                    assert policy.tie_limit is None or ties <= policy.tie_limit
                    assert policy.influence_limit is None or abs(influence[entry.by]) <= policy.influence_limit
                    assert paid[entry.cell] <= policy.contradiction_penalty
                assert score == account.score


@given(
    st.lists(st.tuples(st.sampled_from("abc"), st.integers(1, 1000), st.booleans()), min_size=1, max_size=8),
    st.randoms(use_true_random=True),
)
def test_one_edge_and_one_penalty_however_a_pair_is_reported(reporters, rng):
    world = World()
    prior, new = world.cell("ana@a"), world.cell("ben@b")
    reports = [
        world.report(*((prior, new) if backwards else (new, prior)), by=node, at=at, confidence=at)
        for node, at, backwards in reporters
    ]
    in_order = sorted((report.header for report in reports), key=lambda header: header.position)
    first = min({header.node: header for header in in_order}.values(), key=in_order.index)  # Of each node's latest.
    with world.store() as store:
        deliver_in_disorder(store, world.diffs, rng)
        (dispute,) = store.conflicts()
        assert (dispute.new.id, dispute.prior.id) == (new.hex(), prior.hex())
        assert (dispute.reported_by, dispute.confidence) == (first.node, first.payload.confidence / 1000)
        assert (dispute.prior.contradictions, dispute.new.contradictions) == (1, 0)
        assert store.scores() == {"ana@a": 0.45}
        assert len(store.rows(Table.LEDGER)[Table.LEDGER]) == 1


def test_the_hash_tells_apart_the_same_diffs_derived_differently(world, store, monkeypatch):
    world.dispute("ana@a", "ben@b")
    right = store.catch_up().state_hash()
    monkeypatch.setattr("sayso.trust.disputes.who_pays", lambda txn, sides: None)
    store.rebuild()
    assert store.state_hash() != right


def test_state_that_another_release_derived_is_rebuilt_on_opening(world, store):
    world.dispute("ana@a", "ben@b")
    right = store.catch_up().state_hash()
    store.database.write(lambda txn: (txn.clear(Table.ACCOUNTS), txn.put(Table.META, b"derived", b"0")))
    store.restart()
    assert (store.scores(), store.state_hash()) == ({"ana@a": 0.45}, right)


def test_the_four_effects_of_a_contradiction_are_all_or_nothing(world, store, monkeypatch):
    """The transaction in which a node records its own finding is cut short at each of its writes in turn."""
    prior, new = world.cell("ana@a"), world.cell("ben@b")
    store.catch_up()
    node = replica.Replica("c", world.signers["c"].key, world.admin.public, lambda: None, lambda: 500, bytes)
    ticket = store.read(lambda reader: list(backlog.tickets(reader.txn, Table.UNEMBEDDED))[-1])
    check = Check((PairFinding(Neighbour(prior, Note("", None), True), Stance.CONTRADICTS, 0.9, 0.9),), 1)
    before, put, allowed = store.rows(*Table), Transaction.put, 0

    def put_until_interrupted(*arguments):
        if next(puts, None) is None:
            raise InterruptedError
        put(*arguments)

    monkeypatch.setattr(Transaction, "put", put_until_interrupted)
    while True:
        puts = iter(range(allowed))
        try:
            store.database.write(lambda txn: checking.record(replica.Change(node, txn), ticket, check, "test"))
            break
        except InterruptedError:
            assert store.rows(*Table) == before
            allowed += 1

    (dispute,) = store.conflicts()
    assert allowed > 4
    assert (dispute.new.id, dispute.prior.contradictions, dispute.reported_by) == (new.hex(), 1, "c")
    assert store.scores() == {"ana@a": 0.45}


@pytest.mark.parametrize("late", [0, 1, 2])
def test_a_late_entry_takes_its_place_and_the_tail_is_folded_again(world, store, late):
    disputes = [(world.cell("ana@a"), world.cell(author)) for author in ("ben@b", "cy@c", "dee@a")]
    for prior, new in [*disputes[:late], *disputes[late + 1 :], disputes[late]]:
        world.report(new, prior)
    entries = store.catch_up().read(lambda reader: scores.ledger_of(reader, "ana")).entries
    assert [(entry.by, entry.change, entry.limited_by) for entry in entries] == [
        ("ben@b", -0.05, None),
        ("cy@c", -0.05, None),
        ("dee@a", 0, "tie_limit"),
    ]
