"""One evaluation, whole: the detector beside the plain recipe, by source and by kind."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from sayso.detect.detector import Detector
from sayso.detect.evaluation import figures, plot
from sayso.detect.evaluation.figures import Figures, Mistake, Rate, Summary, Thresholds
from sayso.detect.evaluation.runs import Outcome
from sayso.detect.protocols import Classifier, Embedder
from sayso.detect.settings import ContradictionSettings

PLAIN_SIMILARITY = 0.55  # An untuned model is no use on pairs that are further apart.
_SWEEP = (0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98, 0.99, 0.995, 0.999)


@dataclass(frozen=True)
class Result:
    overall: Figures
    by_source: dict[str, Figures]
    flagged_by_kind: dict[str, Rate]
    by_threshold: dict[str, Figures]
    calls_per_write: float
    writes_per_cpu_s: float
    unreadable: int
    errors: list[Mistake]


@dataclass(frozen=True)
class Report:
    detector: str
    embedder: str
    threshold: float
    sayso: Result
    plain: Result | None


def measure(
    run: Callable[[Detector], Iterable[Outcome]],
    summary: Summary,
    settings: ContradictionSettings,
    classifier: Classifier,
    embedder: Embedder,
    *,
    baseline: Classifier | None,
    sweep: bool,
) -> Report:
    """With `sweep`, the detector runs at a low threshold, and the figures are worked out for each higher one."""
    at = Thresholds(settings.threshold, settings.entailment_threshold)

    def result(model: Classifier, chosen: ContradictionSettings) -> Result:
        outcomes = list(
            run(Detector(replace(chosen, threshold=min(_SWEEP[0], at.contradiction)) if sweep else chosen, model))
        )
        curve = {str(level): summary(outcomes, Thresholds(level, at.entailment)) for level in _SWEEP if sweep}
        return _result(outcomes, summary, at, curve)

    own = result(classifier, settings)
    plain = result(baseline, replace(settings, min_similarity=PLAIN_SIMILARITY)) if baseline else None
    return Report(classifier.name, embedder.name, at.contradiction, own, plain)


def draw(report: Report) -> str:
    """Contradictions caught against false alarms, as the threshold moves."""
    stores = "planted_caught" in report.sayso.overall

    def point(rates: Figures) -> plot.Point:
        if stores:
            return 100 * (rates["real_flagged"].share or 0), 100 * (rates["planted_caught"].share or 0)
        precision = rates["precision"].share
        return 0 if precision is None else 100 - 100 * precision, 100 * (rates["recall"].share or 0)

    results = {"sayso": report.sayso, "plain recipe": report.plain}
    curves = {
        f"{name} (dot: threshold {report.threshold:g})": (
            [point(rates) for rates in result.by_threshold.values()],
            point(result.overall),
        )
        for name, result in results.items()
        if result
    }
    x_title = "Real notes flagged, per 100" if stores else "Flags that are false, %"
    return plot.trade_off(curves, x_title, "Contradictions caught, %")


def _result(outcomes: Sequence[Outcome], summary: Summary, at: Thresholds, curve: dict[str, Figures]) -> Result:
    sources = figures.grouped(outcomes, lambda each: each.source)
    kinds = figures.grouped(outcomes, lambda each: f"{each.role}: {each.kind}")
    return Result(
        overall=summary(outcomes, at),
        by_source={source: summary(group, at) for source, group in sources.items()},
        flagged_by_kind={kind: Rate.among(map(at.flags, group)) for kind, group in kinds.items()},
        by_threshold=curve,
        calls_per_write=sum(each.check.considered for each in outcomes) / len(outcomes),
        writes_per_cpu_s=len(outcomes) / max(1e-6, sum(each.cpu_s for each in outcomes)),
        unreadable=sum(each.check.unreadable for each in outcomes),
        errors=figures.mistakes(outcomes, at),
    )
