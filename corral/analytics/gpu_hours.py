"""Splitting a server's GPU-hours among its users."""

from collections.abc import Sequence
from datetime import datetime
from itertools import pairwise

Claim = tuple[datetime, datetime]
"""From when until when one attempt used a server."""
Resizes = Sequence[tuple[datetime, int]]
"""The time of each, and the GPUs before it, in order."""


def gpus_until(moment: datetime, resizes: Resizes, latest_gpus: int) -> int:
    """The size that a server had just before this moment."""
    return next((before for at, before in resizes if moment <= at), latest_gpus)


def split_hours(claims: Sequence[Claim], resizes: Resizes, latest_gpus: int) -> list[float]:
    """Share out each moment's GPUs equally among those who use the server then."""
    moments = {moment for claim in claims for moment in claim} | {at for at, _ in resizes}
    hours = [0.0] * len(claims)
    for start, end in pairwise(sorted(moments)):
        users = [n for n, (first, last) in enumerate(claims) if first <= start and end <= last]
        gpus = gpus_until(end, resizes, latest_gpus)
        for n in users:
            hours[n] += gpus * (end - start).total_seconds() / 3600 / len(users)
    return hours
