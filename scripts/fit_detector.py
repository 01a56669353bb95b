"""Fit the coefficients of detect/combiner.json, and cross-validate them by store.

    python scripts/fit_detector.py [--write] [FOLDER_OF_STORES ...]

It always trains on scripts/detector_notes, which are model-written and model-labelled. Stores in the folders given
are added, and each is then scored by a fit that has not seen it.
"""

import argparse
import dataclasses
import functools
import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import msgspec
import numpy as np

from sayso.detect import evidence, loading, passages
from sayso.detect.combiner import Combiner
from sayso.detect.detector import Detector
from sayso.detect.evaluation import figures, labelled, runs
from sayso.detect.examiner import Examiner
from sayso.detect.protocols import Embedder
from sayso.detect.settings import ContradictionSettings, EmbeddingSettings

NOTES = Path(__file__).parent / "detector_notes"
OUTPUT = Path(__file__).parent.parent / "detect" / "combiner.json"
# How much one example counts. These set where the default threshold falls between false alarms and misses.
WEIGHTS = {"real": 1.0, "trap": 0.75, "planted": 2.0, "pair": 0.25}
RIDGE = 1.0
THRESHOLDS = (0.5, 0.6, 0.7, 0.8, 0.9)
UNRELATED = 0.4  # Pairs less similar than this are many, easy, and teach the fit nothing.


@dataclasses.dataclass(frozen=True)
class Example:
    source: str
    conflict: bool
    weight: float
    evidence: dict[str, float]


def labelled_pairs(
    stores: Mapping[str, Sequence[labelled.Note]], detector: Detector, embedder: Embedder
) -> Iterator[tuple[str, str, str, bool, float]]:
    for source, notes in stores.items():
        for note, neighbours in runs.writes(notes, embedder, detector.neighbours):
            for neighbour in neighbours:
                other = notes[int(neighbour.id)]
                conflict = note.contradicts == other.id
                # A planted note may conflict with more than its target, so its other pairs have no label.
                known = conflict or "planted" not in (note.role, other.role)
                near = neighbour.similarity >= UNRELATED
                if known and near and detector.proposes(other.text, note.text, neighbour.similarity):
                    yield source, other.text, note.text, conflict, WEIGHTS[note.role]
    for source, pairs in labelled.read_pairs(NOTES / "pairs").items():
        for pair in pairs:
            yield source, pair.prior, pair.new, pair.label == "contradiction", WEIGHTS["pair"]


def examples(pairs: Sequence[tuple[str, str, str, bool, float]], examiner: Examiner) -> list[Example]:
    found = []
    ask = examiner.model.infer
    for source, prior, new, conflict, weight in pairs:
        comparable = list(examiner.comparable(passages.align(prior, new), ask))
        for one, other in comparable[:1] if conflict else comparable:
            stages = evidence.gather(one, other, ask, examiner.meanings)
            found.append(Example(source, conflict, weight, {key: stage[key] for stage in stages for key in stage}))
    return found


def fit(training: Sequence[Example]) -> Combiner:
    """Weighted ridge logistic regression, by Newton's method."""
    names = list(training[0].evidence)
    inputs = np.array([[*(example.evidence[name] for name in names), 1.0] for example in training])
    conflict = np.array([example.conflict for example in training])
    weight = np.array([example.weight for example in training])
    penalty = np.diag(RIDGE * inputs.var(axis=0) + 1e-6)  # Solvable even if a column is constant.
    solution = np.zeros(len(names) + 1)
    for _ in range(30):
        predicted = 1 / (1 + np.exp(-inputs @ solution))
        slope = inputs.T @ (weight * (predicted - conflict)) + penalty @ solution
        solution -= np.linalg.solve((inputs.T * (weight * predicted * (1 - predicted))) @ inputs + penalty, slope)
    *weights, intercept = solution.round(3).tolist()
    typical = inputs[conflict, :-1].mean(axis=0).round(3).tolist()
    return Combiner(intercept, dict(zip(names, weights, strict=True)), dict(zip(names, typical, strict=True)))


def cross_validate(
    stores: Mapping[str, Sequence[labelled.Note]], training: Sequence[Example], detector: Detector, embedder: Embedder
) -> list[runs.Outcome]:
    assert detector.examiner is not None
    outcomes: list[runs.Outcome] = []
    for source, notes in stores.items():
        blind = fit([example for example in training if example.source != source])
        detector.examiner = dataclasses.replace(detector.examiner, combiner=blind)
        outcomes += runs.run_stores({source: notes}, detector, embedder)
    return outcomes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", nargs="*", type=Path)
    parser.add_argument("--write", action="store_true", help=f"replace {OUTPUT.name}")
    arguments = parser.parse_args()
    own = labelled.read_stores(NOTES / "stores")
    given = {name: notes for folder in arguments.folders for name, notes in labelled.read_stores(folder).items()}

    defaults = ContradictionSettings()
    embedder = loading.load_embedder(EmbeddingSettings())
    detector = Detector(
        msgspec.structs.replace(defaults, threshold=THRESHOLDS[0]), loading.load_classifier(defaults), embedder
    )
    examiner = detector.examiner
    assert examiner is not None
    examiner.model.infer = functools.cache(examiner.model.infer)  # Each fold asks the same questions.
    pairs = list(labelled_pairs(own | given, detector, embedder))

    fits = {}
    for name, meanings in (("with_meanings", examiner.meanings), ("words_only", None)):
        detector.examiner = dataclasses.replace(examiner, meanings=meanings)
        training = examples(pairs, detector.examiner)
        fits[name] = fit(training)
        print(f"{name}: {len(training)} examples, {fits[name].weights}")
        for title, stores in (("own notes", own), ("given stores", given)):
            for threshold in THRESHOLDS if stores else ():
                detector.examiner = dataclasses.replace(detector.examiner, threshold=threshold)
                outcomes = cross_validate(stores, training, detector, embedder)
                rates = figures.store_figures(outcomes, figures.Thresholds(threshold, defaults.entailment_threshold))
                cells = (f"{figure} {rate.count}/{rate.of}" for figure, rate in rates.items() if rate.of)
                print(f"  {title}, cross-validated, at {threshold}: {', '.join(cells)}")
    if arguments.write:
        OUTPUT.write_text(json.dumps(msgspec.to_builtins(fits), indent=2) + "\n")


if __name__ == "__main__":
    main()
