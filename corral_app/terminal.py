"""A command's two output streams."""

import json
import logging
import os
import re
import sys
from collections.abc import Iterable
from contextlib import ExitStack
from typing import Any

from pydantic_core import to_json, to_jsonable_python
from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.table import Table

from corral.basics.redaction import redact
from corral.basics.text_tables import Section
from corral.basics.tracebacks import safe_traceback

# Markup is off because these print text from users and models. Style with rich.text.Text.
out = Console(
    markup=False, emoji=False, highlight=False, width=None if sys.stdout.isatty() else 160
)
err = Console(markup=False, emoji=False, highlight=False, stderr=True)

at_end = ExitStack()
"""Closed when the command ends, however it ends."""

_MOST_WRAPPED_ROWS = 1000  # Wrapping takes nearly a second for this many.
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """`text` without the control characters that would let it drive the terminal."""
    return _CONTROL.sub("\N{REPLACEMENT CHARACTER}", text)


def print_causes(error: Exception) -> None:
    """Show where an error and its causes were raised, if CORRAL_DEBUG asks for that."""
    if os.environ.get("CORRAL_DEBUG"):
        err.print(printable(safe_traceback(error)), soft_wrap=True)


def print_json(document: Any) -> None:
    """Indented for a person; on one line for a pipe, where it may share a log with other lines."""
    print(json.dumps(to_jsonable_python(document), indent=2 if sys.stdout.isatty() else None))


def print_json_array(items: Iterable[Any]) -> None:
    """For a long list, whose items a pipe need not have in memory all at once."""
    if sys.stdout.isatty():
        print_json(list(items))
    else:
        texts = b",".join(to_json(each, ensure_ascii=True) for each in items)
        sys.stdout.buffer.writelines([b"[", texts, b"]\n"])
        sys.stdout.flush()


def print_result(json: bool, document: Any, *parts: Section | str) -> None:
    """The document for a program, or else the parts for a person."""
    if json:
        print_json(document)
    else:
        print_parts(*parts)


def _table(section: Section) -> Table:
    """It wraps a long cell instead of cutting it, but not the first, which is often an id."""
    first, *others = section.headers or ("", "")
    table = Table(box=None, show_header=bool(section.headers), header_style="bold", pad_edge=False)
    table.add_column(first, style="" if section.headers else "dim", overflow="fold", no_wrap=True)
    for header in others:
        table.add_column(header, overflow="fold")
    for row in section.rows:
        table.add_row(*map(printable, row))
    return table


def _unwrapped(section: Section) -> str:
    rows = [list(map(printable, row)) for row in (section.headers, *section.rows) if row]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(set_cell_size, row, widths)) for row in rows)


def print_parts(*parts: Section | str) -> None:
    for part in parts:
        if isinstance(part, str):
            out.print(printable(part), soft_wrap=True)
            continue
        out.print(f"\n{printable(part.title)}", style="bold")
        if len(part.rows) > _MOST_WRAPPED_ROWS:
            print(_unwrapped(part))
        elif part.rows:
            out.print(_table(part))
        if part.listing:
            out.print(printable(part.listing).rstrip(), soft_wrap=True)


class ProgressLines(logging.Handler):
    """Shows the library's log, which is written for people, on standard error."""

    def emit(self, record: logging.LogRecord) -> None:
        style = "yellow" if record.levelno >= logging.WARNING else getattr(record, "style", None)
        err.print(printable(redact(record.getMessage())), style=style, soft_wrap=True)
