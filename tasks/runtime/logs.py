"""Carrying the library's log into the Prefect run and into a submission's journal."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import partial

from prefect import get_run_logger
from prefect.exceptions import MissingContextError
from prefect.logging.handlers import PrefectConsoleHandler

from corral.basics.errors import CorralError
from corral.basics.redaction import redact
from corral.basics.tracebacks import redact_tracebacks

Keep = Callable[[str, str], None]

log = logging.getLogger("corral.flows")
_innermost: ContextVar[logging.Handler | None] = ContextVar("relay", default=None)

redact_tracebacks()  # A worker's run is Prefect's own process, which only imports its flow.


@contextmanager
def relaying_logs(keep: Keep = lambda level, message: None) -> Iterator[None]:
    """Every flow works inside this. `keep` is given each line's level and text."""
    _outlive_the_reader()
    logger = logging.getLogger("corral")
    handler, propagated = _Relay(keep), logger.propagate
    reset = _innermost.set(handler)
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    logger.propagate = False
    try:
        yield
    finally:
        logger.propagate = propagated
        logger.removeHandler(handler)
        _innermost.reset(reset)


def _outlive_the_reader() -> None:
    """Prefect's console ends the process at a broken pipe, so a run would die with its worker."""
    for handler in logging.getLogger().handlers:
        if isinstance(handler, PrefectConsoleHandler):
            silence = partial(handler.setLevel, logging.CRITICAL + 1)
            handler.console.on_broken_pipe = silence  # type: ignore[method-assign]


class _Relay(logging.Handler):
    def __init__(self, keep: Keep) -> None:
        super().__init__()
        self._keep = keep

    def emit(self, record: logging.LogRecord) -> None:
        if _innermost.get() is not self:
            return
        message = redact(record.getMessage())
        with suppress(MissingContextError):
            get_run_logger().log(record.levelno, "%s", message)
        with suppress(CorralError):  # A lost line must not fail the work that it describes.
            self._keep(record.levelname, message)
