"""Reading scores from the highest down, without sorting those that are never reached."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

FIRST_TAKE = 64


def descending(scores: NDArray[np.float32]) -> Iterator[tuple[int, float]]:
    """Each index with its score. Of equal scores the lower index comes first."""
    ceiling, take = np.inf, FIRST_TAKE
    while ceiling > -np.inf:
        floor = np.partition(scores, -take)[-take] if take < len(scores) else -np.inf
        band = np.flatnonzero((scores >= floor) & (scores < ceiling))
        band = band[np.argsort(-scores[band], kind="stable")]
        yield from zip(band.tolist(), scores[band].tolist(), strict=True)
        ceiling, take = floor, 4 * take
