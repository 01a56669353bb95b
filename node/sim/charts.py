"""Line charts as inline SVG, styled by the page that holds them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape

Point = tuple[float, float]

_LEFT, _TOP, _WIDTH, _HEIGHT = 52, 10, 490, 210


@dataclass(frozen=True)
class Line:
    name: str
    points: Sequence[Point]
    colour: int
    group: str | None = None  # Lines of one group share an entry in the legend.


def chart(
    title: str,
    x_label: str,
    lines: Sequence[Line],
    top: float | None = None,
    shaded: Sequence[tuple[float, float, str]] = (),
    rule: float | None = None,
) -> str:
    points = [point for line in lines for point in line.points]
    if not points:
        return f"<figure><figcaption>{escape(title)}</figcaption><p class=none>Nothing to plot.</p></figure>"
    xs, ys = _ticks(max(x for x, _ in points)), _ticks(top or max(y for _, y in points))

    def across(x: float) -> float:
        return round(_LEFT + min(x / xs[-1], 1) * _WIDTH, 1)

    def down(y: float) -> float:
        return round(_TOP + (1 - y / ys[-1]) * _HEIGHT, 1)

    shapes = [
        f'<rect class=fault x="{across(start)}" y="{_TOP}" width="{max(1, across(end) - across(start)):.1f}" '
        f'height="{_HEIGHT}"><title>{escape(what)}</title></rect>'
        for start, end, what in shaded
    ]
    for y in ys:
        shapes.append(f'<path class=grid d="M{_LEFT} {down(y)}h{_WIDTH}"/>')
        shapes.append(f'<text x="{_LEFT - 6}" y="{down(y) + 4}" text-anchor="end">{y:,g}</text>')
    shapes += [f'<text x="{across(x)}" y="{_TOP + _HEIGHT + 16}" text-anchor="middle">{x:,g}</text>' for x in xs]
    shapes.append(
        f'<text x="{_LEFT + _WIDTH / 2}" y="{_TOP + _HEIGHT + 34}" text-anchor="middle">{escape(x_label)}</text>'
    )
    if rule is not None:
        shapes.append(f'<path class=rule d="M{_LEFT} {down(rule)}h{_WIDTH}"/>')
    for line in lines:
        path = " ".join(f"{across(x)},{down(y)}" for x, y in line.points)
        shapes.append(
            f'<polyline class="c{line.colour % 7}" points="{path}"><title>{escape(line.name)}</title></polyline>'
        )
    named = {line.group or line.name: line.colour for line in lines}
    legend = "".join(f'<li class="c{colour % 7}">{escape(name)}</li>' for name, colour in named.items())
    return (
        f"<figure><figcaption>{escape(title)}</figcaption>"
        f'<svg viewBox="0 0 572 262" role="img" aria-label="{escape(title)}">{"".join(shapes)}</svg>'
        f"<ul class=legend>{legend}</ul></figure>"
    )


def _ticks(highest: float) -> list[float]:
    highest = highest or 1
    unit = 10 ** math.floor(math.log10(highest / 5))
    step = next(unit * times for times in (1, 2, 5, 10) if highest / (unit * times) <= 6)
    return [round(step * number, 9) for number in range(math.ceil(highest / step - 1e-9) + 1)]
