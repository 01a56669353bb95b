"""One evaluation: the detector beside the untuned baseline, overall, by source and by kind."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from msgspec.structs import replace

from sayso.detect.detector import Detector
from sayso.detect.evaluation import figures
from sayso.detect.evaluation.figures import Figures, Misjudgement, Rate, Summary, Thresholds
from sayso.detect.evaluation.runs import CheckedWrite
from sayso.detect.protocols import Classifier, Embedder
from sayso.detect.settings import ContradictionSettings

PLAIN_SIMILARITY = 0.55  # An untuned model is no use on pairs that are further apart.
_SWEEP = (0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98, 0.99, 0.995, 0.999)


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
    baseline: Classifier | None,
    sweep: bool,
) -> Evaluation:
    """With `sweep`, the detector runs at a low threshold, and the figures are worked out for each higher one."""
    at = Thresholds(settings.threshold, settings.entailment_threshold)

    def score(model: Classifier, chosen: ContradictionSettings) -> DetectorScore:
        if sweep:
            chosen = replace(chosen, threshold=min(_SWEEP[0], at.contradiction))
        writes = list(run(Detector(chosen, model)))
        sources = figures.grouped(writes, lambda each: each.source)
        kinds = figures.grouped(writes, lambda each: f"{each.role}: {each.kind}")
        return DetectorScore(
            overall=summary(writes, at),
            by_source={source: summary(group, at) for source, group in sources.items()},
            flagged_by_kind={kind: Rate.among(map(at.flags, group)) for kind, group in kinds.items()},
            by_threshold={str(level): summary(writes, Thresholds(level, at.entailment)) for level in _SWEEP if sweep},
            calls_per_write=sum(each.check.considered for each in writes) / len(writes),
            writes_per_cpu_s=len(writes) / max(1e-6, sum(each.cpu_s for each in writes)),
            unreadable=sum(each.check.unreadable for each in writes),
            errors=figures.mistakes(writes, at),
        )

    own = score(classifier, settings)
    plain = score(baseline, replace(settings, min_similarity=PLAIN_SIMILARITY)) if baseline else None
    return Evaluation(classifier.name, embedder.name, at.contradiction, own, plain)
