"""Every node applies every diff, so no signed diff may crash one, or any read or write that comes after it."""

import io
import re
from collections import Counter
from contextlib import redirect_stdout, suppress
from random import Random
from types import SimpleNamespace
from typing import get_args

import msgspec

from sayso.detect.settings import ScanSettings
from sayso.gossip import energy, wire
from sayso.gossip.effects import Arrival
from sayso.node.commands import members, questions, render, review, terminal
from sayso.node.commands import privacy as privacy_commands
from sayso.node.core import duties
from sayso.node.core.checker import Checker
from sayso.node.core.chores import Chores
from sayso.node.core.context import Context
from sayso.node.core.operations import Operations
from sayso.node.core.session import CallerSession
from sayso.node.core.waiters import Waiters
from sayso.node.memory import (
    administration,
    backing,
    briefing,
    checking,
    embedding,
    erasures,
    forgetting,
    inboxes,
    joining,
    privacy,
    scores,
    search,
    settling,
    writing,
)
from sayso.node.memory.access import FULL_ACCESS
from sayso.node.memory.replica import Change, Replica
from sayso.node.memory.search import Filter
from sayso.node.memory.views import AnswerPolicy, Draft
from sayso.node.runtime import models
from sayso.node.runtime.settings import Settings
from sayso.store import authority, backlog, codec, kinds, limits, log, sending
from sayso.store.errors import Forbidden, Invalid, Refused
from sayso.store.nearest import VectorIndex
from sayso.store.tables import Table
from sayso.trust import disputes, policy, rulings
from tests.fuzz.dice import Dice
from tests.fuzz.gossiping import Party
from tests.fuzz.signing import CLAIMS, Signatory
from tests.support.standins import NegationClassifier, WordEmbedder
from tests.support.world import NOW_US, World, key_named

WORLD = World()
MOST_DIFFS = 40
MODELS = models.load(Settings(), WordEmbedder(), NegationClassifier())

_DRIVES_A_TERMINAL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028-\u202e]")


def well_formed(encoded):
    for data in encoded:
        with suppress(codec.BadDiff):
            yield codec.parse(data)


def apply(data):
    dice, reached = Dice(data), Counter()
    signatory = Signatory(WORLD, dice)
    with WORLD.store() as store, WORLD.store() as peer:
        store.replica = Replica(
            "c", key_named("c"), WORLD.admin.public, lambda: WORLD.admin, lambda: NOW_US, Random(0).randbytes
        )
        store.receive(WORLD.admissions)
        while dice and len(signatory.ids) < MOST_DIFFS:
            batch = [signatory.diff() for _ in range(1 + dice.below(12))]
            _knock(
                store,
                dice.pick("abc"),
                [dice.damage(wire.encode(wire.Proof(batch))), wire.encode(wire.Proof(batch))],
                reached,
            )
            for header in store.receive(list(well_formed(batch[:: dice.pick((1, -1))]))).received:
                reached[type(header.payload).__name__] += 1
                arrived = [Arrival(header, "a", energy.initial(header.payload, 1.5))]
                _as_json(store.read(lambda reader, arrived=arrived: reader.arrivals(arrived)))
            now_us = dice.pick((NOW_US, NOW_US, 0, limits.MAX_TIME_US))
            found = store.read(lambda reader: _read_everything(reader, dice, reached), now_us)
            _work_through_the_backlog(store, reached)
            _inquire(store, dice, now_us, found[0], reached)
            with suppress(Forbidden, Invalid, Refused):
                store.database.write(lambda txn, found=found: _act(Change(store.replica, txn), dice, *found))
        _check_convergence(store, peer)
    return reached


def _knock(store, name, frames, reached):
    """As a stranger's proof. One that is refused must leave nothing behind."""
    for proof in filter(None, map(wire.proof_in, frames)):
        before, diffs = store.state_hash(), list(well_formed(proof.proof))
        key = key_named(name if diffs and diffs[0].header.kind == kinds.Member.kind else "stranger").public
        try:
            store.database.write(
                lambda txn, key=key, diffs=diffs: joining.take_proof(Change(store.replica, txn), key, diffs)
            )
            reached["proof taken"] += 1
        except Refused:
            assert store.state_hash() == before
            reached["proof refused"] += 1


def _as_json(view, show=None):
    """As the API sends it, and a command then reads and prints it."""
    document = msgspec.json.decode(msgspec.json.encode(view))
    with redirect_stdout(io.StringIO()) as printed:
        if show:
            terminal.print_json(document)
            show(document)
    assert not _DRIVES_A_TERMINAL.search(printed.getvalue())


def _read_everything(reader, dice, reached):
    """Returns the ids of the cells, and of the disputes."""
    _as_json(search.newest_first(reader, Filter(), True, None, 1000))
    every = [header for header in log.headers(reader.txn) if header.kind == kinds.Cell.kind]
    cells = [
        reader.get(each.id.hex())
        for each in every
        if not (log.is_sealed(reader.txn, each) or log.is_damaged(reader.txn, each))
    ]
    reached["sealed"] += len(every) - len(cells)
    _as_json(privacy.every(reader.txn, key_named("c").public, ()), privacy_commands._private)
    _as_json(erasures.every(reader.txn, None, ()), privacy_commands._erasures)
    _as_json(joining.invitations(reader.txn, reader.now_us), members._invitations)
    sending.for_a_stranger(reader.txn, [header.id for header in authority.every(reader.txn)])
    for cell in cells:
        _as_json(cell, render.cell_in_full)
        reached[cell.status] += 1
        reached.update(outdated=len(cell.outdated_by), dated=int(cell.said_at is not None))
    for cell in cells and [dice.pick(cells)]:
        _as_json(
            search.newest_first(
                reader, Filter(cell.namespace, cell.author, metadata={"k": 1}, latest=True), False, cell.id, 10
            )
        )
        for query, namespace in ((cell.text or "a", cell.namespace), (CLAIMS[0], None)):
            hits = search.search(reader, VectorIndex(), search.Query(query, None, Filter(namespace)), 10)
            _as_json(hits)
            reached["hit"] += len(hits)
    _as_json(reader.conflicts(None))
    _as_json(inboxes.read(reader, "ana", 0, 50))
    assert len(briefing.brief(reader, "ana@c", None, 900).text) <= 900
    every_dispute = [reader.dispute(disputes.load(reader.txn, key)) for key, _ in reader.txn.scan(Table.DISPUTES)]
    for dispute in every_dispute:
        _as_json(dispute, render.dispute)
        reached[f"{dispute.stage} dispute"] += 1
    _as_json(scores.every(reader), render.trust)
    for account in scores.every(reader):
        ledger = scores.ledger_of(reader, account.author)
        assert 0 <= ledger.score == account.score <= 1
        _as_json(ledger, render.ledger)
        reached["ledger entry"] += len(ledger.entries)
    _as_json(policy.show(reader.policy), render.policy)
    return [cell.id for cell in cells], [dispute.id for dispute in every_dispute]


class _Inline:
    """A driver that makes each call at once. No task of the core runs, so the fuzzer's input decides what happens."""

    def now(self):
        return 0.0

    async def wait(self, event, timeout_s):
        pass

    async def stop_if_cancelled(self):
        pass

    async def run(self, lane, call, timeout_s=None):
        return call()

    def in_parallel(self, calls, threads=None):
        return [call() for call in calls]


def _operations(store, now_us):
    async def commit(work, access):
        return store.database.write(lambda txn: work(Change(store.replica, txn, access)))

    replica = Replica("c", key_named("c"), WORLD.admin.public, lambda: WORLD.admin, lambda: now_us, bytes)
    commits = SimpleNamespace(commit=commit, require_open=lambda: None, refuses_callers=False)
    driver, index = _Inline(), VectorIndex()
    store.read(lambda reader: index.catch_up(reader.txn))
    context = Context(
        driver, store.database, replica, MODELS, index, None, None, commits, Waiters(driver, store.database)
    )
    checker = Checker(context, SimpleNamespace(gossip=Party("subject", []).gossip))
    session = CallerSession(context, checker, FULL_ACCESS)
    chores = Chores(context, checker, session, ScanSettings(max_pairs=20))
    return Operations(SimpleNamespace(checker=checker, chores=chores), session)


def _work_through_the_backlog(store, reached):
    def work(txn):
        change, index = Change(store.replica, txn), VectorIndex()
        for ticket in list(backlog.tickets(txn, Table.UNEMBEDDED)):
            embedding.save_vectors(
                change, embedding.embed(MODELS.embedder, embedding.texts_to_embed(txn, [ticket]), None)
            )
        index.catch_up(txn)
        for ticket in list(backlog.tickets(txn, Table.UNCHECKED)):
            case = checking.gather(txn, index, store.replica.signer.node, ticket, 8, NOW_US)
            check = case and checking.examine(MODELS, case)
            checking.record(change, ticket, check, "test")
            reached["second opinion" if case and case.reported else "check"] += 1
        return backlog.size(txn, backlog.QUEUES)

    # A check may raise a dispute that calls for another.
    assert not all(store.database.write(work) for _ in range(5)), "the backlog never empties"


def _inquire(store, dice, now_us, cell_ids, reached):
    memory = _operations(store, now_us)

    def result(operation):
        try:
            operation.send(None)
        except StopIteration as finished:
            return finished.value

    answer = result(memory.ask(dice.pick(CLAIMS), policy=dice.pick(get_args(AnswerPolicy))))
    reached[f"{answer.outcome} to a question"] += 1
    _as_json(answer, questions.answer)
    _as_json(result(memory.check(dice.pick(CLAIMS))), questions._receipts)
    _as_json(result(memory.scan(stale_days=0)), questions._checkup)
    _as_json(result(memory.audit()), lambda found: questions._findings(found, ""))
    queue = result(memory.review())
    reached.update(f"{item.hint} in the queue" for item in queue.items)
    _as_json(queue, review._print_all)
    for cell_id in cell_ids and [dice.pick(cell_ids)]:
        _as_json(result(memory.history(cell_id)), render.history)
        _as_json(result(memory.links(cell_id)), render.each_or("", render.link))


def _act(change, dice, cell_ids, dispute_ids):
    """What the node's own users, and its promoter, may do next."""
    for cell_id in backing.due_for_promotion(change.txn, change.replica):
        backing.promote(change, log.cell(change.txn, cell_id), "sayso")
    cell = dice.pick(cell_ids) if cell_ids else None
    duties._sign(change)
    match dice.below(11) if cell else 0:
        case 0:
            writing.add(change, Draft(dice.pick(CLAIMS), supersedes=cell))
        case 1:
            for agent in ("dee", "eve"):
                backing.confirm(change, cell, agent)
        case 2:
            settling.retract(change, cell, "owner", None)
        case 3:
            forgetting.forget(change, cell, "owner")
        case 4:
            administration.set_policy(change, {key: 1 for key in policy.KEYS if key.startswith("promotion.")})
        case 5:
            backing.confirm(change, cell, change.cell(cell).agent)  # An objection.
        case 6:
            privacy.set_holders(change, "default", dice.pick((["c"], ["a", "c"], ["a"])), True, ())
        case 7:
            administration.remove(change, dice.pick("ab"), dice.one_in(4), force=True)
        case 8:
            erasures.forget_namespace(change, dice.pick(("default", "default/a")), False)
        case _ if dispute_ids:
            settling.resolve(change, dice.pick(dispute_ids), dice.pick(rulings.VERDICTS), None, "owner", None)


def _check_convergence(store, peer):
    def everything(reader):
        ids = [header.id for header in log.headers(reader.txn)]
        return [data for each in reversed(ids) for data in sending.for_a_peer(reader.txn, each)]

    sent = [codec.parse(data) for data in store.read(everything)]
    for batch in (sent[::2], sent[1::2], sent, sent):
        peer.receive(batch)
    incremental = store.state_hash()
    store.rebuild()
    assert peer.state_hash() == store.state_hash() == incremental
