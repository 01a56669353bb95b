"""The positions of the diffs that a node holds, with a fingerprint for any range of them.

A fingerprint hashes the count and the sum of the ids. Sums are cached by chunk, so a range costs about the same however
much it covers. (With XOR in place of the sum, anyone could solve for a set of ids that cancels out.)
"""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Iterable, Iterator
from hashlib import sha256
from itertools import accumulate

START, END = b"", b"\xff"
_CHUNK = 128


class DiffSet:
    def __init__(self, positions: Iterable[bytes] = ()) -> None:
        ordered = sorted(positions)
        self._chunks = [ordered[at : at + _CHUNK] for at in range(0, len(ordered), _CHUNK)] or [[]]
        self._lows = [START, *(chunk[0] for chunk in self._chunks[1:])]
        self._sums = [_sum(chunk) for chunk in self._chunks]
        self._count, self._total = len(ordered), sum(self._sums)
        self._running: tuple[list[int], list[int]] | None = None

    def __len__(self) -> int:
        return self._count

    def __contains__(self, position: bytes) -> bool:
        chunk = self._chunks[bisect_right(self._lows, position) - 1]
        at = bisect_left(chunk, position)
        return at < len(chunk) and chunk[at] == position

    def add(self, position: bytes) -> None:
        if position in self:
            return
        number = bisect_right(self._lows, position) - 1
        chunk, value = self._chunks[number], int.from_bytes(position)
        insort(chunk, position)
        self._sums[number] += value
        self._total += value
        self._count += 1
        self._running = None
        if len(chunk) >= 2 * _CHUNK:
            halves = [chunk[:_CHUNK], chunk[_CHUNK:]]
            self._chunks[number : number + 1] = halves
            self._sums[number : number + 1] = map(_sum, halves)
            self._lows.insert(number + 1, chunk[_CHUNK])

    def fingerprint(self, low: bytes = START, high: bytes = END) -> bytes:
        if (low, high) == (START, END):
            count, total = self._count, self._total
        else:
            count, total = self.count(low, high), self._sum_below(max(low, high)) - self._sum_below(low)
        return sha256((total % 2**256).to_bytes(32) + count.to_bytes(8)).digest()[:16]

    def count(self, low: bytes, high: bytes) -> int:
        return max(0, self._rank(high) - self._rank(low))

    def between(self, low: bytes, high: bytes) -> Iterator[bytes]:
        first, offset = self._locate(low)
        for number in range(first, len(self._chunks)):
            for position in self._chunks[number][offset if number == first else 0 :]:
                if position >= high:
                    return
                yield position

    def split(self, low: bytes, high: bytes, parts: int) -> list[tuple[bytes, bytes]]:
        """Cut a range into at most `parts`, with about as many of our diffs in each."""
        first, count = self._rank(low), self.count(low, high)
        ranks = sorted({first + count * part // parts for part in range(1, parts)} - {first})
        cuts = [_shortest_between(self._at(rank - 1), self._at(rank)) for rank in ranks]
        return list(zip([low, *cuts], [*cuts, high], strict=True))

    def _locate(self, bound: bytes) -> tuple[int, int]:
        number = bisect_right(self._lows, bound) - 1
        return number, bisect_left(self._chunks[number], bound)

    def _before_each_chunk(self) -> tuple[list[int], list[int]]:
        if self._running is None:
            self._running = list(accumulate(map(len, self._chunks), initial=0)), list(accumulate(self._sums, initial=0))
        return self._running

    def _rank(self, bound: bytes) -> int:
        number, offset = self._locate(bound)
        return self._before_each_chunk()[0][number] + offset

    def _sum_below(self, bound: bytes) -> int:
        number, offset = self._locate(bound)
        chunk, sums = self._chunks[number], self._before_each_chunk()[1]
        if 2 * offset > len(chunk):
            return sums[number + 1] - _sum(chunk[offset:])
        return sums[number] + _sum(chunk[:offset])

    def _at(self, rank: int) -> bytes:
        counts = self._before_each_chunk()[0]
        number = bisect_right(counts, rank) - 1
        return self._chunks[number][rank - counts[number]]


def _sum(positions: list[bytes]) -> int:
    # The id is a position's low 256 bits, so the time above it drops out of the fingerprint.
    return sum(map(int.from_bytes, positions))


def _shortest_between(below: bytes, at: bytes) -> bytes:
    return at[: next(index for index in range(len(at)) if below[index] != at[index]) + 1]
