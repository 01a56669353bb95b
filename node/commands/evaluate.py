"""`sayso eval`: how well the models do on labelled files. Needs no running node."""

import dataclasses
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar, get_args

import click

from sayso.detect import evaluation, labelled, loading
from sayso.detect.detector import Detector
from sayso.detect.evaluation import CheckedWrite, Evaluation, Figures, Rate, Summary
from sayso.detect.protocols import Embedder
from sayso.node.commands import options
from sayso.node.commands.terminal import bold, dim, plain, print_json, print_table, progress_bar
from sayso.node.runtime import settings
from sayso.store.errors import Invalid, SaysoError, Unavailable

Row = TypeVar("Row")


@click.group("eval")
def evaluate() -> None:
    """Measure detection and answers on labelled files."""


def _detection_options(command: Callable[..., None]) -> Callable[..., None]:
    for decorator in (
        options.json_option,
        options.set_option,
        click.option(
            "--baseline/--no-baseline",
            default=True,
            help="Run the plain recipe too: the model untuned, on close pairs alone.",
        ),
        click.option("--plot", type=click.Path(dir_okay=False, path_type=Path), help="Draw the trade-off as SVG."),
        click.option("--errors", is_flag=True, help="List the misses and false alarms."),
        click.argument("folder", type=click.Path(path_type=Path)),
    ):
        command = decorator(command)
    return command


@evaluate.command()
@_detection_options
def pairs(folder: Path, **choices: Any) -> None:
    """Precision and recall on pairs of notes.

    FOLDER holds .jsonl files, or is one, of {prior, new, label, kind}. A label is contradiction, entailment or neutral.
    """
    _evaluate(labelled.read_pairs(folder), evaluation.run_pairs, evaluation.pair_figures, **choices)


@evaluate.command()
@_detection_options
def stores(folder: Path, **choices: Any) -> None:
    """False alarms and catches in whole stores, written note by note.

    FOLDER holds .jsonl files, or is one, of {id, text, role, contradicts, kind}. A role is real, trap or planted.
    """
    _evaluate(labelled.read_stores(folder), evaluation.run_stores, evaluation.store_figures, **choices)


@evaluate.command()
@click.argument("folder", type=click.Path(path_type=Path))
@click.option("--errors", is_flag=True, help="List the questions and claims that went wrong.")
@options.set_option
@options.json_option
def story(folder: Path, errors: bool, given: Mapping[str, str]) -> None:
    """Right and misleading answers to questions on a team's notes. Nobody rules on the disputes first.

    FOLDER holds notes.jsonl, of {text, author, namespace, type}; questions.jsonl, of {question, namespace, kind,
    expect, answer_contains, must_not_contain}; and perhaps claims.jsonl, of {claim, namespace, true_now}.
    """
    import trio

    from sayso.node.tools import story as stories

    told = stories.read(folder)
    steps = len(told.notes) + len(told.questions) + len(told.claims)
    with progress_bar(length=steps) as bar:
        report = trio.run(stories.play, told, given, lambda: bar.update(1))
    if options.wants_json():
        print_json(report)
        return
    grades = get_args(stories.Grade)
    rows = {"ask": report.ask, **{f"  {kind}": counts for kind, counts in report.by_kind.items()}}
    print_table(
        ["", *(grade.replace("_", " ") for grade in grades)],
        (
            [name, *(_share(counts.get(grade, 0), sum(counts.values())) for grade in grades)]
            for name, counts in (rows | {f"search, top {stories.TOP}": report.search}).items()
        ),
    )
    click.echo(
        f"\nFalse claims supported: {report.false_claims_supported} of {report.false_claims}"
        f"\nTrue claims contradicted: {report.true_claims_contradicted} of {report.true_claims}"
        f"\nTrue claims supported: {report.true_claims_supported} of {report.true_claims}"
        f"\nWaiting for review: {report.waiting_for_review}"
        f"\nMedian time of ask: {report.median_ask_s:g} s\n"
    )
    print_table(["author", "trust"], ([author, f"{score:.2f}"] for author, score in report.trust.items()))
    for mistake in report.mistakes if errors else ():
        click.echo(f"\n{bold(mistake.error)} {dim(plain(mistake.kind))}\n  asked  {plain(mistake.asked)}")
        click.echo("".join(f"  given  {plain(text)}\n" for text in mistake.given), nl=False)


def _share(count: int, of: int) -> str:
    return f"{count / of:6.1%} {count}/{of}"


def _evaluate(
    files: Mapping[str, Sequence[Row]],
    run: Callable[[Mapping[str, Sequence[Row]], Detector, Embedder], Iterator[CheckedWrite]],
    summary: Summary,
    *,
    given: Mapping[str, str],
    baseline: bool,
    errors: bool,
    plot: Path | None,
) -> None:
    if plot and plot.suffix.lower() != ".svg":
        raise Invalid(f"cannot write {plot}: the plot is SVG, so its name must end in .svg")
    if plot and not plot.parent.is_dir():
        raise Invalid(f"cannot write {plot}: its folder does not exist")
    chosen = settings.load(Path(os.devnull), given)  # No node's file, so that the figures are the same anywhere.
    embedder = loading.load_embedder(chosen.embedding)
    classifier = loading.load_classifier(chosen.contradiction)
    screen = loading.load_screen(chosen.contradiction, embedder, classifier)
    untuned = loading.untuned(chosen.contradiction, classifier) if baseline else None

    def with_progress(detector: Detector) -> Iterator[CheckedWrite]:
        with progress_bar(run(files, detector, embedder), sum(map(len, files.values()))) as bar:
            yield from bar

    try:
        measured = evaluation.measure(
            with_progress,
            summary,
            chosen.contradiction,
            classifier,
            embedder,
            screen=screen,
            baseline=untuned,
            sweep=bool(plot),
        )
    except SaysoError:
        raise
    except Exception as error:  # From a user's own classifier or embedder.
        raise Unavailable(f"the evaluation of {classifier.name} and {embedder.name} stopped: {error!r}") from error
    if plot:
        plot.write_text(_trade_off(measured), encoding="utf-8")
    if options.wants_json():
        print_json(dataclasses.asdict(measured))
        return
    _print_figures(measured)
    if errors:
        _print_errors(measured)


def _trade_off(report: Evaluation) -> str:
    """Contradictions caught against false alarms, as the threshold moves."""
    from sayso.node.sim import charts

    of_stores = "planted_caught" in report.sayso.overall

    def point(rates: Figures) -> charts.Point:
        if of_stores:
            return 100 * (rates["real_flagged"].share or 0), 100 * (rates["planted_caught"].share or 0)
        precision = rates["precision"].share
        return 0 if precision is None else 100 - 100 * precision, 100 * (rates["recall"].share or 0)

    scores = {"sayso": report.sayso} | ({"plain recipe": report.plain} if report.plain else {})
    lines = []
    for (name, score), colour in zip(scores.items(), charts.COLOURS, strict=False):
        lines.append(charts.Line(name, list(map(point, score.by_threshold.values())), colour))
        lines.append(charts.Line(name, [point(score.overall)] * 2, charts.INK, f"threshold {report.threshold:g}", 10))
    x_label = "Real notes flagged, per 100" if of_stores else "Flags that are false, %"
    return charts.chart("Contradictions caught, %", x_label, lines, top=100)


def _rate(rate: Rate) -> str:
    return "-" if rate.share is None else _share(rate.count, rate.of)


def _print_figures(report: Evaluation) -> None:
    results = {"sayso": report.sayso} | ({"plain": report.plain} if report.plain else {})
    both = results.values()
    titles = {name: name.replace("_", " ") for name in report.sayso.overall}
    click.echo(bold(f"{report.detector} at {report.threshold:g}, with {report.embedder}") + "\n")
    print_table(
        ["", *results],
        [
            *([title, *(_rate(result.overall[name]) for result in both)] for name, title in titles.items()),
            ["model calls per write", *(f"{result.calls_per_write:5.2f}" for result in both)],
            ["writes per CPU-second", *(f"{result.writes_per_cpu_s:5.1f}" for result in both)],
            ["unreadable", *(f"{result.unreadable:5}" for result in both)],
        ],
    )
    click.echo()
    print_table(
        ["source", "", *titles.values()],
        (
            [source if name == "sayso" else "", name, *map(_rate, result.by_source[source].values())]
            for source in report.sayso.by_source
            for name, result in results.items()
        ),
    )
    click.echo()
    print_table(
        ["flagged, by kind", *results],
        ([kind, *(_rate(result.flagged_by_kind[kind]) for result in both)] for kind in report.sayso.flagged_by_kind),
    )


def _print_errors(report: Evaluation) -> None:
    for mistake in report.sayso.errors:
        confidence = "" if mistake.confidence is None else f", at {mistake.confidence:.2f}"
        click.echo(f"\n{bold(mistake.error)} {dim(f'{mistake.source}, {mistake.kind}{confidence}')}")
        click.echo(f"  prior  {plain(mistake.prior)}\n  new    {plain(mistake.new)}")
