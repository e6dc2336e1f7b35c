"""Splitting a server's GPU-hours among its users."""

from collections.abc import Sequence
from datetime import datetime
from itertools import pairwise
from typing import NamedTuple


class Claim(NamedTuple):
    start: datetime
    end: datetime
    gpus: int
    """The server's, at the claim's end."""


def split_hours(claims: Sequence[Claim], resizes: Sequence[tuple[datetime, int]]) -> list[float]:
    """Each moment is shared equally by those who use the server then.

    A resize is its time and the GPUs before it, in order.
    """
    moments = {moment for claim in claims for moment in claim[:2]} | {at for at, _ in resizes}
    hours = [0.0] * len(claims)
    for start, end in pairwise(sorted(moments)):
        users = [n for n, claim in enumerate(claims) if claim.start <= start and end <= claim.end]
        for n in users:
            gpus = next((before for at, before in resizes if end <= at), claims[n].gpus)
            hours[n] += gpus * (end - start).total_seconds() / 3600 / len(users)
    return hours
