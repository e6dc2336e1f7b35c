"""Splitting a server's GPU-hours among its users."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, date, datetime, time, timedelta
from itertools import pairwise
from typing import Any, NamedTuple

import sqlalchemy as sa

from corral.registry.database import Database
from corral.registry.schema import attempts, now, resizes, servers, submissions
from corral.registry.visibility import DEVELOPER

_USERS = (
    sa.select(
        attempts.c.submission_id,
        DEVELOPER.label("developer_uid"),
        *servers.c["cluster", "claimed_gpus", "admitted_at"],
        *attempts.c["server_id", "joined_at", "released_at"],
        servers.c.need["gpus"].as_integer().label("replica_gpus"),
        servers.c.plan["fit", "card_share"].as_float().label("card_share"),
    )
    .join_from(attempts, submissions)
    .join(servers, servers.c.id == attempts.c.server_id)
    .where(servers.c.admitted_at <= sa.func.coalesce(attempts.c.released_at, servers.c.admitted_at))
    .order_by(attempts.c.created_at)
)

Claim = tuple[datetime, datetime]
"""From when until when one attempt used a server."""
Resizes = Sequence[tuple[datetime, int]]
"""The time of each, and the GPUs before it, in order."""


class ServerUse(NamedTuple):
    users: list[sa.Row[*tuple[Any, ...]]]
    claims: list[Claim]
    """One for each user: from admission until its cleanup was confirmed."""
    resizes: Resizes
    latest_gpus: int
    card_share: float
    """Below 1 if it leaves the rest of its card to others."""

    def hours(self) -> list[float]:
        """For each user."""
        whole = split_hours(self.claims, self.resizes, self.latest_gpus)
        return [hours * self.card_share for hours in whole]

    def saved_hours(self) -> list[float]:
        """For each user, of what one replica would have taken while the server held nothing."""
        replica_gpus = self.users[0].replica_gpus
        unheld = [(at, 0 if gpus else replica_gpus) for at, gpus in self.resizes]
        latest = 0 if self.latest_gpus else replica_gpus
        return self._replace(resizes=unheld, latest_gpus=latest).hours()


def read_server_use(
    database: Database, since: datetime | None = None, *where: sa.ColumnElement[bool]
) -> Iterator[ServerUse]:
    """Of each server that has had GPUs. With `since`, all before that is left out."""
    users, changes, present = defaultdict(list), defaultdict(list), now()
    using = _USERS.where(*where)
    resizing = sa.select(*resizes.c["server_id", "at", "gpus_before"]).order_by(resizes.c.id)
    if since:
        using = using.where(sa.func.coalesce(attempts.c.released_at, present) > since)
        resizing = resizing.where(resizes.c.at > since)
    with database.reading() as connection:
        for user in connection.execute(using):
            users[user.server_id].append(user)
        for server_id, at, gpus in connection.execute(resizing):
            changes[server_id].append((at, gpus))
    for server_id, found in users.items():
        claims = [
            (max(it.admitted_at, it.joined_at, since or it.joined_at), it.released_at or present)
            for it in found
        ]
        share = found[0].card_share or 1
        yield ServerUse(found, claims, changes[server_id], found[0].claimed_gpus, share)


def gpus_until(moment: datetime, resizes: Resizes, latest_gpus: int) -> int:
    """The size that a server had just before this moment."""
    index = bisect_left(resizes, (moment,))
    return resizes[index][1] if index < len(resizes) else latest_gpus


def split_hours(claims: Sequence[Claim], resizes: Resizes, latest_gpus: int) -> list[float]:
    """Share out each moment's GPUs equally among those who use the server then."""
    hours = [0.0] * len(claims)
    for index, _, share in _shares(claims, resizes, latest_gpus):
        hours[index] += share
    return hours


def hours_by_day(uses: Iterable[ServerUse]) -> dict[tuple[date, str], float]:
    """For each day, in UTC, and submission."""
    hours: defaultdict[tuple[date, str], float] = defaultdict(float)
    for use in uses:
        names = [user.submission_id for user in use.users]
        for index, day, share in _shares(use.claims, use.resizes, use.latest_gpus):
            hours[day, names[index]] += share * use.card_share
    return hours


def _shares(
    claims: Sequence[Claim], resizes: Resizes, latest_gpus: int
) -> Iterator[tuple[int, date, float]]:
    """A claim's index, a day and some GPU-hours, for each span in which nothing changed."""
    moments = {moment for claim in claims for moment in claim}
    moments |= {*_midnights_among(moments), *(at for at, _ in resizes)}
    for start, end in pairwise(sorted(moments)):
        if gpus := gpus_until(end, resizes, latest_gpus):
            users = [n for n, (first, last) in enumerate(claims) if first <= start and end <= last]
            for index in users:
                yield index, start.date(), gpus * (end - start).total_seconds() / 3600 / len(users)


def _midnights_among(moments: set[datetime]) -> Iterator[datetime]:
    if moments:
        first = datetime.combine(min(moments), time(), UTC)
        yield from (first + timedelta(n + 1) for n in range((max(moments) - first).days))
