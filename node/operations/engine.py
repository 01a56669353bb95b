"""The modules that do the operations' work, each imported when it is first named."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sayso.node import (
        administration,
        backing,
        batches,
        briefing,
        bundling,
        health,
        history,
        ids,
        inboxes,
        linking,
        listing,
        reviewing,
        revising,
        scores,
        search,
        settling,
        tokens,
        writing,
    )
    from sayso.node.console import sessions
    from sayso.node.inquiry import asking, audit, checkup, claims, sweeping
    from sayso.trust import policy

__all__ = [
    "administration",
    "asking",
    "audit",
    "backing",
    "batches",
    "briefing",
    "bundling",
    "checkup",
    "claims",
    "health",
    "history",
    "ids",
    "inboxes",
    "linking",
    "listing",
    "policy",
    "reviewing",
    "revising",
    "scores",
    "search",
    "sessions",
    "settling",
    "sweeping",
    "tokens",
    "writing",
]

_ELSEWHERE = {"policy": "trust", "sessions": "node.console"}
_ELSEWHERE |= dict.fromkeys(("asking", "audit", "checkup", "claims", "sweeping"), "node.inquiry")

if not TYPE_CHECKING:

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(name)
        globals()[name] = import_module(f"sayso.{_ELSEWHERE.get(name, 'node')}.{name}")
        return globals()[name]
