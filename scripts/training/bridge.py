"""The linear map from the multilingual embedder's space into the English one's.

The multilingual model puts a sentence and its translation close together, so a map that is fitted on English text
serves every language.
"""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from sayso.detect.models.bert import Bert
from sayso.detect.models.embedder import pooled
from sayso.detect.models.graph import Floats
from sayso.detect.models.transformer import Transformer

RIDGE = 0.3
NOTES = 9000


def fit(english: Path, multilingual: Path, notes: Sequence[str]) -> dict[str, Floats]:
    with ThreadPoolExecutor() as pool:
        given, wanted = pool.map(pooled, (Bert.multilingual(multilingual, 1), Transformer(english, 1)), (notes, notes))
    centred = (given - given.mean(axis=0)).astype(np.float64)
    weight = np.linalg.solve(centred.T @ centred + RIDGE * np.eye(given.shape[1]), centred.T @ wanted)
    bias = wanted.mean(axis=0) - given.mean(axis=0) @ weight
    return {"weight": np.ascontiguousarray(weight, np.float32), "bias": bias.astype(np.float32)}
