"""A trade-off curve as a small SVG file."""

from collections.abc import Mapping, Sequence
from html import escape

Point = tuple[float, float]

_LEFT, _TOP, _WIDTH, _HEIGHT = 70, 20, 530, 300
_COLOURS = ("#0b62c4", "#b3500a")


def trade_off(curves: Mapping[str, tuple[Sequence[Point], Point]], x_title: str, y_title: str) -> str:
    """Each curve is its points and the point in use, in per cent. The x axis stretches to fit."""
    widest = max((x for points, _ in curves.values() for x, _ in points), default=0)
    x_limit = next(limit for limit in (5, 10, 25, 50, 100) if widest <= limit)

    def place(x: float, y: float) -> Point:
        return round(_LEFT + x / x_limit * _WIDTH, 1), round(_TOP + (1 - y / 100) * _HEIGHT, 1)

    shapes = ['<rect width="630" height="380" fill="white"/>']
    for step in range(6):
        x, y = place(x_limit * step / 5, 20 * step)
        shapes.append(f'<path d="M{x} {_TOP}v{_HEIGHT}M{_LEFT} {y}h{_WIDTH}" stroke="#ddd"/>')
        shapes.append(_text(x, _TOP + _HEIGHT + 18, f"{x_limit * step / 5:g}", 'text-anchor="middle"'))
        shapes.append(_text(_LEFT - 8, y + 4, str(20 * step), 'text-anchor="end"'))
    shapes.append(_text(_LEFT + _WIDTH / 2, _TOP + _HEIGHT + 44, x_title, 'text-anchor="middle"'))
    shapes.append(_text(-_TOP - _HEIGHT / 2, 24, y_title, 'text-anchor="middle" transform="rotate(-90)"'))
    for number, (name, (points, chosen)) in enumerate(curves.items()):
        colour = _COLOURS[number % len(_COLOURS)]
        line = " ".join("{},{}".format(*place(*point)) for point in points)
        shapes.append(f'<polyline points="{line}" fill="none" stroke="{colour}" stroke-width="2"/>')
        shapes.append('<circle cx="{}" cy="{}" r="5" fill="{}"/>'.format(*place(*chosen), colour))
        legend = f'text-anchor="end" fill="{colour}"'
        shapes.append(_text(_LEFT + _WIDTH - 10, _TOP + _HEIGHT - 34 + 20 * number, name, legend))
    opening = '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 630 380" font-family="sans-serif" font-size="13">'
    return "\n".join([opening, *shapes, "</svg>\n"])


def _text(x: float, y: float, text: str, attributes: str) -> str:
    return f'<text x="{x}" y="{y}" {attributes}>{escape(text)}</text>'
