"""A peer-to-peer memory for AI agents that notices when it disagrees with itself.

The names below are the public API. The subpackages are how it is built, and may change in any release.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from sayso.store.errors import (
    Forbidden,
    Invalid,
    NotFound,
    Refused,
    SaysoError,
    TooFewCopies,
    TooLarge,
    Unauthorized,
    Unavailable,
)

if TYPE_CHECKING:
    from sayso._client import AsyncClient, Client
    from sayso.detect.protocols import Classifier, Embedder, Judgement, Stance
    from sayso.node.doors.node import Node
    from sayso.node.memory.views import (
        Answer,
        Beacon,
        Brief,
        Cell,
        Checkup,
        ClaimCheck,
        Dispute,
        Draft,
        Findings,
        History,
        Hit,
        Inbox,
        Ledger,
        Link,
        Notice,
        Outcome,
        Review,
        Scan,
        Status,
        Trust,
        Written,
    )

__all__ = [
    "Answer",
    "AsyncClient",
    "Beacon",
    "Brief",
    "Cell",
    "Checkup",
    "ClaimCheck",
    "Classifier",
    "Client",
    "Dispute",
    "Draft",
    "Embedder",
    "Findings",
    "Forbidden",
    "History",
    "Hit",
    "Inbox",
    "Invalid",
    "Judgement",
    "Ledger",
    "Link",
    "Node",
    "NotFound",
    "Notice",
    "Outcome",
    "Refused",
    "Review",
    "SaysoError",
    "Scan",
    "Stance",
    "Status",
    "TooFewCopies",
    "TooLarge",
    "Trust",
    "Unauthorized",
    "Unavailable",
    "Written",
]

if not TYPE_CHECKING:

    def __getattr__(name):
        """Imports on first use, lightest module first, so that `import sayso` loads no trio, numpy or onnxruntime."""
        if name in ("langgraph", "testing"):
            return import_module(f"sayso.{name}")
        if name in __all__:
            for module in (
                "sayso.detect.protocols",
                "sayso.node.memory.views",
                "sayso._client",
                "sayso.node.doors.node",
            ):
                if found := getattr(import_module(module), name, None):
                    globals()[name] = found
                    return found
        raise AttributeError(f"module 'sayso' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
