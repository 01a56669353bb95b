"""Builds views from one snapshot of the store. Expiry is applied here, at the moment of reading."""

import json
from datetime import datetime, timedelta
from itertools import islice
from typing import Any, Literal

from sayso.detect.explain import differing_words
from sayso.node import ids, views
from sayso.store import backlog, catalog, kinds, log
from sayso.store.content import Content
from sayso.store.diff import Header, time_at
from sayso.store.errors import NotFound
from sayso.store.tables import Table, Txn
from sayso.trust import disputes, ledger, promotion, rules, standing
from sayso.trust.disputes import Dispute
from sayso.trust.standing import Status

# In a list of disputes each cell shows only this many of its own, or one much-disputed cell would square the list.
DISPUTES_WITHIN_A_DISPUTE = 20


def moment(time_us: int) -> datetime:
    return views.EPOCH + timedelta(microseconds=time_us)


class Reader:
    def __init__(self, txn: Txn, now_us: int, *, detecting: bool) -> None:
        self.txn = txn
        self.now_us = now_us
        self.policy = rules.load(txn).policy
        self._detecting = detecting
        self._sides: dict[bytes, views.Cell] = {}

    def get(self, cell_id: str) -> views.Cell:
        return self.cell(ids.cell(self.txn, cell_id))

    def cell(self, cell: Header[kinds.Cell]) -> views.Cell:
        return views.Cell(**self.fields(cell))

    def fields(self, cell: Header[kinds.Cell], most_disputes: int | None = None) -> dict[str, Any]:
        """Those of a Cell, for the views that extend it."""
        txn, facts = self.txn, cell.payload
        content, now = self._content(cell.id), standing.load(txn, cell.id)
        expired = now.status is Status.LIVE and standing.is_expired(cell, self.now_us)
        unsettled = islice(disputes.unsettled_over(txn, cell.id, self.now_us), most_disputes)
        return {
            "id": cell.id.hex(),
            "text": content.text,
            "author": cell.author,
            "trust": ledger.score(txn, cell.author) / 1000,
            "namespace": facts.namespace,
            "type": facts.type,
            "salience": facts.salience / 1000,
            "layer": promotion.layer(txn, self.policy, cell, self.now_us),
            "status": "expired" if expired else now.status.value,
            "check": self._check(cell.id),
            "written_at": moment(cell.time_us),
            "expires_at": None if facts.expires_us is None else moment(facts.expires_us),
            "key": content.key,
            "value": json.loads(content.value or "null"),
            "tags": list(content.tags),
            "metadata": json.loads(content.metadata or "{}"),
            "source": content.source,
            "supersedes": facts.supersedes.hex() if facts.supersedes else None,
            "backers": list(now.backers),
            "contradictions": now.contradictions,
            "disputes": [self._opposition(dispute, cell.id) for dispute in unsettled],
        }

    def cells(
        self, namespace: str | None, author: str | None, withdrawn: bool, before: str | None, limit: int
    ) -> list[views.Cell]:
        start = ids.cell(self.txn, before).position if before else None
        headers = (log.cell(self.txn, cell_id) for cell_id in catalog.newest_first(self.txn, start))
        wanted = (
            cell
            for cell in headers
            if (namespace is None or catalog.within(cell.payload.namespace, namespace))
            and author in (None, cell.author, cell.agent)
            and (withdrawn or standing.is_live(self.txn, cell, self.now_us))
        )
        return [self.cell(cell) for cell in islice(wanted, limit)]

    def conflicts(self, namespace: str | None) -> list[views.Dispute]:
        found = (disputes.load(self.txn, dispute_id) for dispute_id, _ in self.txn.scan(Table.UNSETTLED))
        wanted = [
            self.dispute(dispute)
            for dispute in found
            if dispute
            and disputes.is_unsettled(self.txn, dispute, self.now_us)
            and (namespace is None or catalog.within(log.cell(self.txn, dispute.new).payload.namespace, namespace))
        ]
        return sorted(wanted, key=lambda dispute: (dispute.new.written_at, dispute.prior.written_at, dispute.id))

    def dispute(self, dispute: Dispute) -> views.Dispute:
        new, prior, report = self._side(dispute.new), self._side(dispute.prior), self._report(dispute)
        prior_words, new_words = differing_words(prior.text, new.text)
        sides: dict[bytes | None, Literal["new", "prior"]] = {dispute.new: "new", dispute.prior: "prior"}
        return views.Dispute(
            id=dispute.id.hex(),
            stage=dispute.stage.value,
            new=new,
            prior=prior,
            confidence=report.payload.confidence / 1000 if report else None,
            detector=report.payload.detector if report else None,
            reported_by=report.node if report else None,
            similarity=report.payload.similarity / 1000 if report else None,
            negated=sides.get(report.payload.negated) if report else None,
            new_words=new_words,
            prior_words=prior_words,
            paying=log.cell(self.txn, dispute.penalty[0]).author if dispute.penalty else None,
        )

    def trust(self) -> list[views.Trust]:
        accounts = sorted(ledger.accounts(self.txn), key=lambda account: account.author)
        return [views.Trust(author=account.author, score=account.score / 1000) for account in accounts]

    def ledger(self, author: str) -> views.Ledger:
        author = self._author(author)
        score, entries = ledger.INITIAL_SCORE, []
        for position, entry in ledger.entries(self.txn, author):
            score += entry.change
            entries.append(
                views.LedgerEntry(
                    at=moment(time_at(position)),
                    cause=entry.cause.value,
                    cell=entry.cell.hex(),
                    by=entry.by,
                    dispute=entry.dispute.hex() if entry.dispute else None,
                    change=entry.change / 1000,
                    limited_by=entry.limited_by.value if entry.limited_by else None,
                    score=score / 1000,
                )
            )
        return views.Ledger(author=author, score=score / 1000, entries=entries)

    def _author(self, name: str) -> str:
        """An agent's name will do for its author's, where only one node has such an agent."""
        authors = [account.author for account in ledger.accounts(self.txn)]
        matches = sorted(author for author in authors if name in (author, author.partition("@")[0]))
        if len(matches) != 1:
            hint = f": it could be {' or '.join(matches)}" if matches else "; `sayso trust` lists them"
            raise NotFound(f"there is no author named {name!r}{hint}")
        return matches[0]

    def _side(self, cell_id: bytes) -> views.Cell:
        if cell_id not in self._sides:
            self._sides[cell_id] = views.Cell(**self.fields(log.cell(self.txn, cell_id), DISPUTES_WITHIN_A_DISPUTE))
        return self._sides[cell_id]

    def _opposition(self, dispute: Dispute, own_id: bytes) -> views.Opposition:
        other, report = log.cell(self.txn, dispute.other_than(own_id)), self._report(dispute)
        trust = ledger.score(self.txn, other.author) / 1000
        return views.Opposition(
            id=dispute.id.hex(),
            stage=dispute.stage.value,
            other=views.Opponent(
                id=other.id.hex(), text=self._content(other.id).text, author=other.author, trust=trust
            ),
            confidence=report.payload.confidence / 1000 if report else None,
            detector=report.payload.detector if report else None,
        )

    def _report(self, dispute: Dispute) -> Header[kinds.Contradiction] | None:
        return log.header(self.txn, dispute.report, kinds.Contradiction) if dispute.report else None

    def _content(self, cell_id: bytes) -> Content:
        return log.content(self.txn, cell_id) or Content("")

    def _check(self, cell_id: bytes) -> str:
        if backlog.awaits_check(self.txn, cell_id):
            return "pending" if self._detecting else "off"
        return "done" if self.txn.get(Table.UNREADABLE, cell_id) is None else "unreadable"
