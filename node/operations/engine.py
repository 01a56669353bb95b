"""The modules that do the operations' work, each imported when it is first named."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sayso.node.api import tokens
    from sayso.node.cluster import administration, bundling
    from sayso.node.console import sessions
    from sayso.node.inbox import beacons, briefing, inboxes
    from sayso.node.inquiry import asking, audit, checkup, claims, sweeping
    from sayso.node.memory import (
        backing,
        batches,
        edits,
        forgetting,
        history,
        ids,
        importing,
        linking,
        listing,
        reviewing,
        revising,
        ruling,
        scores,
        search,
        settling,
        writing,
    )
    from sayso.node.monitoring import health
    from sayso.trust import policy

__all__ = [
    "administration",
    "asking",
    "audit",
    "backing",
    "batches",
    "beacons",
    "briefing",
    "bundling",
    "checkup",
    "claims",
    "edits",
    "forgetting",
    "health",
    "history",
    "ids",
    "importing",
    "inboxes",
    "linking",
    "listing",
    "policy",
    "reviewing",
    "revising",
    "ruling",
    "scores",
    "search",
    "sessions",
    "settling",
    "sweeping",
    "tokens",
    "writing",
]

_PACKAGES = {
    "sayso.node.api": "tokens",
    "sayso.node.cluster": "administration bundling",
    "sayso.node.console": "sessions",
    "sayso.node.inbox": "beacons briefing inboxes",
    "sayso.node.inquiry": "asking audit checkup claims sweeping",
    "sayso.node.memory": (
        "backing batches edits forgetting history ids importing linking listing reviewing revising ruling scores "
        "search settling writing"
    ),
    "sayso.node.monitoring": "health",
    "sayso.trust": "policy",
}

if not TYPE_CHECKING:

    def __getattr__(name):
        for package, modules in _PACKAGES.items():
            if name in modules.split():
                globals()[name] = import_module(f"{package}.{name}")
                return globals()[name]
        raise AttributeError(name)
