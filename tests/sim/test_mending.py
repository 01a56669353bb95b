"""Asking peers for a body that has gone from the disk."""

import pytest

from sayso import Refused
from sayso.gossip.protocol import Gossip
from sayso.store import log
from sayso.testing import Simulation


def test_a_body_that_no_peer_has_is_asked_for_seldom_and_still_fetched_once_one_does(monkeypatch):
    cluster, asked, ask_again = Simulation(2, detector="off"), [], Gossip.ask_again
    monkeypatch.setattr(Gossip, "ask_again", lambda *given: asked.append(given) or ask_again(*given))
    a, _ = cluster.nodes
    cell = a.add("Deploys are weekly")
    cluster.settle()
    ours, theirs = (node._host.store for node in cluster.nodes)
    diff = log.load(ours, bytes.fromhex(cell.id))
    for store in (ours, theirs):
        store.write(lambda txn: log.erase_body(txn, diff.header))
    with pytest.raises(Refused, match="is damaged"):
        a.get(cell.id)
    a.add("A commit starts the asking")
    cluster.run(60)
    asked.clear()
    cluster.run(60)
    assert 0 < len(asked) <= 2 * 13
    theirs.write(lambda txn: log.replace_body(txn, diff.header, diff.body))
    cluster.run(6)
    assert a.get(cell.id).text == "Deploys are weekly"
