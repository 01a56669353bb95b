"""One node's copy of the memory. A diff, all that it changes and its place in the backlog commit together."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, compress, groupby, islice
from typing import TypeVar, cast

from sayso.detect.explain import speaks_of_its_author
from sayso.node.memory import ids, notices, opinions
from sayso.node.memory.access import FULL_ACCESS, Access
from sayso.store import backlog, catalog, codec, forgotten, inbox, intake, kinds, limits, log, vectors
from sayso.store.backlog import Priority
from sayso.store.codec import Drop, Signer
from sayso.store.diff import AnyHeader, CellHeader, Clock, Content, Diff, Header, time_at
from sayso.store.errors import Forbidden, NotFound, Refused
from sayso.store.keys import SigningKey, cluster_id
from sayso.store.limits import MAX_TIME_US
from sayso.store.tables import Txn
from sayso.trust import changes, derive, disputes, mentions, restatements, rules, standing, support, twins
from sayso.trust.rules import Rules

P = TypeVar("P", bound=kinds.Known)
NewTexts = Mapping[tuple[str, str], bytes]  # A namespace and a text -> their bare digest.

NODE_AGENT = "sayso"  # The agent name on diffs that a node signs unasked: reports and promotions.
SIGNED_TOGETHER = 64  # Fewer diffs are not worth a thread.


@dataclass(eq=False, repr=False)
class Replica:
    name: str
    key: SigningKey
    admin_public: bytes
    admin_key: Callable[[], SigningKey | None]  # Asked at each use, since the key can be taken away while a node runs.
    wall_us: Callable[[], int]
    random_bytes: Callable[[int], bytes]
    verify: Callable[[Diff], None] = codec.verify
    embeds: bool = True  # Then a cell is matched against the beacons once it has a vector, and not on arrival.
    in_parallel: Callable[[list[Callable[[], list[bytes]]]], list[list[bytes]]] | None = None

    def __post_init__(self) -> None:
        self.signer = Signer(cluster_id(self.admin_public), self.key, self.name)
        self.clock = Clock()

    def signatures(self, messages: Sequence[bytes]) -> Iterable[bytes]:
        """Signing runs outside Python's lock, so other cores can share a large batch."""
        sign = self.signer.key.sign
        if self.in_parallel is None or len(messages) < 2 * SIGNED_TOGETHER:
            return map(sign, messages)
        shares = (messages[at : at + SIGNED_TOGETHER] for at in range(0, len(messages), SIGNED_TOGETHER))
        return chain.from_iterable(self.in_parallel([partial(list, map(sign, share)) for share in shares]))

    def can_erase(self, diff: AnyHeader) -> bool:
        """Whether this node holds a key whose forget would erase the diff's body."""
        own, admin = self.signer.key.public, self.admin_public
        return any(key == own or (key == admin and self.admin_key()) for key in diff.erasers(admin))

    def prepare(self, txn: Txn) -> None:
        """Make a store ready for use, whether it is new or an earlier release wrote it."""
        if not derive.is_up_to_date(txn):
            derive.rebuild(txn, self.admin_public)
            for cell_id in log.forget_targets(txn):  # Release 1 kept the reasons given about a forgotten cell.
                if standing.is_forgotten(txn, cell_id):
                    _erase_reasons(txn, cell_id)
        if not catalog.is_up_to_date(txn):
            catalog.rebuild(txn)
            derive.mark_the_past(txn)
        latest = next(log.positions(txn, reverse=True), b"")
        self.clock.observe(time_at(latest), self.wall_us())


class Change:
    """One unit of work in a write transaction. It records what must be acted on once that commits."""

    def __init__(self, replica: Replica, txn: Txn, access: Access = FULL_ACCESS) -> None:
        self.replica = replica
        self.txn = txn
        self.now_us = replica.wall_us()
        self.access = access
        self.written: list[AnyHeader] = []
        self.received: list[AnyHeader] = []
        self.dropped: list[Drop] = []
        self.embedded = self.in_bulk = False
        self.erased_slots: list[int] = []

    @property
    def rules(self) -> Rules:
        return rules.load(self.txn)

    def cell(self, prefix: str) -> CellHeader:
        """The cell that the caller names, if it may act on that cell."""
        return ids.diff(self.txn, prefix, kinds.Cell, self.access.may_touch)

    def cell_if_held(self, prefix: str | None) -> CellHeader | None:
        try:
            return None if prefix is None else self.cell(prefix)
        except NotFound:
            return None

    def author(self, agent: str) -> str:
        return f"{agent}@{self.replica.signer.node}"

    def may_withdraw(self, diff: AnyHeader, agent: str) -> bool:
        limits.check_agent_name(agent)
        return self.rules.is_author_or_judge(diff, agent, self.replica.signer.node)

    def require_may_withdraw(self, diff: AnyHeader, agent: str, act: str) -> None:
        if not self.may_withdraw(diff, agent):
            raise Forbidden(f"only {diff.author}, who wrote it, or a judge can {act} it")

    def require_judge(self, agent: str, act: str) -> None:
        limits.check_agent_name(agent)
        if not self.rules.policy.is_judge(agent, self.replica.signer.node):
            raise Forbidden(f"only a judge can {act}, and the judges are {', '.join(self.rules.policy.judges)}")

    def tick(self) -> int:
        """A time that is later than every one given before."""
        return self.replica.clock.tick(self.now_us)

    def sign(self, agent: str, payload: P, content: Content | None = None) -> Header[P]:
        return self.sign_all([(agent, payload, content)])[0]

    def sign_all(
        self, statements: Sequence[tuple[str, P, Content | None]], new_texts: NewTexts | None = None
    ) -> list[Header[P]]:
        """Much quicker than one by one. Each statement is an agent, what it says, and any body.

        With `new_texts`, the caller has checked every body, and found that no cell is like it.
        """
        replica, size = self.replica, codec.SALT_BYTES
        random = replica.random_bytes(size * sum(content is not None for _, _, content in statements))
        salts = (random[at : at + size] for at in range(0, len(random), size))
        headers, bodies = [], []
        for agent, payload, content in statements:
            bodies.append(codec.pack_body(content, next(salts), checked=bool(new_texts)) if content else None)
            headers.append(replica.signer.header(agent, self.tick(), payload, bodies[-1]))
        self._write(list(map(Diff, headers, replica.signatures([each.raw for each in headers]), bodies)), new_texts)
        return cast("list[Header[P]]", headers)

    def sign_as_admin(self, payload: P) -> Header[P]:
        key = self.replica.admin_key()
        if key is None:
            raise Refused("that needs the admin key: run it on the node that holds admin.key", "no_admin_key")
        time_us = max(self.tick(), rules.earliest_time_to_change(self.txn, payload))
        if time_us > MAX_TIME_US:
            raise Refused("that was last set with a time at the end of the year 9999, and nothing can come later")
        diff = Signer(self.replica.signer.cluster, key, codec.ADMIN).sign(codec.ADMIN, time_us, payload)
        self._write([diff])
        return cast("Header[P]", diff.header)

    def receive(self, diffs: Sequence[Diff], verified: Collection[Diff] = ()) -> list[AnyHeader]:
        """Returns the headers of the diffs that were stored."""

        def verify(diff: Diff) -> None:
            if diff not in verified:
                self.replica.verify(diff)

        taken = intake.take(self.txn, self.replica.admin_public, diffs, verify)
        self.dropped += taken.dropped
        for diff in taken.stored:
            self.received.append(diff.header)
            self.replica.clock.observe(diff.header.time_us, self.now_us)
        self._apply(taken, Priority.RECEIVED)
        for diff in taken.mended:
            self.received.append(diff.header)
            self._index_again(diff)
        if taken.headers_mended:  # Rows may have been worked out without them.
            derive.rebuild(self.txn, self.replica.admin_public)
        return [diff.header for diff in taken.stored]

    def _write(self, diffs: list[Diff], new_texts: NewTexts | None = None) -> None:
        taken = intake.take(self.txn, self.replica.admin_public, diffs, verify=lambda signed_here: None)
        # A clock that was set back can repeat a time, and so a whole diff.
        assert set(taken.dropped) <= {Drop.DUPLICATE}, taken.dropped
        self.written += [stored.header for stored in taken.stored]
        self._apply(taken, Priority.OWN, new_texts)

    def _apply(self, taken: intake.Intake, priority: Priority, new_texts: NewTexts | None = None) -> None:
        if not taken.stored:
            return
        txn = self.txn
        before = self.rules
        changed = derive.apply(txn, self.replica.admin_public, [diff.header for diff in taken.stored])
        for header, content in taken.erased:
            forgotten.note(txn, header.id, content, self.replica.random_bytes)
            _erase_reasons(txn, header.id)
            self._unindex(log.cell(txn, header.id), content)
        cells = []
        for diff in taken.stored:
            if diff.header.kind == kinds.Cell.kind and diff.body is not None:
                cells.append((cast("CellHeader", diff.header), codec.unpack_body(diff.body)))
            elif diff.header.kind == kinds.Cell.kind:
                _erase_reasons(txn, diff.header.id)
            elif isinstance(payload := diff.header.payload, kinds.Tombstone) and not payload.forget:
                notices.on_retraction(txn, self.replica.signer.node, diff.header, payload.target, self.now_us)
            elif isinstance(payload, kinds.Contradiction):
                backlog.note_report(txn, diff.header.signer, diff.header.position, payload.detector)
        if cells:
            self._index(cells, priority, new_texts)
        for dispute in changed:
            opinions.queue(txn, self.replica.signer.node, dispute)
            notices.on_dispute(txn, self.replica.signer.node, dispute, self.now_us)
        for dispute in changed:
            if news := changes.take_news(txn, dispute, self.now_us):
                self.sign(*news)
        if (after := self.rules).distrusted != before.distrusted:
            self._check_again(before, after)

    def _index(self, cells: list[tuple[CellHeader, Content]], priority: Priority, new_texts: NewTexts | None) -> None:
        repeated = catalog.add(self.txn, cells, new_texts)
        derive.mark_the_past(self.txn, (cell.id for cell, _ in cells if standing.is_spoken_of(self.txn, cell)))
        own_lane = backlog.IN_BULK if self.in_bulk else backlog.SINGLY
        for signer, run in groupby((cell for cell, _ in cells), key=lambda cell: cell.signer):
            lane = own_lane if priority is Priority.OWN else signer
            backlog.join_new(self.txn, backlog.TO_EMBED, [cell.position for cell in run], priority, lane)
        if not self.replica.embeds:
            inbox.queue_for_matching(self.txn, [cell.id for cell, _ in cells])
        for cell, content in compress(cells, repeated):
            derive.mark_the_past(
                self.txn, {cell.id, *catalog.first_two(self.txn, cell.payload.namespace, content.text)}
            )
            if cell.node == self.replica.signer.node:
                notices.on_twin(self.txn, cell, self.now_us)
            if cell.payload.consent and not speaks_of_its_author(content.text):
                self._confirm_twins(cell, content)

    def _unindex(self, cell: CellHeader, content: Content) -> None:
        twins.mark(self.txn, cell, is_current=False)
        catalog.remove(self.txn, cell, content)
        if content.text and len(left := catalog.first_two(self.txn, cell.payload.namespace, content.text)) == 1:
            twins.mark(self.txn, log.cell(self.txn, left[0]), is_current=False)
        backlog.leave(self.txn, cell.position)
        self.erased_slots += vectors.remove(self.txn, cell.position)

    def _index_again(self, mended: Diff) -> None:
        """The damaged copy's rows may be missing, or made from its damaged words."""
        cell = cast("CellHeader", mended.header)
        self._unindex(cell, Content(""))
        if cell.kind == kinds.Cell.kind and mended.body is not None:
            catalog.add(self.txn, [(cell, content := codec.unpack_body(mended.body))])
            derive.mark_the_past(
                self.txn, {cell.id, *catalog.first_two(self.txn, cell.payload.namespace, content.text)}
            )
            backlog.join(self.txn, backlog.TO_EMBED, cell.position, Priority.AGAIN)

    def _confirm_twins(self, cell: CellHeader, content: Content) -> None:
        """Two authors who write the same thing confirm each other. The later cell's node says so, and no other.

        A cell confirms only its first few twins, or the diffs would grow as the square of the authors.
        """
        txn = self.txn

        def current(cell_ids: Iterable[bytes]) -> Iterator[CellHeader]:
            # To go back to what was outdated is a new claim, and no backing for the old one.
            found = (log.cell(txn, each) for each in cell_ids)
            return (each for each in found if each.payload.consent and disputes.is_current(txn, each, self.now_us))

        first = current(catalog.twins(txn, cell.payload.namespace, content, besides=cell.author))
        pairs = [(twin, cell) for twin in islice(first, twins.FRONT) if twin.position < cell.position]
        if len(pairs) < twins.FRONT:
            others = (each for each, author in twins.current(txn, twins.claim_of(txn, cell)) if author != cell.author)
            pairs += [(cell, twin) for twin in current(others) if twin.position > cell.position]
        said = {}
        for pair in pairs:
            earlier, later = sorted((restatements.original(txn, each) for each in pair), key=lambda each: each.position)
            own = later.signer == self.replica.signer.key.public
            if own and not support.agree(txn, self.rules, later.id, earlier.id):
                said[kinds.Confirmation(earlier.id, by=later.id)] = later.agent
        if said:
            self.sign_all([(agent, confirmation, None) for confirmation, agent in said.items()])

    def _check_again(self, before: Rules, after: Rules) -> None:
        """Queue the pairs whose reports or receipts have stopped counting, and the cells that count once more."""
        txn = self.txn
        for key in sorted(key for key, agent in after.distrusted - before.distrusted if agent is None):
            backlog.take_back(txn, key)
        again: dict[bytes, None] = {}
        for header in log.headers(txn):
            match header.payload, before.counts(header), after.counts(header):
                case kinds.Contradiction(new=cell_id) | kinds.Confirmation(by=bytes(cell_id)), True, False:
                    again[cell_id] = None
                case kinds.Cell(), False, True:
                    again[header.id] = None
        for cell_id in again:
            if (cell := log.header(txn, cell_id, kinds.Cell)) and log.content_of(txn, cell):
                is_new = backlog.priority_of(txn, cell.position) in (Priority.OWN, Priority.RECEIVED)
                if is_new and backlog.awaits_vector(txn, cell.position):
                    continue  # Its first check is still to come, and only that ticket takes it to the beacons.
                queue = backlog.TO_EMBED if vectors.slot_of(txn, cell_id) is None else backlog.TO_CHECK
                backlog.join(txn, queue, cell.position, Priority.AGAIN)


def _erase_reasons(txn: Txn, forgotten_id: bytes) -> None:
    """A reason given for a ruling or a retraction may quote the cell."""
    for diff in mentions.with_reasons(txn, forgotten_id):
        log.erase_body(txn, diff)
