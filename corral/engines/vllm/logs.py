"""Finding the cause of a failure in vLLM's log."""

import re
from collections.abc import Sequence

OUT_OF_GPU_MEMORY = (
    r"(CUDA|HIP) out of memory|No available memory for the cache|available KV cache memory"
)
_TAIL_LINES = 15
_LONGEST_LINE = 1000
_EXCEPTION = re.compile(r"\bERROR\b.*\w(Error|Exception): ")


def excerpt(log: Sequence[str]) -> list[str]:
    """The last lines, after the first error: vLLM ends with only "See root cause above"."""
    earlier, tail = log[:-_TAIL_LINES], log[-_TAIL_LINES:]
    first_error = next(filter(_EXCEPTION.search, earlier), None)
    lines = [first_error, "...", *tail] if first_error else tail
    return [line[:_LONGEST_LINE] for line in lines]
