"""Reports as tables of plain text, which the terminal and Prefect's artifacts both show."""

import base64
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from html import escape

from corral.basics.redaction import redact

Row = tuple[str, ...]

_MARKUP = re.compile(r"[\\`*_\[\]<>|&~!#]")
# The UI finds addresses even in escaped text, but not across a tag.
_ADDRESSES = re.compile(r"(?<=:)(?=//)|(?<=www)(?=\.)|(?=@)", re.IGNORECASE)


@dataclass(frozen=True)
class Section:
    title: str
    headers: Row
    """Empty where each row is a label and a value."""
    rows: list[Row]
    listing: str = ""
    """Lines to show as they are, such as a manifest or a log."""
    chart: str = ""
    """An SVG image, which a terminal leaves out."""


def as_markdown(sections: Iterable[Section]) -> str:
    lines = []
    for section in sections:
        lines += [f"## {_as_text(section.title)}", ""]
        if section.chart:
            image = base64.b64encode(section.chart.encode()).decode()
            lines += [f"![Chart](data:image/svg+xml;base64,{image})", ""]
        if section.rows:
            headers = section.headers or ("", "")
            lines += [_line(headers), "|:--" * len(headers) + "|", *map(_line, section.rows), ""]
        if section.listing:
            fence = "`" * (3 + max(map(len, re.findall("`*", section.listing))))
            lines += [fence, redact(section.listing).rstrip(), fence, ""]
    return "\n".join(lines)


def _line(row: Row) -> str:
    return "| " + " | ".join(map(_as_text, row)) + " |"


def _as_text(cell: str) -> str:
    """Cells hold users' and models' words, and the UI renders links, images and some HTML."""
    escaped = _MARKUP.sub(lambda mark: f"&#{ord(mark[0])};", " ".join(redact(cell).split()))
    return _ADDRESSES.sub("<wbr>", escaped)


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
    return svg(width, height, shapes)


def svg(width: int, height: int, shapes: Iterable[str]) -> str:
    """Draw the shapes. A plotting library would be the largest part of the base install."""
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        'font-family="sans-serif" font-size="12" fill="#222">'
        f'<rect width="100%" height="100%" rx="6" fill="#fff"/>{"".join(shapes)}</svg>'
    )
