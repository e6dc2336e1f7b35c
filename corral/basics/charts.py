"""A small SVG bar chart. A plotting library would be the largest part of the base install."""

from collections.abc import Mapping
from html import escape

_ROW, _LABELS, _BARS, _VALUES = 22, 170, 380, 90


def bar_chart(values: Mapping[str, float], unit: str) -> str:
    width, height = _LABELS + _BARS + _VALUES, _ROW * len(values) + 16
    scale = _BARS / (max(values.values(), default=0) or 1)
    shapes = []
    for row, (label, value) in enumerate(values.items()):
        top, length = 8 + row * _ROW, value * scale
        shapes += [
            f'<text x="{_LABELS - 8}" y="{top + 15}" text-anchor="end">{escape(label)}</text>',
            f'<rect x="{_LABELS}" y="{top + 3}" width="{length:.1f}" height="16" fill="#3b73c4"/>',
            f'<text x="{_LABELS + length + 6:.1f}" y="{top + 15}">{value:.3g} {unit}</text>',
        ]
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        'font-family="sans-serif" font-size="12" fill="#222">'
        f'<rect width="100%" height="100%" rx="6" fill="#fff"/>{"".join(shapes)}</svg>'
    )
