"""Brings bodies and indexes in line with the diffs: what is forgotten goes, and what is private is closed or opened."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import cast

from sayso.node.memory import keeping
from sayso.store import (
    backlog,
    catalog,
    codec,
    epochs,
    forgotten,
    intake,
    keyring,
    kinds,
    log,
    orders,
    origins,
    sealing,
    vectors,
)
from sayso.store.backlog import Priority
from sayso.store.diff import AnyHeader, CellHeader, Content, Diff
from sayso.store.keys import SigningKey
from sayso.store.tables import Txn
from sayso.trust import derive, mentions, twins

Readable = tuple[CellHeader, Content]


@dataclass
class Upkeep:
    txn: Txn
    key: SigningKey
    encrypt: sealing.Encrypt
    random_bytes: Callable[[int], bytes]
    erased_slots: list[int]  # Of vectors, which the index in memory must drop.
    _closed: set[bytes] = field(default_factory=set)  # Cells that have become private to other nodes.
    _thinned: set[str] = field(default_factory=set)  # Namespaces that have lost a cell.

    def after(self, taken: intake.Intake) -> list[Readable]:
        """Call once state is derived. Returns the cells that this node can read, and has yet to index."""
        txn, any_private = self.txn, epochs.exist(self.txn)
        places, named, has_keys = list(taken.private), list[AnyHeader | None](), taken.recut
        for diff in taken.stored:
            match diff.header.payload:
                case kinds.Cell():
                    named += [diff.header] * diff.erased
                case kinds.Tombstone(target=target, forget=True):
                    named.append(log.any_header(txn, target))
                case kinds.Purge(place=place):
                    places.append(place)
                case kinds.Private() | kinds.Keys():
                    has_keys = True
        secrets = list(keeping.keyring_changes(txn, self.key)) if has_keys and any_private else []
        for root, epoch, secret in secrets:
            places.append(root)
            if secret or not keyring.could_open(txn, epoch):
                keyring.keep(txn, epoch, secret)
        cells = {each[0].id: each for diff in taken.stored if (each := self._take_in(diff, any_private))}
        if taken.recut or places or named:
            every: Iterable[AnyHeader] = log.headers(txn) if taken.recut else orders.cells_within(txn, *places)
            for header in [*filter(None, named), *(each for each in every if each.body_hash)]:
                cells.pop(header.id, None)
                if found := self._reconsider(header):
                    cells[header.id] = found
        for _, epoch, secret in secrets:  # Only now, since it takes a cell's words to unindex it.
            keyring.keep(txn, epoch, secret)
        if self._closed:
            origins.strike(txn, self._closed)
        if self._thinned:
            catalog.drop_unused_names(txn, self._thinned - {cell.payload.namespace for cell, _ in cells.values()})
        return list(cells.values())

    def discard(self, cell: CellHeader) -> None:
        """With no diff to say so, for a store that no node will run on again."""
        self._unindex(cell, log.content_of(self.txn, cell) or Content(""))
        for header in (cell, *mentions.with_reasons(self.txn, cell.id)):
            log.erase_body(self.txn, header)

    def index_again(self, mended: Diff) -> None:
        """The damaged copy's rows may be missing, or made from its damaged words."""
        txn = self.txn
        self._unindex(cast("CellHeader", mended.header), Content(""))
        if found := self._take_in(mended, epochs.exist(txn)):
            cell, content = found
            catalog.add(txn, [found])
            forgotten.allow(txn, content, [cell.id])  # The forget that took it may have proved void.
            derive.mark_the_past(txn, {cell.id, *catalog.first_two(txn, cell.payload.namespace, content.text)})
            backlog.join(txn, backlog.TO_EMBED, cell.position, Priority.AGAIN)

    def _take_in(self, diff: Diff, any_private: bool) -> Readable | None:
        header, body, is_a_cell = diff.header, diff.body, diff.header.kind == kinds.Cell.kind
        if not (any_private or header.seal):
            return (cast("CellHeader", header), codec.unpack_body(body)) if body and is_a_cell else None
        txn = self.txn
        # A node keeps a secret only while it is a holder, so most sealed bodies need no closer look.
        is_ours = (
            body and header.seal and keyring.secret_of(txn, header.seal.epoch) and not codec.is_wrapped(header, body)
        )
        if body and not is_ours:
            body = keeping.conform(txn, self.key.public, self.encrypt, header, body)
        if not (body and is_a_cell):
            return None
        if mentions.exist(txn, header.id):  # A reason that came first was not known to be private.
            self._reconsider_reasons(header)
        return keeping.read(txn, cast("CellHeader", header), body)

    def _reconsider(self, header: AnyHeader) -> Readable | None:
        txn, cell, is_a_cell = self.txn, cast("CellHeader", header), header.kind == kinds.Cell.kind
        is_indexed, is_forgotten = is_a_cell and catalog.holds(txn, cell), intake.forget_of(txn, header) is not None
        if is_a_cell:
            self._reconsider_reasons(header)
        if is_indexed and (is_forgotten or not keeping.may_read(epochs.of(txn, header), self.key.public)):
            content = log.content_of(txn, header) or Content("")
            if is_forgotten:
                forgotten.note(txn, cell.id, content, self.random_bytes)
            else:
                self._closed.add(cell.id)
            self._unindex(cell := log.cell(txn, cell.id), content)
            self._thinned.add(cell.payload.namespace)
        if is_forgotten:
            if is_indexed or log.body_bytes(txn, header):
                log.erase_body(txn, header)
            return None
        body = log.body_of(txn, header)
        body = body and keeping.conform(txn, self.key.public, self.encrypt, header, body)
        if body is None or codec.is_wrapped(header, body):
            intake.needs_mending(txn, header.id)
            return None
        return keeping.read(txn, cell, body) if is_a_cell and not is_indexed else None

    def _reconsider_reasons(self, cell: AnyHeader) -> None:
        """A reason given for a ruling or a retraction may quote the cell."""
        for reason in mentions.with_reasons(self.txn, cell.id):
            self._reconsider(reason)

    def _unindex(self, cell: CellHeader, content: Content) -> None:
        txn = self.txn
        twins.mark(txn, cell, is_current=False)
        catalog.remove(txn, cell, content)
        if content.text and len(left := catalog.first_two(txn, cell.payload.namespace, content.text)) == 1:
            twins.mark(txn, log.cell(txn, left[0]), is_current=False)
        backlog.leave(txn, cell.position)
        self.erased_slots += vectors.remove(txn, cell.position)
