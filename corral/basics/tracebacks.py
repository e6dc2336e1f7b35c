"""Tracebacks that show an error's causes and none of their secrets."""

import logging
import sys
import threading
import traceback
from typing import Any

from corral.basics.errors import CorralError
from corral.basics.redaction import redact


def safe_traceback(error: BaseException) -> str:
    """Every frame, and the first line of each message: the rest may quote headers or inputs."""
    chunks = traceback.format_exception(error)
    kept = (each if each.startswith(("  File", "\n")) else each.split("\n")[0] for each in chunks)
    return redact("\n".join(each.rstrip("\n") for each in kept))


def redact_tracebacks() -> None:
    """Make safe all that this process logs or dies with, Prefect's and uvicorn's included."""
    logging.setLogRecordFactory(_SafeRecord)
    sys.excepthook = lambda kind, error, frames: _print(error)
    if threading.excepthook is threading.__excepthook__:
        threading.excepthook = lambda died: _print(died.exc_value)


def _print(error: BaseException | None) -> None:
    if error and not isinstance(error, SystemExit):
        print(safe_traceback(error), file=sys.stderr)


class _SafeRecord(logging.LogRecord):
    def __init__(self, *arguments: Any, **named: Any) -> None:
        super().__init__(*arguments, **named)
        if not (error := self.exc_info and self.exc_info[1]):
            return
        if isinstance(error, CorralError):  # An expected one has said all there is.
            text = str(error)
        else:
            text = f"{redact(self.getMessage())}\n{safe_traceback(error)}"
        self.msg, self.args, self.exc_info = "%s", (text,), None
