"""What needs a person. Each concern goes by itself, once its cause is mended or a day old."""

from collections.abc import Collection, Iterator, Sequence
from datetime import timedelta
from typing import Literal

import sqlalchemy as sa

from corral.basics.values import Value
from corral.controller.loop import lease_of
from corral.registry.record import Record
from corral.registry.registry import Registry
from corral.registry.schema import installation, now, status_changes, submissions
from corral.registry.server import Server
from corral.routing.service import RouteRecord

_NEWS = timedelta(days=1)
_LONGEST_CLEANUP = timedelta(minutes=15)
_SETBACKS = {
    "fell-back": "It fell back",
    "rolled-back": "It was rolled back",
    "refused": "A candidate was refused",
}
_ENDED = (
    sa.select(
        *submissions.c["id", "status", "error", "cleanup_pending"],
        sa.select(sa.func.max(status_changes.c.at))
        .where(status_changes.c.submission_id == submissions.c.id)
        .scalar_subquery()
        .label("at"),
    )
    .where(submissions.c.status.in_(("failed", "inactive")) | submissions.c.cleanup_pending)
    .subquery()
)


class Concern(Value):
    severity: Literal["error", "warning"] = "warning"
    kind: Literal["submission", "route", "cluster", "registry"]
    subject: str
    """Its id or name."""
    message: str
    remedy: str
    form: str | None = None
    """The deployment in Prefect, and so the command, that would mend it."""


def find_concerns(
    registry: Registry,
    routes: Sequence[RouteRecord],
    servers: Sequence[Server],
    live: Sequence[Record],
    controllers: Collection[str],
) -> list[Concern]:
    found = [
        *_of_settings(registry),
        *filter(None, map(_of_route, routes)),
        *_of_controllers(servers, controllers),
        *filter(None, map(_of_server, servers)),
        *_of_ended(registry),
        *filter(None, map(_of_score, reversed(live))),
    ]
    return sorted(found, key=lambda each: each.severity != "error")


def _of_settings(registry: Registry) -> Iterator[Concern]:
    for problem in registry.clusters.problems():
        yield Concern(
            severity="error",
            kind="cluster",
            subject=problem.cluster,
            message=problem.message,
            remedy="Correct its block in Prefect. Any earlier settings stand meanwhile.",
        )
    if any(registry.database.scalars(sa.select(installation.c.restore))):
        yield Concern(
            kind="registry",
            subject="The registry",
            message="It was restored, so no repair is made until you confirm that.",
            remedy="Run reconcile to see what it would do, and then again with confirm.",
            form="reconcile",
        )


def _of_route(route: RouteRecord) -> Concern | None:
    last = route.history[-1] if route.history else None
    if not route.stable:
        return Concern(
            severity="error",
            kind="route",
            subject=route.name,
            message="It has no model, so its requests fail.",
            remedy="Promote a model to it, or remove it with `corral unroute`.",
            form="promote",
        )
    if last and last.kind in _SETBACKS and now() - last.at < _NEWS:
        return Concern(
            kind="route",
            subject=route.name,
            message=f"{_SETBACKS[last.kind]}: {last.reason.rstrip('.')}.",
            remedy=f"{route.stable} answers until you promote another model.",
            form="promote",
        )
    return None


def _of_controllers(servers: Sequence[Server], controllers: Collection[str]) -> Iterator[Concern]:
    unready = (each for each in servers if each.address and each.state != "ready")
    for cluster in {it.cluster for it in unready if lease_of(it.machine or "") not in controllers}:
        yield Concern(
            kind="cluster",
            subject=cluster,
            message="No controller is running, so nothing wakes or restarts its servers.",
            remedy="Start `corral up` or `corral worker`.",
        )


def _of_server(server: Server) -> Concern | None:
    cause, health = server.trouble.cause, server.health
    if not (cause or health.state in ("unreachable", "failing", "down")):
        return None
    return Concern(
        severity="error",
        kind="submission",
        subject=next(iter(server.users), server.owner.submission_id),
        message=f"Its server is in trouble. {cause.message if cause else health.message}",
        remedy="Corral goes on trying. Read the model's log.",
        form={"ready": "restart", "asleep": "wake"}.get(server.state),
    )


def _of_ended(registry: Registry) -> Iterator[Concern]:
    is_news = _ENDED.c.error.is_not(None) & (_ENDED.c.at > now() - _NEWS)
    query = _ENDED.select().where(is_news | _ENDED.c.cleanup_pending).order_by(_ENDED.c.at.desc())
    for row in registry.database.rows(query):
        name, status, error = row.id, row.status, row.error
        if row.cleanup_pending and now() - row.at > _LONGEST_CLEANUP:
            yield Concern(
                kind="submission",
                subject=name,
                message=f"It is {status}, but what it held is not yet confirmed gone.",
                remedy="Read its log, and run reconcile.",
                form="reconcile",
            )
        elif error and status != "torndown":
            again = "resubmit" if status == "failed" else "redeploy"
            stage = f"{error['stage']} failed: " if error.get("stage") else ""
            yield Concern(
                severity="error",
                kind="submission",
                subject=name,
                message=stage + error["message"],
                remedy=f"Mend the cause and {again} it, or tear it down.",
                form=again,
            )


def _of_score(record: Record) -> Concern | None:
    if record.family_friendly_is_stale:
        message = "Its safety score is stale, since its cluster has a new judge."
    elif record.family_friendly_score is None and record.evaluations[-1:] == ("failed",):
        message = "It has no safety score, since its evaluation failed."
    else:
        return None
    return Concern(
        kind="submission",
        subject=record.submission_id,
        message=message,
        remedy="Evaluate it again.",
        form="evaluate",
    )
