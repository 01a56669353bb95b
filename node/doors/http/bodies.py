"""Requests' bodies, in bounded memory however many come at once."""

import math
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, aclosing, asynccontextmanager

import trio
from starlette.requests import Request

from sayso.node.doors.http.admission import Quota
from sayso.node.doors.http.authentication import bearer
from sayso.node.doors.wire import MAX_REQUEST_BYTES, TOO_LARGE
from sayso.node.memory.views import MAX_BATCH
from sayso.store.errors import Invalid, TooLarge

# Decoded, a value of two bytes can take two hundred. A full batch has room for a hundred in each cell.
MAX_VALUES = 1_000_000
# A body with more bytes or values than these is large, and waits its turn.
SMALL_BYTES = 2**20
SMALL_VALUES = 20_000
LARGE_AT_ONCE = 2  # More lets bulk writers overlap, at up to 250 MB each.
LARGE_WAIT_S = 120.0  # For a turn. One batch can take most of a minute.
# Small bodies share these. A tiny one is not counted, since the number of requests bounds what they all take.
SMALL_KIB_AT_ONCE = 32 * 1024
SMALL_VALUES_AT_ONCE = 400_000
TINY_BYTES = 8 * 1024
TINY_VALUES = 200
PATIENCE_S = 30.0  # For each further SMALL_BYTES, so that a caller that stalls gives up its turn.


class Bodies:
    def __init__(self) -> None:
        self._turns = Quota(LARGE_AT_ONCE, "large requests")
        self._kib = Quota(SMALL_KIB_AT_ONCE, "KiB of requests in hand")
        self._values = Quota(SMALL_VALUES_AT_ONCE, "JSON values of requests in hand")

    @asynccontextmanager
    async def read(self, request: Request) -> AsyncIterator[bytearray]:
        """Answer inside the block, since what is made from a large body is large too."""
        declared = int(request.headers.get("content-length") or 0)
        if declared > MAX_REQUEST_BYTES:
            raise TooLarge(TOO_LARGE)
        body, token = bytearray(), bearer(request)
        async with AsyncExitStack() as held, aclosing(request.stream()) as chunks:
            more = declared > TINY_BYTES or await _extend(body, chunks, TINY_BYTES)
            if more and declared <= SMALL_BYTES:
                await held.enter_async_context(self._kib.hold(token, max(declared or SMALL_BYTES, len(body)) // 1024))
                more = await _extend(body, chunks, SMALL_BYTES - len(body))
            values = _count_separators(body)
            if more or values > SMALL_VALUES:
                await held.enter_async_context(self._turns.hold(token, share=0.5, patience_s=LARGE_WAIT_S))
                while more:
                    more = await _extend(body, chunks, SMALL_BYTES)
                    if len(body) > MAX_REQUEST_BYTES:
                        raise TooLarge(TOO_LARGE)
                _check_values(body)
            elif values > TINY_VALUES:
                await held.enter_async_context(self._values.hold(token, values))
            if len(body) > TINY_BYTES or values > TINY_VALUES:
                # A commit that has begun goes on when its caller leaves, so the body must stay counted.
                request.scope["connection"].hang_up_grace_s = math.inf
            yield body


async def _extend(body: bytearray, chunks: AsyncIterator[bytes], by: int) -> bool:
    """Returns whether more may follow."""
    enough = len(body) + by
    with trio.move_on_after(PATIENCE_S):
        async for chunk in chunks:
            body += chunk
            if len(body) > min(enough, MAX_REQUEST_BYTES):
                return True
        return False
    raise Invalid(f"the request's body is too slow: each MiB must arrive within {PATIENCE_S:g} s")


def _count_separators(json: bytes | bytearray) -> int:
    """A comma or an opening bracket comes before every value but the outermost."""
    return json.count(b",") + json.count(b"[") + json.count(b"{")


def _check_values(body: bytearray) -> None:
    """Counts without decoding, a piece at a time. Between the quotes, every other part is a string."""
    if _count_separators(body) < MAX_VALUES:
        return
    unescaped, values, in_a_string = body.replace(b"\\\\", b"").replace(b'\\"', b""), 1, 0
    for start in range(0, len(unescaped), SMALL_BYTES):
        parts = unescaped[start : start + SMALL_BYTES].split(b'"')
        outside = b'"'.join(parts[in_a_string::2])
        values += _count_separators(outside) - outside.count(b"[]") - outside.count(b"{}")
        in_a_string = (in_a_string + len(parts) - 1) % 2
        if values > MAX_VALUES:
            raise TooLarge(
                f"the request holds more than {MAX_VALUES:,} JSON values, which is the limit: "
                f"send smaller batches, and never over {MAX_BATCH:,} items"
            )
