"""What a user sees in a memory, as JSON. Hashes, ranks and wording are left out, since a release may change them."""

import msgspec

QUERIES = ("cache-01", "数据库", "standup", "connections", "crimson automobile")
KEYWORDS = ("cache-01", "数据库", "standup", "2699", "connections", "canary", "mirrors")
NOT_PROMISED = {"check", "warnings", "marks", "new_words", "prior_words"}


def everywhere(node):
    """What follows from the diffs, and so is the same on every node that holds them."""
    listed, status = node.cells(withdrawn=True, limit=10_000), node.status()
    cells = [version for cell in listed for version in node.history(cell.id).versions]  # With forgotten ones.
    return _plain(
        {
            "cells": {cell.id: cell for cell in cells},
            "live": [cell.id for cell in node.cells(limit=10_000)],
            "events": {cell.id: node.history(cell.id).events for cell in cells},
            "links": {cell.id: [link.id for link in node.links(cell.id)] for cell in cells},
            "keys": {cell.key: node.lookup(cell.key, namespace=cell.namespace).id for cell in cells if cell.key},
            "namespaces": node.namespaces(),
            "conflicts": node.conflicts(),
            "review": {item.id: item.hint for item in node.review().items},
            "trust": node.trust(),
            "ledgers": {each.author: node.ledger(each.author) for each in node.trust()},
            "policy": node.policy(),
            "status": {name: getattr(status, name) for name in ("cluster", "cells", "diffs", "removed", "distrusted")},
        }
    )


def at_home(node):
    """With what only the node itself keeps."""
    status = node.wait()
    return everywhere(node) | _plain(
        {
            "node": {"name": status.node, "admin": status.admin, "embedder": status.embedder},
            "best hits": {query: node.search(query)[0].id for query in QUERIES},
            "keyword hits": {word: sorted(hit.id for hit in node.search(word, by="keywords")) for word in KEYWORDS},
            "inboxes": {agent: node.inbox(agent=agent) for agent in ("ana", "ben", "cy", "watcher")},
            "beacons": node.beacons(agent="watcher"),
            "tokens": {token.id: token for token in node.tokens()},
        }
    )


def differences(old, new, where=""):
    """A field may be added to an object. Nothing else may change."""
    if isinstance(old, dict) and isinstance(new, dict):
        gone = [f"{where}/{name} is gone" for name in old if name not in new]
        return gone + [
            each for name in old if name in new for each in differences(old[name], new[name], f"{where}/{name}")
        ]
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return [
            each for at, pair in enumerate(zip(old, new, strict=True)) for each in differences(*pair, f"{where}/{at}")
        ]
    return [] if old == new else [f"{where} was {old!r}, and is {new!r}"]


def _plain(value):
    value = msgspec.to_builtins(value)
    if isinstance(value, dict):
        return {name: _plain(each) for name, each in value.items() if name not in NOT_PROMISED}
    return [_plain(each) for each in value] if isinstance(value, list | tuple) else value
