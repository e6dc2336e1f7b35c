"""What the controller notes of a server's replicas. Each write checks again that it is due."""

from collections.abc import Collection, Sequence
from datetime import datetime, timedelta
from typing import Any

import sqlalchemy as sa

from corral.basics.errors import Failure
from corral.engines.engine import Endpoint
from corral.registry.database import Database
from corral.registry.leases import live_names
from corral.registry.schema import now, servers, submissions
from corral.registry.server import Health, Trouble
from corral.registry.server_history import move, note
from corral.registry.servers import USED_SERVERS

STEADY_SECONDS = 60
"""A server that has been up for this long is forgiven its earlier failures."""
LONGEST_BACK_OFF_SECONDS = 300
SHORTEST_WAKE_BACK_OFF_SECONDS = 5
"""So that every gateway sees the failure, and lets go of the requests that it holds."""
USING = "using "
"""With a server's id, this begins the name of a lease that keeps it awake."""

_AWAKE = ("starting", "ready")


class Replicas:
    def __init__(self, database: Database) -> None:
        self._database = database

    def queue(self, server_id: str, reason: str) -> None:
        with self._database.writing() as connection:
            if _row(connection, server_id).state == "asleep":
                move(connection, server_id, "wanted", reason, queued_at=now())

    def sleep(self, server_id: str, reason: str) -> bool:
        """Send it no more requests. False if a deploy or a command is using it."""
        with self._database.writing() as connection:
            state = _row(connection, server_id).state
            if state in ("asleep", "stopped") or server_id in in_use(connection):
                return bool(state == "asleep")
            _sleep(connection, server_id, reason, Health())
        return True

    def note_serving(self, server_id: str, serving: Sequence[Endpoint], reason: str = "") -> None:
        """Let gateways use just these. With none they hold their requests, for this `reason`."""
        with self._database.writing() as connection:
            row = _row(connection, server_id)
            if row.state not in _AWAKE:
                return
            _set_serving(connection, row, serving)
            if serving and row.state == "starting":
                seconds = (now() - row.changed_at).total_seconds()
                took = {} if row.is_down else {"start_seconds": seconds}
                # After a restart for a freeze, only a probe clears its name.
                was_restarted = Health.read(row.health or {}).was_restarted
                health = Health(state="healthy", checked_at=now(), was_restarted=was_restarted)
                reason = f"answering after {seconds:.1f} s"
                move(connection, server_id, "ready", reason, health=_json(health), **took)
            elif not serving and row.state == "ready":
                move(connection, server_id, "starting", reason)

    def note_loss(
        self,
        server_id: str,
        before: Sequence[Endpoint],
        left: Sequence[Endpoint],
        cause: Failure,
        since: datetime,
        retry_delay_seconds: float,
    ) -> None:
        """Replicas that served have gone unasked, unless someone has changed the list since."""
        with self._database.writing() as connection:
            row = _row(connection, server_id)
            if row.state != "ready" or list(map(Endpoint.read, row.serving)) != list(before):
                return
            _set_serving(connection, row, left)
            if row.machine:  # Kubernetes restarts its own, with its own back-off.
                _add_failure(connection, row, cause, retry_delay_seconds, "death")
            if left:
                note(connection, server_id, "failed", cause.message)
            else:
                health = Health.read(row.health or {}).replace(**_down(cause))
                down = {"down_since": since, "health": _json(health)}
                move(connection, server_id, "starting", cause.message, **down)  # type: ignore[arg-type]

    def note_failed_start(
        self, server_id: str, cause: Failure, retry_delay_seconds: float, *, is_death: bool
    ) -> None:
        """A wake or a replacement is given up. A server that is down or short goes on trying."""
        with self._database.writing() as connection:
            row = _row(connection, server_id)
            if row.state not in _AWAKE:
                return
            if row.state == "starting" and not row.is_down:
                retry_delay_seconds = max(retry_delay_seconds, SHORTEST_WAKE_BACK_OFF_SECONDS)
            _add_failure(connection, row, cause, retry_delay_seconds, "crash" if is_death else "")
            note(connection, server_id, "failed", cause.message)
            health = Health.read(row.health or {})
            if row.is_down:
                _update(connection, server_id, health=_json(health.replace(**_down(cause))))
            elif row.state == "starting":
                health = Health(state="failing", message=cause.message, checked_at=now())
                _sleep(connection, server_id, "it failed to start", health)
            else:
                _update(connection, server_id, retiring=[])

    def note_trouble(self, server_id: str, cause: Failure, retry_delay_seconds: float) -> None:
        with self._database.writing() as connection:
            _add_failure(connection, _row(connection, server_id), cause, retry_delay_seconds, "")

    def note_settled(self, server_id: str) -> None:
        with self._database.writing() as connection:
            trouble = Trouble.read(_row(connection, server_id).trouble)
            over = {"cause": None, "retry_at": None, "up_at": now()}
            _update(connection, server_id, trouble=_json(trouble.replace(**over)))

    def retry_now(self, server_id: str) -> None:
        with self._database.writing() as connection:
            trouble = _row(connection, server_id).trouble
            _update(connection, server_id, trouble=trouble | {"retry_at": None})

    def replace(self, server_id: str, names: Collection[str], reason: str) -> None:
        with self._database.writing() as connection:
            row = _row(connection, server_id)
            if row.state in _AWAKE:
                _update(connection, server_id, retiring=sorted({*row.retiring, *names}))
                note(connection, server_id, "replacing", reason)

    def note_gone(self, server_id: str, names: Collection[str]) -> None:
        with self._database.writing() as connection:
            retiring = _row(connection, server_id).retiring
            _update(connection, server_id, retiring=[it for it in retiring if it not in names])


def in_use(connection: sa.Connection) -> set[str]:
    """The servers that a deploy, an evaluation or a command needs awake."""
    deploying = connection.scalars(USED_SERVERS.where(submissions.c.status == "pending"))
    leased = (name.split()[1] for name in live_names(connection, USING))
    return {*deploying, *leased}


def _sleep(connection: sa.Connection, server_id: str, reason: str, health: Health) -> None:
    emptied: dict[str, Any] = {"replicas": 0, "serving": [], "retiring": [], "queued_at": None}
    move(connection, server_id, "asleep", reason, health=_json(health), **emptied)


def _set_serving(connection: sa.Connection, row: sa.Row[Any], serving: Sequence[Endpoint]) -> None:
    """With no service in front of them, a server's address is one of its replicas'."""
    listed = list(map(_json, serving))
    moves = row.machine and listed and row.address["url"] not in (it.url for it in serving)
    _update(connection, row.id, serving=listed, **({"address": listed[0]} if moves else {}))


def _add_failure(
    connection: sa.Connection, row: sa.Row[Any], cause: Failure, delay_seconds: float, kind: str
) -> None:
    before = Trouble.read(row.trouble)
    if before.up_at and now() - before.up_at > timedelta(seconds=STEADY_SECONDS):
        before = Trouble()
    is_at_once = kind == "death" and not before.failures
    seconds = min(delay_seconds * 2 ** min(before.failures, 20), LONGEST_BACK_OFF_SECONDS)
    trouble = Trouble(
        failures=before.failures + 1,
        deaths=before.deaths + bool(kind),
        cause=cause,
        retry_at=now() + timedelta(seconds=0 if is_at_once else seconds),
    )
    _update(connection, row.id, trouble=_json(trouble))


def _down(cause: Failure) -> dict[str, Any]:
    return {"state": "down", "message": cause.message, "checked_at": now()}


def _json(value: Endpoint | Health | Trouble) -> dict[str, Any]:
    return value.model_dump(mode="json")


def _row(connection: sa.Connection, server_id: str) -> sa.Row[Any]:
    wanted = (column for column in servers.c if column.name not in ("plan", "settings"))
    return connection.execute(sa.select(*wanted).filter_by(id=server_id)).one()


def _update(connection: sa.Connection, server_id: str, **values: object) -> None:
    connection.execute(servers.update().filter_by(id=server_id).values(values))
