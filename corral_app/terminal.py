"""What all commands share: the application, common options, and the two output streams."""

import json
import logging
import re
import sys
from collections.abc import Iterable
from contextlib import ExitStack
from importlib.metadata import version
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import App, Group, Parameter
from pydantic_core import to_jsonable_python
from rich.console import Console
from rich.table import Table

from corral.basics.redaction import redact
from corral.basics.text_tables import Section

app = App(
    name="corral",
    help="Take a language model from Hugging Face to a verified, load-tested, safety-scored "
    "endpoint, rate it in battles, and retire it cleanly.",
    help_format="markdown",
    default_parameter=Parameter(negative=()),
    version=lambda: version("corral"),
)
MODELS = Group.create_ordered("Deploy and retire")
RECORDS = Group.create_ordered("Look and talk")
CHECKS = Group.create_ordered("Weights and checks")
ARENA = Group.create_ordered("Battles and ratings")
OPERATIONS = Group.create_ordered("Operate")

Model = Annotated[str, Parameter(help="A Hub id, a Hub URL, or a submission file (JSON or YAML).")]
Id = Annotated[str, Parameter(name="id", help="A submission id, as `corral list` shows it.")]
Cluster = Annotated[str, Parameter(help="A saved cluster's name, or a cluster file.")]
OptionalCluster = Annotated[
    str | None,
    Parameter(help="A saved cluster's name, or a cluster file. Otherwise the built-in `local`."),
]
Json = Annotated[
    bool, Parameter(name="--json", help="Print one JSON document.", show_default=False)
]

if TYPE_CHECKING:
    from corral.registry.registry import Registry as Registry
else:  # No option: `main` gives it to each command that asks. Importing it would slow `--help`.
    Registry = Annotated[object, Parameter(parse=False)]

# Markup is off because these print text from users and models. Style with rich.text.Text.
out = Console(
    markup=False, emoji=False, highlight=False, width=None if sys.stdout.isatty() else 160
)
err = Console(markup=False, emoji=False, highlight=False, stderr=True)

at_end = ExitStack()
"""Closed when the command ends, however it ends."""

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """`text` without the control characters that would let it drive the terminal."""
    return _CONTROL.sub("\N{REPLACEMENT CHARACTER}", text)


def print_json(document: Any) -> None:
    """Indented for a person; on one line for a pipe, where it may share a log with other lines."""
    print(json.dumps(to_jsonable_python(document), indent=2 if sys.stdout.isatty() else None))


def table(*headers: str) -> Table:
    """A table that wraps a long cell instead of cutting it. Without headers: labels and values."""
    result = Table(box=None, show_header=bool(headers), header_style="bold", pad_edge=False)
    for header in headers:  # The first column names the row, often with an id to copy.
        result.add_column(header, overflow="fold", no_wrap=not result.columns)
    if not headers:
        result.add_column(style="dim", no_wrap=True)
        result.add_column(overflow="fold")
    return result


def print_sections(sections: Iterable[Section]) -> None:
    for section in sections:
        out.print(f"\n{printable(section.title)}", style="bold")
        if section.rows:
            shown = table(*section.headers)
            for row in section.rows:
                shown.add_row(*map(printable, row))
            out.print(shown)
        if section.listing:
            out.print(printable(section.listing).rstrip(), soft_wrap=True)


class ProgressLines(logging.Handler):
    """Shows the library's log, which is written for people, on standard error."""

    def emit(self, record: logging.LogRecord) -> None:
        style = "yellow" if record.levelno >= logging.WARNING else getattr(record, "style", None)
        err.print(printable(redact(record.getMessage())), style=style, soft_wrap=True)
