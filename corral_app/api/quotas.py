"""Refusing what is over a quota from the registry alone, since asking Prefect costs far more."""

import time
from typing import Annotated

import sqlalchemy as sa
from fastapi import Depends, Request

from corral.basics.errors import QuotaError
from corral.registry.quotas import require_room_to_begin
from corral.registry.registry import Registry
from corral.registry.schema import submissions
from corral.spec.submission import Submission
from tasks.runtime.policies import follow_saved

_FRESH_SECONDS = 5


class QuotaCheck:
    """It only refuses. What passes is checked again, in the transaction that adds it."""

    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._fresh_until: dict[str, float] = {}

    def require_room(self, submission: Submission, cluster: str, key: str | None = None) -> None:
        same_key = sa.select(submissions.c.id).filter_by(idempotency_key=key)
        if key and self._registry.database.rows(same_key):
            return
        try:
            self._require_room_by_copy(submission, cluster)
        except QuotaError:
            if time.monotonic() < self._fresh_until.get(cluster, 0):
                raise
            follow_saved(self._registry, [cluster])  # It may have been raised in Prefect's UI.
            self._fresh_until[cluster] = time.monotonic() + _FRESH_SECONDS
            self._require_room_by_copy(submission, cluster)

    def _require_room_by_copy(self, submission: Submission, cluster: str) -> None:
        for each in self._registry.clusters.saved():
            if each.settings.name == cluster:
                quota = each.settings.policy.quota_of(submission.developer_uid)
                with self._registry.database.reading() as connection:
                    require_room_to_begin(connection, submission, cluster, quota)


async def _quota_check(request: Request) -> QuotaCheck:
    check: QuotaCheck = request.app.state.quota_check
    return check


Quotas = Annotated[QuotaCheck, Depends(_quota_check)]
