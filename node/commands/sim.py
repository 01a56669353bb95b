"""`sayso sim`."""

import gc
import re
import shlex
import sys
from collections.abc import Generator, Iterator, Mapping
from contextlib import closing
from hashlib import sha256
from pathlib import Path

import click
import msgspec
from click import echo

from sayso.node.commands import options
from sayso.node.commands.terminal import alarming, bold, counted, print_table, progress_bar, warn
from sayso.node.memory.drafts import explain
from sayso.node.sim import heap, noisy_labels, report, scenario
from sayso.node.sim.run import play
from sayso.node.sim.scenario import Scenario
from sayso.node.sim.seeds import Verdict, on_all_cores, play_each
from sayso.store.errors import Invalid, Unavailable


def _seed_range(context: click.Context, parameter: click.Parameter, text: str | None) -> range | None:
    if text is None:
        return None
    match = re.fullmatch(r"(\d{1,9})\.\.(\d{1,9})", text)
    if match is None or int(match[1]) > int(match[2]):
        raise click.BadParameter("give the first seed and the last, as in 1..100")
    return range(int(match[1]), int(match[2]) + 1)


@click.command()
@click.argument("name", metavar="[NAME|FILE.toml]", required=False)
@click.option("--nodes", type=click.IntRange(1, scenario.MAX_NODES), help="The default is the scenario's.")
@click.option("--seed", type=int, help="The default is 1.")
@click.option("--seeds", metavar="A..B", callback=_seed_range, help="Run each seed, and say how to replay failures.")
@click.option("--jobs", type=click.IntRange(1), help="Processes for --seeds or noisy-labels. One per core by default.")
@click.option("--dask", metavar="ADDRESS", help="Run --seeds on the Dask cluster with this scheduler, and not here.")
@click.option(
    "--report", "page", metavar="FILE.html", type=click.Path(dir_okay=False, path_type=Path), help="Plot the run."
)
@click.option("--print", "print_it", is_flag=True, help="Print the scenario, as a start for your own file.")
@options.set_option
@options.json_option
def sim(
    name: str | None,
    nodes: int | None,
    seed: int | None,
    seeds: range | None,
    jobs: int | None,
    dask: str | None,
    page: Path | None,
    print_it: bool,
    given: dict[str, str],
) -> None:
    """Run many nodes on a virtual clock, network and disk. With no NAME, list the scenarios.

    --set changes a key of the scenario, as in --set links.loss=0.2. The exit status is 1 if a check fails.
    """
    if name is None:
        listed = [{"name": each, "about": scenario.load(each, {}).about} for each in scenario.built_in()]
        listed.append({"name": noisy_labels.NAME, "about": noisy_labels.ABOUT})
        options.show(listed, lambda _: print_table(("", ""), [tuple(each.values()) for each in listed]))
        return
    if seeds and (seed is not None or page):
        raise click.UsageError("--seed and --report are for one run, and do not go with --seeds")
    if dask is not None and (jobs or not seeds):
        raise click.UsageError("--dask goes with --seeds, and not with --jobs")
    if print_it and (given or nodes):
        raise click.UsageError("--print shows the scenario as it is saved, and does not go with --set or --nodes")
    if page and not page.absolute().parent.is_dir():
        raise Invalid(f"cannot write {page}: there is no folder {page.parent}")
    seed = 1 if seed is None else seed
    changes = [word for key, value in given.items() for word in ("--set", f"{key}={value}")]
    overrides = given | ({"nodes": nodes} if nodes else {})
    if name == noisy_labels.NAME:
        if seeds or print_it:
            raise click.UsageError(f"{name} has no scenario file, and runs one seed at a time")
        _noisy_labels(overrides, seed, jobs, page, changes)
        return
    chosen = scenario.load(name, overrides)
    if print_it:
        echo(scenario.built_in().get(name) or Path(name).read_text("utf-8-sig"), nl=False)
        return
    replay = shlex.join(["sayso", "sim", name, "--nodes", str(chosen.nodes), *changes]) + " --seed "
    if seeds:
        verdicts = play_each(name, chosen, seeds, jobs) if dask is None else _on_dask(name, chosen, seeds, dask)
        with closing(verdicts):
            passed = _each_seed(verdicts, seeds, replay)
    else:
        passed = _once(name, chosen, seed, page, replay)
    sys.exit(0 if passed else 1)


def _on_dask(name: str, chosen: Scenario, seeds: range, address: str) -> Generator[Verdict, None, None]:
    try:
        from sayso.node.sim import dask_seeds
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] not in ("dask", "distributed"):
            raise
        raise Unavailable("--dask needs the extra: pip install '.[dask]' in sayso's clone") from None
    return dask_seeds.play_each(name, chosen, seeds, address)


def _once(name: str, chosen: Scenario, seed: int, page: Path | None, replay: str) -> bool:
    def progress(stage: str, done: float) -> None:
        bar.label = stage
        bar.update(round(100 * done) - bar.pos)

    with progress_bar(length=100, label="starting") as bar:
        outcome = play(name, chosen, seed, progress)
    if chosen.nodes >= heap.LARGE:
        gc.freeze()  # Or the interpreter would free every object of the run, one by one, before it exits.
    if page:
        page.write_text(report.page(outcome, chosen.about, f"{replay}{seed}"), "utf-8", "replace")

    def print_outcome(_: object) -> None:
        echo(bold(f"{name}: {counted(outcome.nodes, 'node')}, seed {seed}, in virtual time"))
        print_table(("", ""), report.figures(outcome), indent="  ")
        for violation in outcome.violations:
            echo(alarming(f"violation: {violation}"))

    options.show(outcome, print_outcome)
    warn(*outcome.warnings)
    return not outcome.violations


def _noisy_labels(
    given: Mapping[str, object], seed: int, jobs: int | None, page: Path | None, changes: list[str]
) -> None:
    try:
        experiment = msgspec.convert(given, noisy_labels.Experiment, strict=False)
    except msgspec.ValidationError as error:
        raise Invalid(f"{explain(error)}; {noisy_labels.NAME} takes questions and detector") from None
    stores = noisy_labels.stores(experiment, seed)
    played = on_all_cores(noisy_labels.play, stores, jobs)
    with progress_bar(played, len(stores)) as bar:
        result = noisy_labels.total(experiment, seed, bar)
    if page:
        replay = ["sayso", "sim", result.scenario, "--nodes", str(result.nodes), *changes, "--seed", str(seed)]
        page.write_text(noisy_labels.page(result, shlex.join(replay)), "utf-8")
    shares = ("answered", "wrong", "unsafe", "conflict")
    rows = [(s.gate, f"{s.flipped:.0%}", *(f"{getattr(s, share):.1%}" for share in shares)) for s in result.scores]
    options.show(result, lambda _: print_table(("gate", "flipped", *shares), rows))


def _each_seed(verdicts: Iterator[Verdict], seeds: range, replay: str) -> bool:
    failures, lost, converged, traces = [], 0, True, sha256()
    with progress_bar(verdicts, len(seeds), show_pos=True) as bar:
        for verdict in bar:
            lost, converged = lost + verdict.lost, converged and verdict.converged
            traces.update(verdict.trace_hash.encode())
            if verdict.violations:
                again = f"{replay}{verdict.seed}"
                failures.append({"seed": verdict.seed, "violations": verdict.violations, "replay": again})
                if not options.wants_json():
                    echo(f"\r{alarming('; '.join(verdict.violations))}\n  {bold(again)}")
    result = {
        "runs": len(seeds),
        "converged": converged,
        "lost": lost,
        "trace_hash": traces.hexdigest(),
        "failures": failures,
    }
    options.say(result, f"{counted(len(seeds), 'run')}, {counted(len(failures), 'failure')}.")
    return not failures
