"""`sayso eval`: driving a detector over labelled files as a node would, and scoring it beside the untuned baseline."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from sayso.detect import labelled
from sayso.detect.detector import Check, Detector, Neighbour, Note, Notebook, PairFinding
from sayso.detect.model_set import embed_notes
from sayso.detect.protocols import Classifier, Embedder, Screen, Stance
from sayso.detect.settings import ContradictionSettings

LOOKALIKES = "lookalike"  # A store with this in its name is counted apart from the real notes.
NO_KIND = "unspecified"

PLAIN_SIMILARITY = 0.55  # An untuned model is no use on pairs that are further apart.
_SWEEP = (0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98, 0.99, 0.995, 0.999)


@dataclass(frozen=True)
class CheckedWrite:
    source: str
    role: str  # A pair's label, a note's role, or "lookalike".
    kind: str
    text: str
    target: str | None  # The text that this one is labelled against.
    check: Check
    cpu_s: float

    def findings(self, stance: Stance) -> list[PairFinding]:
        """Those that count: for a planted note, only the ones against the right note."""
        found = self.check.findings
        return [each for each in found if each.stance is stance and self.target in (None, each.neighbour.note.text)]


def run_pairs(
    files: Mapping[str, Sequence[labelled.Pair]], detector: Detector, embedder: Embedder
) -> Iterator[CheckedWrite]:
    for source, pairs in files.items():
        for pair in pairs:
            started = time.process_time()
            prior, new = _embedded(embedder, pair.prior), _embedded(embedder, pair.new, "another" * pair.two_authors)
            check = detector.check(new, [Neighbour(b"", prior, earlier=True)])
            cpu_s = time.process_time() - started
            yield CheckedWrite(source, pair.label, pair.kind or NO_KIND, pair.new, pair.prior, check, cpu_s)


def run_stores(
    files: Mapping[str, Sequence[labelled.StoreRow]], detector: Detector, embedder: Embedder
) -> Iterator[CheckedWrite]:
    for source, rows in files.items():
        texts, notebook = {row.id: row.text for row in rows}, Notebook()
        for row in rows:
            started = time.process_time()
            note = _embedded(embedder, row.text, row.author)
            check = detector.check(note, notebook.write(note, detector.neighbours))
            role = LOOKALIKES if row.role == "real" and LOOKALIKES in source else row.role
            target = texts[row.contradicts] if row.role == "planted" and row.contradicts is not None else None
            yield CheckedWrite(
                source, role, row.kind or NO_KIND, row.text, target, check, time.process_time() - started
            )


def _embedded(embedder: Embedder, text: str, author: str = "") -> Note:
    return Note(text, embed_notes(embedder, [text], None)[0], author)


@dataclass(frozen=True)
class Rate:
    count: int
    of: int
    share: float | None

    @classmethod
    def among(cls, results: Iterable[bool]) -> "Rate":
        listed = list(results)
        return cls(sum(listed), len(listed), sum(listed) / len(listed) if listed else None)


@dataclass(frozen=True)
class Thresholds:
    contradiction: float
    entailment: float

    def flags(self, write: CheckedWrite, kind: str | None = None) -> bool:
        found = write.findings(Stance.CONTRADICTS)
        return any(each.confidence >= self.contradiction and kind in (None, each.kind) for each in found)

    def rewards(self, write: CheckedWrite) -> bool:
        return any(each.confidence >= self.entailment for each in write.findings(Stance.ENTAILS))


Figures = dict[str, Rate]
Summary = Callable[[Sequence[CheckedWrite], Thresholds], Figures]


@dataclass(frozen=True)
class Misjudgement:
    error: str
    source: str
    kind: str
    prior: str | None
    new: str
    confidence: float | None


def pair_figures(writes: Sequence[CheckedWrite], at: Thresholds) -> Figures:
    return {
        "precision": Rate.among(each.role == "contradiction" for each in writes if at.flags(each)),
        "recall": Rate.among(at.flags(each) for each in writes if each.role == "contradiction"),
        "confirmations": Rate.among(at.rewards(each) for each in writes if each.role == "entailment"),
        "false_confirmations": Rate.among(at.rewards(each) for each in writes if each.role != "entailment"),
        "told_apart": Rate.among(
            at.flags(each, each.kind) for each in writes if at.flags(each) and each.kind in ("clash", "update")
        ),
    }


def store_figures(writes: Sequence[CheckedWrite], at: Thresholds) -> Figures:
    roles = {"real_flagged": "real", "lookalikes_flagged": LOOKALIKES}
    roles |= {"planted_caught": "planted", "traps_flagged": "trap"}
    figures = {name: Rate.among(at.flags(each) for each in writes if each.role == roles[name]) for name in roles}
    figures["real_as_clash"] = Rate.among(at.flags(each, "clash") for each in writes if each.role == "real")
    # A real note may truly repeat another, so this is an upper bound on false confirmations.
    return figures | {"rewarded": Rate.among(at.rewards(each) for each in writes if each.role != "trap")}


def _grouped(writes: Iterable[CheckedWrite], key: Callable[[CheckedWrite], str]) -> dict[str, list[CheckedWrite]]:
    groups = defaultdict(list)
    for write in writes:
        groups[key(write)].append(write)
    return dict(sorted(groups.items()))


def _mistakes(writes: Iterable[CheckedWrite], at: Thresholds) -> list[Misjudgement]:
    found = []
    for each in writes:
        conflict = each.role in ("contradiction", "planted")
        errors = []
        if at.flags(each) != conflict:
            errors.append(("missed" if conflict else "false alarm", Stance.CONTRADICTS))
        if at.rewards(each) and (conflict or each.role == "neutral"):
            errors.append(("false confirmation", Stance.ENTAILS))
        for error, stance in errors:
            best = max(each.findings(stance), key=lambda finding: finding.confidence, default=None)
            prior, confidence = (best.neighbour.note.text, best.confidence) if best else (each.target, None)
            found.append(Misjudgement(error, each.source, each.kind, prior, each.text, confidence))
    return found


@dataclass(frozen=True)
class DetectorScore:
    overall: Figures
    by_source: dict[str, Figures]
    flagged_by_kind: dict[str, Rate]
    by_threshold: dict[str, Figures]
    calls_per_write: float
    writes_per_cpu_s: float
    unreadable: int
    errors: list[Misjudgement]


@dataclass(frozen=True)
class Evaluation:
    detector: str
    embedder: str
    threshold: float
    sayso: DetectorScore
    plain: DetectorScore | None


def measure(
    run: Callable[[Detector], Iterable[CheckedWrite]],
    summary: Summary,
    settings: ContradictionSettings,
    classifier: Classifier,
    embedder: Embedder,
    *,
    screen: Screen | None = None,
    baseline: Classifier | None,
    sweep: bool,
) -> Evaluation:
    """With `sweep`, the detector runs at a low threshold, and the figures are worked out for each higher one."""
    at = Thresholds(settings.threshold, settings.entailment_threshold)

    def score(model: Classifier, chosen: ContradictionSettings, screen: Screen | None = None) -> DetectorScore:
        if sweep:
            chosen = replace(chosen, threshold=min(_SWEEP[0], at.contradiction))
        writes = list(run(Detector(chosen, model, screen)))
        sources = _grouped(writes, lambda each: each.source)
        kinds = _grouped(writes, lambda each: f"{each.role}: {each.kind}")
        return DetectorScore(
            overall=summary(writes, at),
            by_source={source: summary(group, at) for source, group in sources.items()},
            flagged_by_kind={kind: Rate.among(map(at.flags, group)) for kind, group in kinds.items()},
            by_threshold={str(level): summary(writes, Thresholds(level, at.entailment)) for level in _SWEEP if sweep},
            calls_per_write=sum(each.check.considered for each in writes) / len(writes),
            writes_per_cpu_s=len(writes) / max(1e-6, sum(each.cpu_s for each in writes)),
            unreadable=sum(each.check.unreadable for each in writes),
            errors=_mistakes(writes, at),
        )

    own = score(classifier, settings, screen)
    plain = score(baseline, replace(settings, min_similarity=PLAIN_SIMILARITY)) if baseline else None
    return Evaluation(classifier.name, embedder.name, at.contradiction, own, plain)
