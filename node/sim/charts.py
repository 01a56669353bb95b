"""Line charts as SVG, drawn by leather. They have no background, and colours that read on light and dark pages."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple
from xml.etree import ElementTree

import leather

Point = tuple[float, float]

INK = "#768390"
COLOURS = ("#2f7ed8", "#d9534f", "#2e9e6b", "#9467bd", "#d98a1f", "#7f8a99", "#17a2b8")
_WIDTH, _HEIGHT = 620, 360

_theme = leather.theme
_theme.background_color, _theme.tick_color, _theme.zero_color = "none", f"{INK}40", INK
_theme.title_color = _theme.legend_color = _theme.axis_title_color = _theme.label_color = INK
_theme.title_font_family = _theme.legend_font_family = "sans-serif"
_theme.axis_title_font_family = _theme.tick_font_family = "sans-serif"
_theme.title_gap = 10


class Line(NamedTuple):
    name: str  # Shown when the pointer is over the line.
    points: Sequence[Point]
    colour: str
    group: str = ""  # Lines of one group share an entry in the legend, and are styled like the first.
    width: int = 2
    dashes: str | None = None


def chart(title: str, x_label: str, lines: Sequence[Line], top: float = 0) -> str:
    """Both axes start at 0, and the y axis reaches `top` or more. At least one line must have a point."""
    groups: defaultdict[str, list[Line]] = defaultdict(list)
    for line in lines:
        if line.points:
            groups[line.group or line.name].append(line)
    drawing = leather.Chart(title)
    for label, group in groups.items():
        points = [point for line in group for point in (*line.points, (None, None))]  # None lifts the pen.
        style = group[0]
        drawing.add_line(
            points, name=label, stroke_color=style.colour, width=style.width, stroke_dasharray=style.dashes
        )
    xs, ys = zip(*(point for line in lines for point in line.points), strict=True)
    drawing.add_x_axis(name=x_label)
    drawing.add_x_scale(0, max(xs))
    drawing.add_y_scale(0, max(top, *ys))
    frame = {"viewBox": f"0 0 {_WIDTH} {_HEIGHT}", "role": "img", "aria-label": title, "stroke-linecap": "round"}
    svg = ElementTree.Element("svg", frame, xmlns="http://www.w3.org/2000/svg")
    svg.append(drawing.to_svg_group(_WIDTH, _HEIGHT))
    for path, line in zip(svg.findall(".//path"), chain(*groups.values()), strict=True):
        ElementTree.SubElement(path, "title").text = line.name
    return ElementTree.tostring(svg, "unicode")
