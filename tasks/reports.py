"""Showing a check's report in Prefect's UI."""

import logging
import re
from collections.abc import Sequence

from prefect.artifacts import create_markdown_artifact

from blocks.server import prefect_errors
from corral.checks.presentation import Row, Section
from corral.errors import CorralError
from corral.plan import Owner
from corral.redaction import redact

logger = logging.getLogger("corral.stages")


def publish(owner: Owner, subject: str, sections: Sequence[Section]) -> None:
    """The registry has the report already, so failing to show it fails nothing."""
    try:
        with prefect_errors():
            create_markdown_artifact(as_markdown(sections), key=f"{owner.name}-{subject}")
    except CorralError as error:
        logger.warning("The report is not shown in Prefect. %s", error.message)


def as_markdown(sections: Sequence[Section]) -> str:
    lines = []
    for section in sections:
        headers = section.headers or ("", "")
        lines += [f"## {section.title}", "", _line(headers), "|---" * len(headers) + "|"]
        lines += [*map(_line, section.rows), ""]
    return "\n".join(lines)


def _line(row: Row) -> str:
    return "| " + " | ".join(map(_as_text, row)) + " |"


def _as_text(cell: str) -> str:
    """Cells hold a model's words, and the UI renders links, images and some HTML."""
    one_line = " ".join(redact(cell).split())
    return re.sub(r"[\\`*_\[\]<>|&~!:@]|(?<=www)\.", lambda mark: f"&#{ord(mark[0])};", one_line)
