"""The running gateways and their requests in flight, wherever they run.

A gateway reports its counts when they change, and otherwise only as a heartbeat. A count of 0 is
not enough to stop a server, since the gateway may still route by an old reading of the registry.
So a drain calls the roll, and a gateway answers once it routes by a reading that has the call.
"""

from collections import Counter
from collections.abc import Collection, Mapping
from datetime import timedelta
from typing import Any, NamedTuple

import sqlalchemy as sa

from corral.basics.clock import Deadline
from corral.registry.database import Database
from corral.registry.leases import is_gone, this_process
from corral.registry.schema import gateways, now

HEARTBEAT_SECONDS = 10
_SILENCE = timedelta(seconds=3 * HEARTBEAT_SECONDS)
_POLL_SECONDS = 0.2


class Target(NamedTuple):
    """Where a request went."""

    server_id: str
    submission_id: str
    replica: str | None = ""
    """Empty if it went to the server's own address. None while it is held for a wake."""


class Gateways:
    def __init__(self, database: Database) -> None:
        self._database = database

    def in_flight(self) -> Counter[Target]:
        """Over all gateways, as it was at most about a second ago."""
        with self._database.reading() as connection:
            return _sum(_running(connection))

    def drain(
        self,
        server_id: str,
        seconds: float,
        deadline: Deadline,
        submission_id: str | None = None,
        replicas: Collection[str] | None = None,
    ) -> int:
        """Wait until no gateway has a request at this server, or at this part of it.

        First commit the change that keeps new requests away. The result is the number of
        requests that are still in flight after `seconds`.
        """
        calling = gateways.update().values(asked=gateways.c.asked + 1)
        with self._database.writing() as connection:
            called = connection.execute(calling.returning(gateways.c.id, gateways.c.asked))
            asked = {row.id: row.asked for row in called}
        ends_at = deadline.clock.monotonic() + seconds
        while True:
            with self._database.reading() as connection:
                rows = _running(connection)
            left = sum(
                count
                for target, count in _sum(rows).items()
                if target.server_id == server_id and submission_id in (None, target.submission_id)
                if target.replica is not None
                if replicas is None or target.replica in ("", *replicas)
            )
            have_answered = all(row.answered >= asked.get(row.id, 0) for row in rows)
            if (have_answered and not left) or deadline.clock.monotonic() >= ends_at:
                return left
            deadline.sleep(_POLL_SECONDS, f"the replies in flight at {server_id}")

    def report(self, gateway_id: str, in_flight: Mapping[Target, int], roll_call: int) -> None:
        """`roll_call` is from the reading by which the gateway routed when it took its counts."""
        counts = [[*target, count] for target, count in in_flight.items()]
        news = {"reported_at": now(), "in_flight": counts, "answered": roll_call}
        with self._database.writing() as connection:
            if connection.execute(gateways.update().filter_by(id=gateway_id), news).rowcount:
                return
            running = [row.id for row in _running(connection)]
            connection.execute(gateways.delete().where(gateways.c.id.not_in(running)))
            identity = {"id": gateway_id, "process": this_process(), "asked": roll_call}
            connection.execute(gateways.insert(), identity | news)

    def leave(self, gateway_id: str) -> None:
        self._database.write(gateways.delete().filter_by(id=gateway_id))


def read_roll_calls(connection: sa.Connection) -> dict[str, int]:
    """By gateway. Read them first, so that all which was committed before a call is read too."""
    return {row.id: row.asked for row in connection.execute(sa.select(*gateways.c["id", "asked"]))}


def _running(connection: sa.Connection) -> list[sa.Row[Any]]:
    heard = gateways.select().where(gateways.c.reported_at > now() - _SILENCE)
    return [row for row in connection.execute(heard) if not is_gone(row.process)]


def _sum(rows: list[sa.Row[Any]]) -> Counter[Target]:
    total: Counter[Target] = Counter()
    for row in rows:
        for *target, count in row.in_flight:
            total[Target(*target)] += count
    return total
