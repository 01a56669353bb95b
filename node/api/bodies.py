"""Requests' bodies, in bounded memory however many come at once."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, aclosing, asynccontextmanager

import trio
from starlette.requests import Request

from sayso.node.api.routes import MAX_REQUEST_BYTES, TOO_LARGE
from sayso.node.views import MAX_BATCH
from sayso.store.errors import Invalid, TooLarge

# Decoded, a value of two bytes can take two hundred. A full batch has room for a hundred in each cell.
MAX_VALUES = 1_000_000
# A body with more bytes or values than these is large, and waits its turn.
SMALL_BYTES = 2**20
SMALL_VALUES = 20_000
LARGE_AT_ONCE = 2  # More lets bulk writers overlap, at up to 250 MB each.
PATIENCE_S = 30.0  # For each further SMALL_BYTES, so that a caller that stalls gives up its turn.


class Bodies:
    def __init__(self) -> None:
        self._turns = trio.Semaphore(LARGE_AT_ONCE)

    @asynccontextmanager
    async def read(self, request: Request) -> AsyncIterator[bytearray]:
        """Answer inside the block, since what is made from a large body is large too."""
        too_large = TooLarge(TOO_LARGE)
        if int(request.headers.get("content-length") or 0) > MAX_REQUEST_BYTES:
            raise too_large
        body = bytearray()
        async with AsyncExitStack() as turn, aclosing(request.stream()) as chunks:
            more = await _extend(body, chunks)
            if more or _marks(body) > SMALL_VALUES:
                await turn.enter_async_context(self._turns)
                while more:
                    more = await _extend(body, chunks)
                    if len(body) > MAX_REQUEST_BYTES:
                        raise too_large
                _check_values(body)
            yield body


async def _extend(body: bytearray, chunks: AsyncIterator[bytes]) -> bool:
    """Returns whether more may follow."""
    enough = len(body) + SMALL_BYTES
    with trio.move_on_after(PATIENCE_S):
        async for chunk in chunks:
            body += chunk
            if len(body) > min(enough, MAX_REQUEST_BYTES):
                return True
        return False
    raise Invalid(f"the request's body is too slow: each MiB must arrive within {PATIENCE_S:g} s")


def _marks(json: bytes | bytearray) -> int:
    """One of these comes before every value but the outermost."""
    return json.count(b",") + json.count(b"[") + json.count(b"{")


def _check_values(body: bytearray) -> None:
    """Counts without decoding, a piece at a time. Between the quotes, every other part is a string."""
    if _marks(body) < MAX_VALUES:
        return
    unescaped, values, in_a_string = body.replace(b"\\\\", b"").replace(b'\\"', b""), 1, 0
    for start in range(0, len(unescaped), SMALL_BYTES):
        parts = unescaped[start : start + SMALL_BYTES].split(b'"')
        outside = b'"'.join(parts[in_a_string::2])
        values += _marks(outside) - outside.count(b"[]") - outside.count(b"{}")
        in_a_string = (in_a_string + len(parts) - 1) % 2
        if values > MAX_VALUES:
            raise TooLarge(
                f"the request holds more than {MAX_VALUES:,} JSON values, which is the limit: "
                f"send smaller batches, and never over {MAX_BATCH:,} items"
            )
