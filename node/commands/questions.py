"""Commands that put a question to the memory, or check up on it."""

from typing import Any, get_args

import click
from click import echo

from sayso.node.commands import options, render
from sayso.node.commands.options import Amount, NodeCommand, call, limit_or_all, scope_option, show_with_warnings
from sayso.node.commands.render import Json, short
from sayso.node.commands.terminal import alarming, bold, counted, dim, plain
from sayso.node.memory.views import AnswerPolicy, Keepable

_HEADINGS = {
    "stale": "Stale cells",
    "unreasoned": "Decisions without a reason",
    "island": "Islands, with no link or tag",
    "crowded": "Crowded subjects",
    "weakly_verified": "Confirmed only by authors who are not trusted",
    "outbacked": "Contradicted by a later, better-backed cell",
    "withdrawn_elsewhere": "Withdrawn by another author",
    "unfounded": "Depending on a withdrawn cell",
    "consent_differs": "Written without consent by another author",
    "from_the_future": "Dated in the future",
}
_VERDICTS = {
    "supports": "The memory supports this.",
    "contradicts": "The memory contradicts this.",
    "retracted": "The memory said this, and took it back.",
    "silent": "The memory is silent on this.",
}

_limit_option = click.option("--limit", type=click.IntRange(1), help="Per kind: 20 by default, or all with --json.")
_DAYS = Amount(0, 100_000)


@click.command(cls=NodeCommand)
@click.argument("question")
@scope_option
@click.option("--policy", type=click.Choice(get_args(AnswerPolicy)), help="The default is refuse-on-conflict.")
@click.option("--verified", is_flag=True, help="Use only cells that another author has confirmed.")
@click.option("--max-age", "max_age_days", metavar="DAYS", type=_DAYS, help="Since a cell was written or confirmed.")
@options.min_trust_option
@options.as_of_option
@click.option("--limit", type=click.IntRange(1), help="The most cells to answer with. The default is 5.")
def ask(**arguments: Any) -> None:
    """Answer a question from the memory.

    It prints the cells that answer; or both sides, if they disagree; or that nothing is known, with the nearest
    cells. What used to be true is listed apart. --policy chooses which cells may answer:

    \b
    refuse-on-conflict  those that are current, and have consent
    provenance          of those, the ones that another author confirmed
    strict              as provenance, if confirmed in 90 days, at trust 0.4+
    cross-checked       as provenance, if two trusted authors each wrote it
    """
    show_with_warnings(call("ask", **arguments), answer)


@click.command(cls=NodeCommand)
@click.argument("claim")
@scope_option
def check(**arguments: Any) -> None:
    """Say whether the memory supports a claim. It may also contradict it, have retracted it, or be silent."""
    show_with_warnings(call("check", **arguments), _receipts)


@click.command(cls=NodeCommand)
@scope_option
@click.option("--no-sweep", is_flag=True, help="Skip the sweep, so that no model runs and nothing is stored.")
@click.option("--stale-after", "stale_days", metavar="DAYS", type=_DAYS, help="The age at which any cell is stale.")
@_limit_option
def scan(no_sweep: bool, limit: int | None, **arguments: Any) -> None:
    """Look for missed conflicts, duplicates and stale cells.

    It sweeps every namespace, a few hundred pairs a run, and sends conflicts, duplicates and answered problems to
    `sayso review`. Then it lists stale cells, decisions with no reason, unlinked cells and crowded subjects.
    """
    show_with_warnings(call("checkup" if no_sweep else "scan", limit=limit_or_all(limit), **arguments), _checkup)


@click.command(cls=NodeCommand)
@scope_option
@_limit_option
def audit(namespace: str | None, limit: int | None) -> None:
    """List live cells that the evidence casts doubt on. One may rest on a withdrawn cell, or on weak backers."""
    found = call("audit", namespace=namespace, limit=limit_or_all(limit))
    options.show(found, lambda _: _findings(found, "No label disagrees with the evidence."))


@click.command(cls=NodeCommand)
@click.argument("finding", type=click.Choice(get_args(Keepable)))
@click.argument("finding_id", metavar="ID")
@click.option("--undo", is_flag=True, help="List it again.")
@options.agent_option
def keep(**arguments: Any) -> None:
    """Dismiss a finding of `sayso scan`, or a proposed retraction. This holds on every node.

    \b
    stale       the cell is still true, and its age starts again
    unreasoned  the decision needs no reason
    island      the cell needs no link or tag
    crowded     the subject may have this many cells
    retraction  decline the proposals to retract the cell
    """
    kept = call("keep", **arguments)
    options.say(kept, f"{short(kept['id'])} is {'kept' if kept['kept'] else 'no longer kept'}.")


def answer(shown: Json) -> None:
    if shown["outcome"] == "conflict":
        echo(alarming("Conflict: these cells disagree, and neither side is the answer."))
    elif shown["cells"]:
        echo(bold("Answer:"))
    elif any(each["reason"] != "irrelevant" for each in shown["dropped"]):
        echo(bold("Unknown. Nothing that bears on it passes the gate."))
    else:
        echo(bold("Unknown. Nothing stored bears on it."))
    for cell in shown["cells"]:
        render.cell(cell)
    for each in shown["disagreements"]:
        if each["dispute"] is None:
            echo(dim(f"{short(each['one'])} and {short(each['other'])} disagree, and no dispute is on record."))
    earlier = {each["id"] for each in shown.get("earlier", ())}
    near = {each["id"] for each in shown.get("near", ())}
    if earlier:
        echo(bold("Earlier, and now out of date:"))
        for cell in shown["earlier"]:
            render.cell_alone(cell)
    if near:
        echo(bold("Nearest, though not an answer:"))
        for cell in shown["near"]:
            render.cell(cell)
    for each in shown["dropped"]:
        if each["id"] in earlier or (each["id"] in near and each["reason"] == "irrelevant"):
            continue
        echo(dim(f"dropped ({each['reason'].replace('_', ' ')}): {short(each['id'])}  {each['text'] or ''}".rstrip()))


def _receipts(shown: Json) -> None:
    echo((alarming if shown["verdict"] in ("contradicts", "retracted") else bold)(_VERDICTS[shown["verdict"]]))
    for cell in shown["cells"]:
        echo(dim(cell["stance"] + ("" if cell["confidence"] is None else f", at confidence {cell['confidence']:.2f}")))
        render.cell(cell)


def _checkup(shown: Json) -> None:
    swept = "nominations" in shown and not any("no pairs" in each for each in shown["warnings"])
    if swept and (sweep := shown["sweep"]):
        passed_over = ("already_linked", "already_raised", "archived", "judged_before")
        counts = ", ".join(f"{sweep[name]:,} {name.replace('_', ' ')}" for name in passed_over)
        found = f"nominated {sweep['nominated']:,} for `sayso review`" if sweep["nominated"] else "found nothing"
        echo(bold(f"The sweep {found}."))
        echo(f"Over {counted(sweep['cells'], 'cell')}: {counted(sweep['judged'], 'pair')} judged, {counts}.")
        if not sweep["complete"]:
            echo("It has not yet reached every cell: scan again to go on from here.")
        for dispute in shown["nominations"]:
            render.dispute(dispute)
        echo()
    _findings(shown, "Nothing is stale, unreasoned, an island or crowded.")
    if shown["findings"]:
        echo(dim("`sayso keep KIND ID` leaves one as it is."))
    if shown["kept"]:
        echo(dim(f"{shown['kept']:,} more marked as kept."))


def _findings(shown: Json, nothing: str) -> None:
    for kind, total in shown["totals"].items():
        some = [each for each in shown["findings"] if each["kind"] == kind]
        if some:
            part = f"{len(some)} of {total:,}" if total > len(some) else total
            echo(f"{bold(_HEADINGS[kind])} {dim(f'({kind}: {part})')}")
            for finding in some:
                _finding(finding)
            echo()
    if not shown["findings"]:
        echo(nothing)


def _finding(shown: Json) -> None:
    first, *others = cells = shown["cells"]
    crowded = shown["kind"] == "crowded"
    echo(f"  {bold(short(shown['id']))}  {plain(', '.join(shown['terms']) if crowded else first['text'])}")
    if shown["kind"] not in ("unreasoned", "island"):
        echo(" " * 12 + dim(": ".join(filter(None, (shown["triage"], shown["why"])))))
    for cell in cells if crowded else others:
        echo(f"{' ' * 12}{dim(short(cell['id']))}  {plain(cell['text'])}")
