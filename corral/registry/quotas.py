"""Holding a developer to policy.quotas, inside the transaction that would exceed them."""

import math
from datetime import timedelta

import sqlalchemy as sa

from corral.basics.errors import QuotaError
from corral.basics.remedies import FP8, Command, Remedy
from corral.registry.schema import attempts, now, servers, submissions
from corral.spec.settings.team import Quota
from corral.spec.status import LIVE
from corral.spec.submission import Submission

_DAY = timedelta(days=1)
_FREE_SOME = Remedy(
    "Try again after ", Command("deactivate", "ID"), " or ", Command("teardown", "ID"), "."
)


def require_room_to_begin(
    connection: sa.Connection, submission: Submission, cluster: str, quota: Quota
) -> None:
    """Before an attempt is added. Only Preflight knows how many GPUs it will need."""
    name, theirs = submission.developer_uid, _theirs(submission, cluster)
    live = connection.execute(
        sa.select(submissions.c.status, submissions.c.spec["model_repo"].as_string().label("repo"))
        .where(*theirs)
        .where(submissions.c.status.in_(LIVE))
    ).all()
    if 0 < quota.max_pending <= sum(row.status == "pending" for row in live):
        raise QuotaError(
            f"{name} has reached max_pending, which is {quota.max_pending} on {cluster}.",
            "Try again when one of the pending submissions has been deployed or has failed.",
        )
    may_share = not submission.dedicated and submission.model_repo in {row.repo for row in live}
    if not may_share and 0 < quota.max_gpus <= _gpus_used(connection, submission, cluster):
        message = f"{name} has reached max_gpus, which is {quota.max_gpus} on {cluster}."
        raise QuotaError(message, _FREE_SOME)
    begun = connection.scalars(
        sa.select(attempts.c.created_at)
        .join(submissions)
        .where(*theirs, attempts.c.created_at > now() - _DAY)
        .order_by(attempts.c.created_at)
    ).all()
    if 0 < quota.max_per_day <= len(begun):
        free_at = begun[-quota.max_per_day] + _DAY
        error = QuotaError(
            f"{name} has reached max_per_day, which is {quota.max_per_day} on {cluster}.",
            f"Try again after {free_at:%Y-%m-%d %H:%M:%S} UTC.",
        )
        error.retry_after_seconds = math.ceil((free_at - now()).total_seconds())
        raise error


def require_gpus_within(
    connection: sa.Connection, submission: Submission, cluster: str, quota: Quota
) -> None:
    """After an attempt has been given its server."""
    if 0 < quota.max_gpus < (gpus := _gpus_used(connection, submission, cluster)):
        raise QuotaError(
            f"With this model {submission.developer_uid} would use {gpus} GPUs, and max_gpus is "
            f"{quota.max_gpus} on {cluster}.",
            Remedy(_FREE_SOME, " Or submit with ", FP8, "."),
        )


def _gpus_used(connection: sa.Connection, submission: Submission, cluster: str) -> int:
    """A server that is awake counts once and whole, whoever shares it. On a CPU it counts as 1."""
    used = (
        sa.select(attempts.c.server_id)
        .join(submissions, submissions.c.attempt == attempts.c.attempt_id)
        .where(*_theirs(submission, cluster), submissions.c.status.in_(LIVE))
    )
    gpus = servers.c.plan["fit", "gpus"].as_integer() * servers.c.replicas
    sizes = connection.scalars(
        sa.select(gpus).where(servers.c.id.in_(used), servers.c.replicas > 0)
    )
    return sum(max(1, size) for size in sizes)


def _theirs(submission: Submission, cluster: str) -> list[sa.ColumnElement[bool]]:
    developer = submissions.c.spec["developer_uid"].as_string()
    return [developer == submission.developer_uid, submissions.c.cluster == cluster]
