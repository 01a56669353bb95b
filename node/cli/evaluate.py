"""`sayso eval`: how well the detector does on labelled files. Needs no running node."""

from __future__ import annotations

import dataclasses
import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from sayso.node.cli import options
from sayso.node.cli.terminal import bold, dim, plain, print_json, print_table
from sayso.store.errors import Invalid, SaysoError, Unavailable

if TYPE_CHECKING:
    from sayso.detect.detector import Detector
    from sayso.detect.evaluation.figures import Rate, Summary
    from sayso.detect.evaluation.report import Report
    from sayso.detect.evaluation.runs import Outcome
    from sayso.detect.protocols import Embedder

Row = TypeVar("Row")


@click.group("eval")
def evaluate() -> None:
    """Measure contradiction detection on labelled files."""


def _measures(command: Callable[..., None]) -> Callable[..., None]:
    for decorator in (
        options.json_option,
        options.set_option,
        click.option(
            "--baseline/--no-baseline",
            default=True,
            help="Run the plain recipe too: the model untuned, on close pairs alone.",
        ),
        click.option(
            "--plot",
            type=click.Path(dir_okay=False, path_type=Path),
            help="Draw the trade-off as SVG.",
        ),
        click.option("--errors", is_flag=True, help="List the misses and false alarms."),
        click.argument("folder", type=click.Path(path_type=Path)),
    ):
        command = decorator(command)
    return command


@evaluate.command()
@_measures
def pairs(folder: Path, **choices: Any) -> None:
    """Precision and recall on pairs of notes.

    FOLDER holds .jsonl files, or is one, of {prior, new, label, kind}. A label is contradiction, entailment or neutral.
    """
    from sayso.detect.evaluation import figures, labelled, runs

    _evaluate(labelled.read_pairs(folder), runs.run_pairs, figures.pair_figures, **choices)


@evaluate.command()
@_measures
def stores(folder: Path, **choices: Any) -> None:
    """False alarms and catches in whole stores, written note by note.

    FOLDER holds .jsonl files, or is one, of {id, text, role, contradicts, kind}. A role is real, trap or planted.
    """
    from sayso.detect.evaluation import figures, labelled, runs

    _evaluate(labelled.read_stores(folder), runs.run_stores, figures.store_figures, **choices)


def _evaluate(
    files: Mapping[str, Sequence[Row]],
    run: Callable[[Mapping[str, Sequence[Row]], Detector, Embedder], Iterator[Outcome]],
    summary: Summary,
    *,
    given: Mapping[str, str],
    baseline: bool,
    errors: bool,
    plot: Path | None,
) -> None:
    from sayso.detect import loading
    from sayso.detect.evaluation import report
    from sayso.node import settings

    if plot and plot.suffix.lower() != ".svg":
        raise Invalid(f"cannot write {plot}: the plot is SVG, so its name must end in .svg")
    if plot and not plot.parent.is_dir():
        raise Invalid(f"cannot write {plot}: its folder does not exist")
    chosen = settings.load(Path(os.devnull), given)  # No node's file, so that the figures are the same anywhere.
    embedder = loading.load_embedder(chosen.embedding)
    classifier = loading.load_classifier(chosen.contradiction)
    untuned = loading.untuned(chosen.contradiction, classifier) if baseline else None

    def with_progress(detector: Detector) -> Iterator[Outcome]:
        rows = sum(map(len, files.values()))
        outcomes = run(files, detector, embedder)
        with click.progressbar(outcomes, rows, file=sys.stderr, hidden=not sys.stderr.isatty()) as bar:
            yield from bar

    try:
        measured = report.measure(
            with_progress, summary, chosen.contradiction, classifier, embedder, baseline=untuned, sweep=bool(plot)
        )
    except SaysoError:
        raise
    except Exception as error:  # From a user's own classifier or embedder.
        raise Unavailable(f"the evaluation of {classifier.name} and {embedder.name} stopped: {error!r}") from error
    if plot:
        plot.write_text(report.draw(measured), encoding="utf-8")
    if options.wants_json():
        print_json(dataclasses.asdict(measured))
        return
    _print_figures(measured)
    if errors:
        _print_errors(measured)


def _rate(rate: Rate) -> str:
    return "-" if rate.share is None else f"{rate.share:6.1%} {rate.count}/{rate.of}"


def _print_figures(report: Report) -> None:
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


def _print_errors(report: Report) -> None:
    for mistake in report.sayso.errors:
        confidence = "" if mistake.confidence is None else f", at {mistake.confidence:.2f}"
        click.echo(f"\n{bold(mistake.error)} {dim(f'{mistake.source}, {mistake.kind}{confidence}')}")
        click.echo(f"  prior  {plain(mistake.prior)}\n  new    {plain(mistake.new)}")
