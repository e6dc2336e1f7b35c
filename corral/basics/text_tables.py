"""Reports as tables of plain text, which the terminal and Prefect's artifacts both show."""

import base64
import re
from collections.abc import Iterable
from dataclasses import dataclass

from corral.basics.redaction import redact

Row = tuple[str, ...]

_MARKUP = re.compile(r"[\\`*_\[\]<>|&~!#]")
# The UI finds addresses even in escaped text, but not across a tag. A digest needs room to wrap.
_BREAKS = re.compile(r"(?<=:)(?=//)|(?<=www)(?=\.)|(?=@)|(?<=/)(?=\w{40})", re.IGNORECASE)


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
    return _BREAKS.sub("<wbr>", escaped)
