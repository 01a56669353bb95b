"""A run as words, and as one self-contained page."""

from collections import Counter
from html import escape
from itertools import pairwise

from sayso.node.sim.charts import Line, chart
from sayso.node.sim.result import MOST_AUTHORS, RunResult

MOST_EVENTS = 60

_STYLE = """
:root { color-scheme: light dark; --ink: #1c2430; --soft: #5b6675; --line: #dfe3e8; --paper: #fff; }
@media (prefers-color-scheme: dark) { :root { --ink: #e4e8ee; --soft: #9aa5b3; --line: #333b46; --paper: #14181e; } }
body { font: 15px/1.5 system-ui, sans-serif; color: var(--ink); background: var(--paper); max-width: 72rem;
  margin: 2rem auto; padding: 0 1rem; }
h1 { font-size: 1.5rem; margin: 0; } h2 { font-size: 1.05rem; margin-top: 2rem; }
code { overflow-wrap: anywhere; } th, .none, .about { color: var(--soft); }
th { text-align: left; font-weight: normal; padding-right: 1.5rem; vertical-align: top; white-space: nowrap; }
.plots { display: grid; gap: 1.5rem 2.5rem; grid-template-columns: repeat(auto-fit, minmax(min(26rem, 100%), 1fr));
  margin-top: 2rem; }
figure { margin: 0; } figcaption { font-weight: 600; }
text { fill: var(--soft); font-size: 11px; } .grid { stroke: var(--line); }
.rule { stroke: var(--soft); stroke-dasharray: 4 4; } .fault { fill: #e0a030; opacity: .12; }
polyline { fill: none; stroke: var(--c); stroke-width: 1.6; } polyline:hover { stroke-width: 3.5; }
.legend { display: flex; flex-wrap: wrap; gap: 0 1rem; list-style: none; margin: 0; padding: 0; font-size: 13px; }
.legend li::before { content: ""; display: inline-block; width: 1em; height: 3px; margin: 0 .4em .25em 0;
  background: var(--c); }
.c0 { --c: #2f7ed8; } .c1 { --c: #d9534f; } .c2 { --c: #2e9e6b; } .c3 { --c: #9467bd; } .c4 { --c: #d98a1f; }
.c5 { --c: #7f8a99; } .c6 { --c: #17a2b8; } .bad { color: #d9534f; font-weight: 600; }
"""


def figures(outcome: RunResult) -> list[tuple[str, str]]:
    agreed = f"yes, {outcome.settled_in_s:g} s after the last write" if outcome.converged else "NO"
    rows = [
        ("converged", agreed),
        ("lost", str(outcome.lost)),
        ("written", f"{outcome.writes:,} notes in {outcome.writing_s:.1f} s, making {outcome.diffs:,} diffs"),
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
    samples, time = outcome.samples, "seconds since the writes began (faults are shaded)"
    faults = [(event.at_s, event.until_s, event.what) for event in outcome.events if event.until_s is not None]
    coverage = Line(
        "of acknowledged diffs, on the average running node", [(s.at_s, 100 * s.coverage) for s in samples], 0
    )
    latency = [
        Line(kind, [(1000 * time_s, percent) for percent, time_s in enumerate(spread.curve)], colour)
        for colour, kind in enumerate(("cell", "contradiction", "confirmation", "promoted"))
        if (spread := outcome.spread.get(kind))
    ]
    steps = [
        (last, now, (now.at_s - last.at_s) * outcome.nodes) for last, now in pairwise(samples) if now.at_s > last.at_s
    ]
    traffic = [
        Line("frames", [(now.at_s, (now.frames - last.frames) / span) for last, now, span in steps], 0),
        Line("kilobytes", [(now.at_s, (now.kilobytes - last.kilobytes) / span) for last, now, span in steps], 2),
    ]
    plotted = {author for sample in samples for author in sample.trust}
    roles = list(dict.fromkeys(["honest", *(author.role for author in outcome.authors)]))
    trust = [
        Line(
            author.author,
            [(sample.at_s, sample.trust.get(author.author, 0.5)) for sample in samples],
            roles.index(author.role),
            author.role.replace("_", " "),
        )
        for author in outcome.authors
        if author.author in plotted or len(outcome.authors) <= MOST_AUTHORS
    ]
    most = ", for those that moved most" if len(trust) < len(outcome.authors) else ""
    return [
        chart("Coverage, in per cent", time, [coverage], 100, faults),
        chart("Latency: per cent of deliveries made", "milliseconds since the write", latency, 100),
        chart("Traffic, a node a second", time, traffic, shaded=faults),
        chart("Each author's trust" + most, time, trust, 1, faults, rule=0.4),
    ]


def _table(rows: list[tuple[str, str]]) -> str:
    return "<table>" + "".join(f"<tr><th>{escape(name)}<td>{escape(value)}" for name, value in rows) + "</table>"


def _ms(seconds: float) -> str:
    return f"{1000 * seconds:,.0f} ms"
