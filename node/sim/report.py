"""A run as words, and as one self-contained page."""

from collections import Counter
from html import escape
from itertools import pairwise

from sayso.node.sim.charts import COLOURS, INK, Line, chart
from sayso.node.sim.result import MOST_AUTHORS, RunResult

MOST_EVENTS = 60

_STYLE = """
:root { color-scheme: light dark; --ink: #1c2430; --soft: #5b6675; --paper: #fff; }
@media (prefers-color-scheme: dark) { :root { --ink: #e4e8ee; --soft: #9aa5b3; --paper: #14181e; } }
body { font: 15px/1.5 system-ui, sans-serif; color: var(--ink); background: var(--paper); max-width: 72rem;
  margin: 2rem auto; padding: 0 1rem; }
h1 { font-size: 1.5rem; margin: 0; } h2 { font-size: 1.05rem; margin-top: 2rem; }
code { overflow-wrap: anywhere; } th, .about { color: var(--soft); }
th { text-align: left; font-weight: normal; padding-right: 1.5rem; vertical-align: top; white-space: nowrap; }
.plots { display: grid; gap: 1.5rem 2.5rem; grid-template-columns: repeat(auto-fit, minmax(min(26rem, 100%), 1fr));
  margin-top: 2rem; }
svg { overflow: visible; } text { fill: var(--soft); } path:hover { filter: drop-shadow(0 0 2px var(--ink)); }
.bad { color: #d9534f; font-weight: 600; }
"""


def figures(outcome: RunResult) -> list[tuple[str, str]]:
    agreed = f"yes, {outcome.settled_in_s:g} s after the last write" if outcome.converged else "NO"
    rows = [
        ("converged", agreed),
        ("lost", str(outcome.lost)),
        ("written", f"{outcome.writes:,} notes in {outcome.writing_s:.1f} s, making {outcome.diffs:,} diffs"),
        *([("judged", f"{outcome.pairs_judged:,} pairs, on all the nodes")] if outcome.pairs_judged else []),
        ("disputes", f"{outcome.disputes:,}"),
    ]
    rows += [
        (kind, f"arrives in {_ms(spread.p50)} (median), {_ms(spread.p99)} (p99), {_ms(spread.max)} (most)")
        for kind, spread in outcome.spread.items()
        if kind in ("cell", "contradiction")
    ]
    rows += [
        (
            "traffic",
            f"{outcome.frames_per_write:,g} frames a write, "
            f"{outcome.extra_copies_per_delivery:g} extra copies a delivery",
        ),
        ("peaks", f"{outcome.most_links} links on a node, {outcome.longest_queue:,} in a queue"),
    ]
    for role in dict.fromkeys(author.role for author in outcome.authors):
        scores = [author.score for author in outcome.authors if author.role == role]
        rows.append((f"trust: {role.replace('_', ' ')}", f"{min(scores):.2f} to {max(scores):.2f}, of {len(scores)}"))
    if struck := Counter(event.what.partition(":")[0] for event in outcome.events):
        rows.append(("struck", ", ".join(what + f" x{times}" * (times > 1) for what, times in struck.items())))
    return [*rows, ("trace", outcome.trace_hash)]


def page(outcome: RunResult, about: str, replay: str) -> str:
    violations = "".join(f"<p class=bad>Violation: {escape(violation)}</p>" for violation in outcome.violations)
    violations += "".join(f"<p class=about>Warning: {escape(warning)}</p>" for warning in outcome.warnings)
    ranked = sorted(outcome.authors, key=lambda author: (author.score, author.author))
    authors = [
        (each.author, f"{each.score:.2f} at the end, {each.lowest:.2f} at the lowest; {each.role.replace('_', ' ')}")
        for each in ranked[:MOST_AUTHORS]
    ]
    shown = f"the {MOST_AUTHORS} lowest of {len(ranked):,}" if len(ranked) > MOST_AUTHORS else "lowest first"
    events = [
        (f"{event.at_s:.1f} s" + ("" if event.until_s is None else f" to {event.until_s:.1f} s"), event.what)
        for event in outcome.events[:MOST_EVENTS]
    ]
    if len(outcome.events) > MOST_EVENTS:
        events.append(("", f"and {len(outcome.events) - MOST_EVENTS} more"))
    return document(
        f"{outcome.scenario}: {outcome.nodes:,} nodes, seed {outcome.seed}",
        about,
        f"{violations}{_table(figures(outcome))}<div class=plots>{''.join(_charts(outcome))}</div>"
        + (f"<h2>Trust, {shown}</h2>{_table(authors)}" if authors else "")
        + (f"<h2>Faults and bad members</h2>{_table(events)}" if events else "")
        + "<p class=about>All times are virtual.</p>",
        replay,
    )


def document(title: str, about: str, html: str, replay: str) -> str:
    return (
        "<!doctype html><html lang=en><meta charset=utf-8><meta name=viewport content='width=device-width'>"
        "<meta http-equiv=Content-Security-Policy content=\"default-src 'none'; style-src 'unsafe-inline'\">"
        f"<title>{escape(title)}</title><style>{_STYLE}</style><h1>{escape(title)}</h1>"
        f"<p class=about>{escape(about)}</p>{html}<h2>Replay</h2><p><code>{escape(replay)}</code></p></html>\n"
    )


def _charts(outcome: RunResult) -> list[str]:
    samples, time = outcome.samples, "seconds since the writes began"
    end_s = max((sample.at_s for sample in samples), default=0)
    faults = [
        Line(event.what, [(min(at_s, end_s), 0) for at_s in (event.at_s, event.until_s)], "#e0a03060", "faults", 10)
        for event in outcome.events
        if event.until_s is not None
    ]
    coverage = Line("coverage", [(sample.at_s, 100 * sample.coverage) for sample in samples], COLOURS[0])
    latency = [
        Line(kind, [(1000 * time_s, percent) for percent, time_s in enumerate(spread.curve)], colour)
        for kind, colour in zip(("cell", "contradiction", "confirmation", "promoted"), COLOURS, strict=False)
        if (spread := outcome.spread.get(kind))
    ]
    steps = [
        (last, now, (now.at_s - last.at_s) * outcome.nodes) for last, now in pairwise(samples) if now.at_s > last.at_s
    ]
    traffic = [
        Line("frames", [(now.at_s, (now.frames - last.frames) / span) for last, now, span in steps], COLOURS[0]),
        Line(
            "kilobytes", [(now.at_s, (now.kilobytes - last.kilobytes) / span) for last, now, span in steps], COLOURS[2]
        ),
    ]
    plotted = {author for sample in samples for author in sample.trust}
    roles = list(dict.fromkeys(["honest", *(author.role for author in outcome.authors)]))
    trust = [
        Line(
            author.author,
            [(sample.at_s, sample.trust.get(author.author, 0.5)) for sample in samples],
            COLOURS[roles.index(author.role) % len(COLOURS)],
            author.role.replace("_", " "),
        )
        for author in outcome.authors
        if author.author in plotted or len(outcome.authors) <= MOST_AUTHORS
    ]
    most = ", for those that moved most" if len(trust) < len(outcome.authors) else ""
    threshold = Line("0.4", [(0, 0.4), (end_s, 0.4)], INK, width=1, dashes="4 4")
    plots = [
        ("Coverage: per cent of diffs on the average running node", time, [coverage], faults, 100),
        ("Latency: per cent of deliveries made", "milliseconds since the write", latency, [], 100),
        ("Traffic, a node a second", time, traffic, faults, 0),
        ("Each author's trust" + most, time, trust, [threshold, *faults], 1),
    ]
    return [
        chart(title, x_label, [*marks, *lines], top)
        if any(line.points for line in lines)
        else f"<p class=about>{escape(title)}: nothing to plot.</p>"
        for title, x_label, lines, marks, top in plots
    ]


def _table(rows: list[tuple[str, str]]) -> str:
    return "<table>" + "".join(f"<tr><th>{escape(name)}<td>{escape(value)}" for name, value in rows) + "</table>"


def _ms(seconds: float) -> str:
    return f"{1000 * seconds:,.0f} ms"
