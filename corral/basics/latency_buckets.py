"""Latencies as counts in buckets, which can be stored and added up. Each is a tenth wider."""

import math
from collections.abc import Mapping

_RATIO = 1.1


def bucket_of(seconds: float) -> int:
    return math.ceil(math.log(max(seconds, 0.001), _RATIO))


def top_of(bucket: int) -> float:
    """In seconds."""
    return _RATIO**bucket


def percentile_of(weights: Mapping[int, float], rank: float) -> float | None:
    """In seconds, rounded up by at most a tenth. None if nothing was timed."""
    left = rank / 100 * sum(weights.values())
    for bucket, weight in sorted(weights.items()):
        if (left := left - weight) < 1e-9:
            return top_of(bucket)
    return None
