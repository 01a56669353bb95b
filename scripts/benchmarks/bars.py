"""Panels of bars as an SVG file, in the colours of the simulator's charts."""

import math
from collections.abc import Mapping

import leather

from benchmarks.tables import number
from sayso.node.sim.charts import COLOURS, INK


def panels(figures: Mapping[str, Mapping[str, float | None]]) -> str:
    """Each has a scale of its own from zero. A system that was not run has a label and no bar."""
    grid = leather.Grid()
    for title, values in figures.items():
        bars = [
            (value if value and math.isfinite(value) else 0, f"{name}: {number(value)}")
            for name, value in values.items()
        ]
        chart = leather.Chart(title)
        chart.add_bars(bars, fill_color=lambda bar: COLOURS[0] if bar.y.startswith("sayso") else INK)
        grid.add_one(chart)
    return grid.to_svg(width=1100, height=440)
