"""Panels of bars as an SVG file. It has no background, and colours that read on a light page and on a dark one."""

import math
from collections.abc import Mapping
from html import escape

from benchmarks.tables import number

_WIDTH, _LABELS, _LONGEST, _ROW, _GAP = 440, 190, 180, 20, 18
_INK, _OURS, _THEIRS = "#768390", "#2f81f7", "#8b949e"


def panels(figures: Mapping[str, Mapping[str, float | None]]) -> str:
    """Two to a row, each with a scale of its own from zero."""
    shapes, top, listed = [], 0, list(figures.items())
    for at in range(0, len(listed), 2):
        pair = listed[at : at + 2]
        for column, (title, values) in enumerate(pair):
            shapes += _panel(column * _WIDTH, top, title, values)
        top += _ROW * (1 + max(len(values) for _, values in pair)) + _GAP
    style = f'font-family="sans-serif" font-size="13" fill="{_INK}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {2 * _WIDTH} {top}" {style}>'
    return "\n".join([opening, *shapes, "</svg>\n"])


def _panel(left: int, top: int, title: str, values: Mapping[str, float | None]) -> list[str]:
    drawn = {name: value for name, value in values.items() if value and math.isfinite(value)}
    shapes = [f'<text x="{left}" y="{top + 13}" font-weight="bold">{escape(title)}</text>']
    for row, (name, value) in enumerate(values.items(), 1):
        x, y = left + _LABELS, top + row * _ROW
        length = max(1, round(_LONGEST * value / max(drawn.values()))) if name in drawn else 0
        colour = _OURS if name.startswith("sayso") else _THEIRS
        shapes.append(f'<text x="{x - 8}" y="{y + 13}" text-anchor="end">{escape(name)}</text>')
        shapes.append(f'<rect x="{x}" y="{y + 2}" width="{length}" height="14" fill="{colour}"/>')
        shapes.append(f'<text x="{x + length + 6}" y="{y + 13}">{number(value)}</text>')
    return shapes
