"""Sending an import to the node, a batch at a time."""

from dataclasses import dataclass
from typing import Any

from sayso.node.doors.client.remote import Remote
from sayso.store.errors import TooFewCopies


@dataclass
class Batches:
    """Once a batch has too few copies, the rest wait for none, so that the whole import is stored locally."""

    node: Remote
    copies: int | None
    short: TooFewCopies | None = None

    def call(self, operation: str, **arguments: Any) -> Any:
        """The node's counts, or none for the batch that fell short."""
        try:
            return self.node.call(operation, copies=None if self.short else self.copies, **arguments)
        except TooFewCopies as error:
            self.short = error
            return {}

    def finish(self) -> None:
        if self.short:
            raise TooFewCopies(f"{self.short}. The same import adds nothing, and waits for the copies again")
