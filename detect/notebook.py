"""Notes written in order, in memory, each with the neighbours that a node would give it. For work without a node."""

from collections.abc import Callable
from itertools import islice

import numpy as np

from sayso.detect.detector import Neighbour, Note


class Notebook:
    def __init__(self) -> None:
        self._notes: list[Note] = []
        self._owners: list[int] = []  # For each row of the vectors, the number of its note.
        self._vectors = np.empty((0, 0), np.float32)

    def write(self, note: Note, count: int, meets: Callable[[int], bool] = lambda _: True) -> list[Neighbour]:
        """Add a note, and return the nearest earlier notes to each of its parts. A neighbour's id is its number."""
        assert note.vectors is not None
        start, end = len(self._owners), len(self._owners) + len(note.vectors)
        if end > len(self._vectors):
            self._vectors = np.resize(self._vectors, (2 * end, note.vectors.shape[1]))
        numbers: dict[int, None] = {}
        for vector in note.part_vectors:
            rows = np.argsort(-np.vecdot(self._vectors[:start], vector), kind="stable").tolist()
            owners = dict.fromkeys(self._owners[row] for row in rows)
            others = (number for number in owners if self._notes[number].text != note.text and meets(number))
            numbers |= dict.fromkeys(islice(others, count))
        self._vectors[start:end] = note.vectors
        self._owners += [len(self._notes)] * len(note.vectors)
        self._notes.append(note)
        return [Neighbour(b"%d" % number, self._notes[number], earlier=True) for number in numbers]
