"""Who counts, what is erased and what a node can read are pure functions of the set of diffs too."""

from collections import Counter
from random import Random

from hypothesis import given
from hypothesis import strategies as st

from sayso.node.memory import keeping
from sayso.store import authority, catalog, codec, cuts, epochs, intake, keyring, keys, kinds, log, sealing, sending
from sayso.store.diff import Content, Diff, Seal
from sayso.store.tables import DERIVED_TABLES, Table
from sayso.trust import standing
from tests.support.world import World, key_named

ADMINS = ("admin", "second", "third")
LISTENER = key_named("listener")
TABLES = [*intake.SINCE_RELEASE_1, Table.ADMITTED, Table.FORGETS, Table.HEADERS, *DERIVED_TABLES[1:]]
ACTS = ["cell"] * 5 + ["sealed", "report", "rule", "forget", "join", "private"] * 2
ACTS += ["appoint", "retire", "invite", "revoke", "remove", "restore", "limit", "policy", "purge", "keys", "vouch"]


class History:
    """Anyone signs anything, at any time, whether or not its key still counts."""

    def __init__(self, rng):
        self.rng, self.world = rng, World()
        for name in ADMINS[1:]:
            self.world.signers[name] = codec.Signer(self.world.cluster, key_named(name), "admin")
        self.nodes, self.cells, self.invites, self.epochs = ["a", "b", "c"], [], [], []
        self.cell()
        self.appoint()
        self.invite()
        self.private()

    def sign(self, signer, agent, payload, text=None):
        return self.world.sign(f"{agent}@{signer}", payload, text, self.rng.randrange(10, 100)).header

    def order(self, payload):
        return self.sign(self.rng.choice(("admin", *ADMINS)), "admin", payload)

    def held(self, key):
        """Most of what a key has signed, in two parts."""
        ids = [diff.header.id for diff in self.world.diffs if diff.header.signer == key and self.rng.random() < 0.85]
        first = self.sign("admin", "admin", kinds.Held(tuple(ids[:2])))
        return self.sign("admin", "admin", kinds.Held(tuple(ids[2:]), first.id)).id

    def about_a_node(self, action, cut=True, agent=None):
        signer = self.world.signers[self.rng.choice(self.nodes[1:])]
        key = signer.key.public
        self.order(kinds.Member(key, signer.node, action, agent, self.held(key) if cut else None))

    def cell(self):
        facts = kinds.Cell(self.rng.choice(["default", "default", "p", "p/x"]))
        self.cells.append(self.sign(self.rng.choice(self.nodes), "ana", facts, f"note {len(self.cells)}").id)

    def sealed(self):
        (epoch, secret), signer = self.rng.choice(self.epochs), self.world.signers[self.rng.choice(self.nodes)]
        seal, at = Seal("p", epoch, sealing.blind(secret, "p", "p/x")), self.rng.randrange(10, 100)
        body = codec.pack_body(Content(f"note {len(self.cells)}"), bytes(16))
        body = sealing.seal(secret, seal, signer.key.public, at, "p/x", body, self.rng.randbytes(12))
        header = signer.header("ben", at, kinds.Cell("p"), body, seal)
        self.world.diffs.append(Diff(header, signer.key.sign(header.raw), body))
        self.cells.append(header.id)

    def report(self):
        pair = self.rng.choices(self.cells, k=2)
        self.sign(self.rng.choice(self.nodes), "sayso", kinds.Contradiction(*pair, 900, "test", 7071))

    def rule(self):
        pair = self.rng.choices(self.cells, k=2)
        self.sign(self.rng.choice(self.nodes), "owner", kinds.Ruling(*pair, "conflict", pair[0]), "a reason")

    def forget(self):
        signer = self.rng.choice([*self.nodes, *ADMINS])
        self.sign(signer, "admin", kinds.Tombstone(self.rng.choice(self.cells), True))

    def purge(self):
        self.order(kinds.Purge(self.rng.choice(["default", "p/x", sealing.blind(self.epochs[0][1], "p", "p/x")])))

    def policy(self):
        self.order(kinds.Policy("trust.contradiction_penalty", self.rng.randrange(300)))

    def appoint(self):
        self.order(kinds.Member(key_named(self.rng.choice(ADMINS[1:])).public, "admin", "appoint"))

    def retire(self):
        key = self.world.signers[self.rng.choice(ADMINS)].key.public
        self.order(kinds.Member(key, "admin", "retire", held=self.held(key)))

    def invite(self):
        name = f"invited{len(self.invites)}"
        self.world.signers[name] = codec.Signer(self.world.cluster, key_named(name), "admin")
        self.invites.append(
            self.order(kinds.Member(key_named(name).public, name, "invite", fleet=self.rng.choice([0, 2])))
        )

    def join(self):
        invite, machine = self.rng.choice(self.invites).payload, f"machine{len(self.nodes)}"
        name = authority.name_under(invite, key_named(machine).public)
        self.sign(
            invite.name,
            "invitation",
            kinds.Member(
                key_named(machine).public, name, accepted=key_named(machine).sign(authority.acceptance(invite.key))
            ),
        )
        self.world.signers[machine] = codec.Signer(self.world.cluster, key_named(machine), name)
        self.nodes.append(machine)

    def vouch(self):
        signer = self.world.signers[self.rng.choice(self.nodes[-2:])]
        self.order(kinds.Member(signer.key.public, signer.node, inviter=LISTENER.public))

    def revoke(self):
        invite = self.rng.choice(self.invites).payload
        self.order(kinds.Member(invite.key, invite.name, "revoke", held=self.held(invite.key)))

    def remove(self):
        self.about_a_node("remove")

    def restore(self):
        self.about_a_node("restore", cut=False)

    def limit(self):
        self.about_a_node("distrust", agent=self.rng.choice([None, "ana"]))

    def private(self):
        public = sealing.public_of(secret := self.rng.randbytes(32))
        holder = self.rng.choice([LISTENER, key_named("a")]).public
        copy = sealing.encrypt(keys.for_encrypting(holder), secret, keeping.HOLDER + public)
        after = tuple(epoch for epoch, _ in self.epochs[-1:] if self.rng.random() < 0.7)
        self.epochs.append((self.order(kinds.Private("p", public, ((holder, copy),), after)).id, secret))

    def keys(self):
        (earlier, old), (later, new) = self.rng.choices(self.epochs, k=2)
        handed = sealing.encrypt(sealing.public_of(new), old, keeping.HISTORY + sealing.public_of(new))
        self.sign(self.rng.choice(self.nodes), "sayso", kinds.Keys(later, (earlier,), handed))


def sync(store, diffs, rng):
    """In any order and batches, again and again, as sync brings what was dropped and mending what was erased."""
    for _ in range(9):
        queue, any_news = rng.sample(diffs, len(diffs)), False
        while queue:
            size = rng.choice([1, 1, 2, 9])
            any_news |= bool(store.receive(queue[:size]).received)
            del queue[:size]
        if not any_news:
            return
    raise AssertionError("it never came to rest")


def readable(reader):
    txn = reader.txn
    texts = {header.id: content.text for header in log.headers(txn) if (content := log.content_of(txn, header))}
    indexed = {cell.id: cell.payload.namespace for cell in catalog.headers(txn)}
    assert indexed.keys() == {each for each in texts if log.header(txn, each, kinds.Cell)}
    assert set(keyring.paths(txn).values()) <= set(indexed.values()), "a private name outlives its cells"
    return {
        each: (text, indexed.get(each))
        for each, text in texts.items()
        if not cuts.is_void(txn, log.any_header(txn, each))
    }


def awaiting_keys(reader):
    """A holder that was once none may have closed a body to an epoch whose secret nobody has yet handed it.

    Or its namespace has lapsed, which depends on what the node has obeyed.
    """
    txn = reader.txn
    bodies = ((header, log.body_of(txn, header)) for header in log.headers(txn) if epochs.of(txn, header))
    wrapped = ((header, sealing.wrapped_to(body)) for header, body in bodies if body and codec.is_wrapped(header, body))
    closed = (header for header, epoch in wrapped if not keyring.secret_of(txn, epoch))
    lapsed = {header.id for header in log.headers(txn) if (it := epochs.of(txn, header)) and epochs.has_lapsed(txn, it)}
    return lapsed | {header.id for header in closed if LISTENER.public in epochs.of(txn, header).holders}


def states_reached(reader):
    txn = reader.txn
    yield from authority.barred(txn).values()
    yield from (type(header.payload).__name__ + " void" for header in log.headers(txn) if cuts.is_void(txn, header))
    yield from (
        f"{len(each.epochs) > 1} conflict, {LISTENER.public in each.holders} holder" for each in epochs.every(txn)
    )
    yield from ("retired" for _ in authority.counting(txn, "retire"))
    for cell in (log.cell(txn, header.id) for header in log.headers(txn) if header.kind == kinds.Cell.kind):
        body, status = log.body_of(txn, cell), standing.load(txn, cell.id).status
        assert not (cuts.is_void(txn, cell) and intake.needs_mending(txn, cell.id))
        assert (status == "forgotten") == (body is None) or cuts.is_void(txn, cell)
        yield f"{'sealed' if cell.seal else 'plain'} {'wrapped' if body and codec.is_wrapped(cell, body) else status}"


def test_any_order_gives_one_state_and_the_same_readable_cells_and_so_does_a_node_that_syncs_from_it():
    reached = Counter()

    @given(st.integers(), st.integers(15, 50))
    def check(seed, length):
        rng = Random(seed)
        history = History(rng)
        for act in rng.choices(ACTS, k=length):
            getattr(history, act)()
        world = history.world
        with world.store() as first, world.store() as other, world.store() as newcomer:
            sync(first, world.diffs, rng)
            # Less any retirement that was a rival of one which came before it.
            held = first.read(lambda reader: [diff for diff in world.diffs if log.holds(reader.txn, diff.header.id)])
            sync(other, held, rng)
            wanted = first.rows(*TABLES), first.state_hash()
            assert (other.rows(*TABLES), other.state_hash()) == wanted
            differing = {each for each, _ in first.read(readable).items() ^ other.read(readable).items()}
            assert differing <= first.read(awaiting_keys) | other.read(awaiting_keys)
            for diff in sorted(held, key=lambda each: each.header.position) * 3:
                sent = other.read(lambda reader, diff=diff: sending.for_a_peer(reader.txn, diff.header.id))
                newcomer.receive(list(map(codec.parse, sent)))
            assert (newcomer.state_hash(), newcomer.rows(*TABLES)) == (wanted[1], wanted[0])
            other.database.write(intake.index_again)
            other.rebuild()
            assert (other.rows(*TABLES), other.state_hash()) == wanted
            reached.update(set(first.read(lambda reader: list(states_reached(reader)))))

    check()
    wanted = {*authority.Bar, "retired", "Cell void", "Tombstone void", "Purge void", "Private void", "Policy void"}
    wanted |= {f"{conflict} conflict, {holder} holder" for conflict in (True, False) for holder in (True, False)}
    wanted |= {f"{form} {state}" for form in ("sealed", "plain") for state in ("wrapped", "forgotten", "live")}
    assert wanted - reached.keys() == set()


def test_a_sealed_body_does_not_open_under_another_header(world, store):
    secret, signer, thief = bytes(range(32)), world.signers["a"], world.signers["b"]
    public = sealing.public_of(secret)
    copy = sealing.encrypt(keys.for_encrypting(LISTENER.public), secret, keeping.HOLDER + public)
    epoch = world.sign("admin@admin", kinds.Private("p", public, ((LISTENER.public, copy),))).header.id
    seal, plain = Seal("p", epoch, "p"), codec.pack_body(Content("A zebrafish"), bytes(16))
    body = sealing.seal(secret, seal, signer.key.public, 50, "p", plain, bytes(12))
    elsewhere = sealing.seal(secret, seal, signer.key.public, 51, "default", plain, bytes(12))
    for by, at, sealed in ((signer, 50, body), (thief, 50, body), (signer, 51, elsewhere)):
        header = by.header("ana", at, kinds.Cell("p"), sealed, seal)
        world.diffs.append(Diff(header, by.key.sign(header.raw), sealed))
    assert store.catch_up().read(readable) == {world.diffs[-3].header.id: ("A zebrafish", "p")}
