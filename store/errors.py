"""The errors that callers see. Each message names the cause and, where there is one, the remedy."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager


class SaysoError(Exception):
    """The base of every error that sayso raises on purpose."""

    code = "error"


class Invalid(SaysoError):
    """An argument, a setting or a file is malformed."""

    code = "invalid"


class TooLarge(Invalid):
    """The input is past a limit."""

    code = "too_large"


class NotFound(SaysoError):
    """Nothing has that id or name."""

    code = "not_found"


class Unauthorized(SaysoError):
    """The request has no token, or one that the node does not know."""

    code = "unauthorized"


class Forbidden(SaysoError):
    """The caller is known, and may not do this."""

    code = "forbidden"


class Refused(SaysoError):
    """The request is well formed, and the state of the memory does not allow it."""

    code = "refused"

    def __init__(self, message: str, reason: str | None = None) -> None:
        super().__init__(message)
        self.reason = reason  # A fixed word for programs to test, such as "disputed".


class Unavailable(SaysoError):
    """Something that the operation needs is not working: the node, its disk or a model."""

    code = "unavailable"


class TooFewCopies(Unavailable):
    """The write is stored on this node, and fewer nodes than `copies` had it on disk in time."""

    code = "too_few_copies"

    def __init__(self, message: str, cells: Sequence[str] = (), copies: int = 1) -> None:
        super().__init__(message)
        self.cells = list(cells)  # The ids that the write would have returned.
        self.copies = copies  # The nodes that are known to have all of it, this one included.


@contextmanager
def os_errors_as(kind: type[SaysoError], what_failed: str) -> Iterator[None]:
    """The message ends with the system's own words for the cause."""
    try:
        yield
    except OSError as error:
        raise kind(f"{what_failed}: {error.strerror or error}") from None


def leaves(error: BaseException) -> list[BaseException]:
    if isinstance(error, BaseExceptionGroup):
        return [leaf for each in error.exceptions for leaf in leaves(each)]
    return [error]
