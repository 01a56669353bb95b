"""What derivation passes over unread, in a long ledger or at a much-disputed cell, would not have changed."""

from collections import Counter
from itertools import product
from random import Random

import pytest
from msgspec import msgpack
from msgspec.structs import replace

from sayso import Draft
from sayso.node.memory import backing
from sayso.store import kinds
from sayso.store.diff import position_of
from sayso.store.environment import Transaction
from sayso.store.memory import MemoryStore
from sayso.store.tables import DERIVED_TABLES, Table
from sayso.testing import Simulation
from sayso.trust import ledger, support
from sayso.trust.ledger import Cause, Entry, Ledgers, Limit
from sayso.trust.policy import Policy
from sayso.trust.rules import Rules
from sayso.trust.state import State, state_hash

POLICIES = [
    Policy(confirmation_reward=60, contradiction_penalty=90, influence_limit=130),  # Four givers just reach the top.
    Policy(confirmation_reward=125, contradiction_penalty=250, influence_limit=250, tie_limit=None),
    Policy(confirmation_reward=150, contradiction_penalty=400, influence_limit=None),
    Policy(),
    Policy(confirmation_reward=0),
    Policy(influence_limit=0),
]


def store_under(policy):
    store = MemoryStore()
    store.write(lambda txn: txn.put(Table.STATE, b"rules", msgpack.encode(Rules(policy))))
    return store


def edit(store, policy, entered=(), struck=()):
    """Each is a time and an entry of ana's."""

    def work(txn):
        state = State(txn)
        ledgers = Ledgers(state, policy)
        for change, rows in ((ledgers.strike, struck), (ledgers.enter, entered)):
            for at, entry in rows:
                change("ana", position_of(at, bytes(32)), entry)
        ledgers.fold()
        state.finish()

    store.write(work)


def folded_plainly(policy, entries):
    score, ties, influence, paid = 500, 0, Counter(), Counter()
    for entry in entries:
        sign, tie = 1 if entry.cause is Cause.CONFIRMED else -1, entry.cause is Cause.CONTRADICTED
        rooms = {None: policy.confirmation_reward if sign > 0 else policy.contradiction_penalty}
        if sign < 0:
            rooms[Limit.ONCE_PER_CELL] = policy.contradiction_penalty - paid[entry.cell]
        if tie and ties == policy.tie_limit:
            rooms[Limit.TIE_LIMIT] = 0
        if policy.influence_limit is not None and entry.cause is not Cause.RULED_WRONG:
            rooms[Limit.INFLUENCE_LIMIT] = policy.influence_limit - sign * influence[entry.by]
        if policy.influence_limit is not None and entry.unwitnessed:
            rooms[Limit.UNWITNESSED] = max(0, score - policy.min_trust)
        rooms[Limit.END_OF_SCALE] = 1000 - score if sign > 0 else score
        limit = min(rooms, key=rooms.get)
        change = sign * rooms[limit]
        score, ties = score + change, ties + (tie and change != 0)
        influence[entry.by] += change * (entry.cause is not Cause.RULED_WRONG)
        paid[entry.cell] -= min(0, change)
        yield replace(entry, change=change, limited_by=limit)


@pytest.mark.parametrize("policy", POLICIES)
def test_a_ledger_edited_anywhere_is_as_if_folded_plainly_from_the_start(policy):
    for seed in range(6):
        rng, store, held = Random(seed), store_under(policy), {}
        givers = "bcdefgh"[: 2 + seed % 6]
        for size in [40] + [1, 1, 3] * 10:
            times = rng.sample(range(80), size)
            struck = [(at, held.pop(at)) for at in times if at in held]
            for at in times[rng.randrange(2) :]:
                cause = rng.choice([Cause.CONFIRMED] * 8 + list(Cause))
                dispute = None if cause is Cause.CONFIRMED else bytes(32)
                cell, unwitnessed = bytes([rng.randrange(6)]) * 32, bool(dispute) and rng.random() < 0.3
                held[at] = Entry(cause, cell, rng.choice(givers), dispute, unwitnessed)
            edit(store, policy, [(at, held[at]) for at in times if at in held], struck)
            expected = list(folded_plainly(policy, (held[at] for at in sorted(held))))
            assert [entry for _, entry in ledger.entries(store, "ana")] == expected, seed
            assert ledger.score(store, "ana") == 500 + sum(entry.change for entry in expected)
        at_once = store_under(policy)
        edit(at_once, policy, held.items())
        assert state_hash(store) == state_hash(at_once)


def count_reads(monkeypatch, kind):
    """Rows read from each table, from now on."""
    reads, get, scan = Counter(), kind.get, kind.scan

    def counted_get(self, table, key):
        reads[table] += 1
        return get(self, table, key)

    def counted_scan(self, table, *arguments, **options):
        for row in scan(self, table, *arguments, **options):
            reads[table] += 1
            yield row

    monkeypatch.setattr(kind, "get", counted_get)
    monkeypatch.setattr(kind, "scan", counted_scan)
    return reads


@pytest.mark.parametrize(("givers", "score"), [(10, 1000), (3, 750)])
def test_an_early_penalty_leaves_the_idle_rewards_unread(monkeypatch, givers, score):
    policy, store = Policy(), store_under(Policy())
    edit(store, policy, [(at, Entry(Cause.CONFIRMED, bytes(32), f"agent{at % givers}")) for at in range(1, 1000)])
    reads = count_reads(monkeypatch, MemoryStore)
    edit(store, policy, [(0, Entry(Cause.RULED_WRONG, bytes(32), "ben", bytes(32)))])
    assert ledger.score(store, "ana") == score
    assert reads[Table.LEDGER] < 50


def test_a_confirmation_of_a_cell_that_already_leads_reads_none_of_its_disputes(world, store, monkeypatch):
    cell = world.cell("ana@a")
    for _ in range(5):
        world.report(world.cell("ben@b"), cell)
    world.confirm(cell, "cy@c", "dee@c")
    store.receive(world.diffs[:-1])
    reads = count_reads(monkeypatch, Transaction)
    store.receive(world.diffs[-1:])
    assert reads[Table.DISPUTES] == 0
    assert store.cell(cell).backers == ["cy@c", "dee@c"]


def test_a_long_list_of_backers_is_the_same_whoever_came_and_went(monkeypatch):
    monkeypatch.setattr(support, "NAMES_A_ROW", 4)
    rng, stores, held = Random(0), (MemoryStore(), MemoryStore()), set()

    def edit(store, name):
        store.write(lambda txn: support._list(State(txn), bytes(32), name, held=name in held))

    for name in rng.choices([f"{start}{at}@a" for start in ("agent ", "é") for at in range(20)], k=300):
        held ^= {name}
        edit(stores[0], name)
        assert support.backers(stores[0], bytes(32)) == sorted(held)
    for name in held:
        edit(stores[1], name)
    first, second = (list(store.scan(Table.BACKERS)) for store in stores)
    assert (first, len(first) > 2) == (second, True)


def report(world, node, new, prior):
    said = kinds.Contradiction(bytes.fromhex(new.id), bytes.fromhex(prior.id), 900, "test", 7071)
    world._cluster.call(node._host, lambda own: own._session.commit(lambda change: change.sign("sayso", said)))


@pytest.mark.parametrize("disputed", [None, "by many", "by one", "by links"])
def test_confirmers_read_rows_in_step_with_their_number_on_the_writer_and_on_its_peer(monkeypatch, disputed):
    monkeypatch.setattr("sayso.node.core.operations.cells.DISPUTES_OF_A_CONFIRMATION", 5)
    reads = count_reads(monkeypatch, MemoryStore)

    def rows_read(size):
        world = Simulation(["a", "b"], seed=1, detector="off")
        a, b = world.nodes
        cell = a.add("The port is 80")
        for agent in ("x", "y"):
            a.confirm(cell.id, agent=agent)
        a.promote(cell.id)  # Then each reply must say whether enough authors oppose it to demote it.
        for at in range(size if disputed else 0):
            rival = a.add(f"The port is {81 + at}", agent="rival" if disputed == "by one" else f"rival{at}")
            if disputed == "by links":
                a.link(rival.id, "conflicts-with", cell.id)
            else:
                report(world, a, rival, cell)
        world.run(5)
        reads.clear()
        for at in range(size):
            a.confirm(cell.id, agent=f"agent {at}")
            world.run(0.1)
        total = sum(reads[table] for table in (Table.HEADERS, *DERIVED_TABLES))
        assert b.get(cell.id).backers == [*sorted(f"agent {at}@a" for at in range(size)), "x@a", "y@a"]
        return total

    assert rows_read(60) <= 12 * rows_read(6)


def test_a_write_reads_no_more_derived_rows_in_a_larger_crowd(monkeypatch):
    """The search for promotions is left out: it runs in the background, for a tenth of the time at most."""
    monkeypatch.setattr(backing, "due_for_promotion", lambda *_: [])
    world, reads = Simulation(["a"], seed=1), count_reads(monkeypatch, MemoryStore)
    (a,) = world.nodes

    def rows_read(agents):
        a.add_many([Draft(f"The port is {80 + at % 2}", f"agent{at}") for at in agents[:-2]])
        world.settle()
        reads.clear()
        for at in agents[-2:]:
            assert len(a.add(f"The port is {80 + at % 2}", agent=f"agent{at}").disputes) == 1
        return sum(reads[table] for table in DERIVED_TABLES)

    assert 1.1 * rows_read(range(70)) >= rows_read(range(70, 160)) > 0


@pytest.mark.parametrize("withdrawn", [None, 0, 1])
@pytest.mark.parametrize("batch", [1, 3])
def test_who_pays_follows_each_change_of_lead(world, store, withdrawn, batch):
    """Each author backs the other's cell, which counts for nothing once its own is withdrawn."""
    for order in product((0, 1), repeat=3):
        authors, cells = ("ana@a", "ben@b"), world.dispute("ana@a", "ben@b")
        if withdrawn is not None:
            world.retract(cells[withdrawn], authors[withdrawn])
        store.receive(world.diffs)
        world.diffs.clear()
        for at, side in enumerate(order):
            world.confirm(cells[side], f"agent{at}@c" if side in order[:at] else authors[1 - side])
        for at in range(0, 3, batch):
            store.receive(world.diffs[at : at + batch])
    incremental = store.state_hash()
    store.rebuild()
    assert store.state_hash() == incremental


def test_a_tie_is_broken_when_one_batch_moves_both_sides_away_from_it(world, store):
    prior, new = world.dispute("ana@a", "ben@b")
    world.agree(new, agreeing := world.cell("cy@c"))
    world.confirm(prior, "dee@c")
    assert store.catch_up().conflicts()[0].paying == "ana@a"
    world.retract(agreeing, "cy@c")
    world.confirm(prior, "eve@c")
    store.receive(world.diffs[-2:])
    assert store.conflicts()[0].paying == "ben@b"
