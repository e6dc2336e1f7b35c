"""One retry rule for every request to the Hub, the store and Kubernetes."""

import logging
import random
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from corral.basics.clock import Deadline
from corral.basics.errors import CorralError

ATTEMPTS = 10  # About a minute in all, which outlasts a server's restart.
FEW_ATTEMPTS = 3
LONGEST_WAIT_SECONDS = 330  # The Hub counts requests in windows of five minutes.

logger = logging.getLogger(__name__)
Result = TypeVar("Result")


@dataclass(eq=False)
class RetryableError(Exception):
    """A request failed but is worth repeating. `error` is what to raise if it keeps failing."""

    error: CorralError
    attempts: int = ATTEMPTS
    wait_seconds: float = 0


def with_retries(request: Callable[[], Result], deadline: Deadline, quiet: bool = False) -> Result:
    attempt = 0
    while True:
        attempt += 1
        try:
            return request()
        except RetryableError as failure:
            longest_seconds = min(LONGEST_WAIT_SECONDS, deadline.remaining_seconds)
            # Jitter keeps the threads that failed together from returning together.
            backoff_seconds = min(0.125 * 2**attempt, 20) * random.uniform(0.7, 1)
            wait_seconds = max(failure.wait_seconds, backoff_seconds)
            if attempt >= failure.attempts or wait_seconds > longest_seconds:
                raise failure.error from failure
            if not quiet and (wait_seconds > 1 or (attempt == 1 and failure.attempts == ATTEMPTS)):
                logger.warning("%s Trying again in %.1f s.", failure.error.message, wait_seconds)
        deadline.sleep(wait_seconds, "a request to succeed")
