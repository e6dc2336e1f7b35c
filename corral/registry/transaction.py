"""The writes that a change of status is made of. Only `Lifecycle` makes them."""

import secrets
from typing import Any

import sqlalchemy as sa

from corral.basics.errors import ConflictError
from corral.basics.redaction import redact
from corral.registry.attempt import SettingsSnapshot
from corral.registry.clusters import note_submitted_to, policy_of
from corral.registry.journal import mark_crashed
from corral.registry.quotas import require_room_to_begin
from corral.registry.record import ineligible_reason
from corral.registry.registry import unknown_submission
from corral.registry.routes import RouteChange, release
from corral.registry.schema import (
    attempts,
    id_series,
    judged_replies,
    now,
    stages,
    status_changes,
    submissions,
)
from corral.spec import ids
from corral.spec.plan import AttemptRef
from corral.spec.status import CHANGES, LIVE, Status, StatusChange
from corral.spec.submission import Submission


class Transaction:
    def __init__(self, connection: sa.Connection) -> None:
        self._connection = connection
        self.made: tuple[str, StatusChange] | None = None
        self.rerouted: list[RouteChange] = []

    def read(self, submission_id: str) -> sa.Row[Any]:
        row = self._connection.execute(
            sa.select(submissions, *attempts.c["is_redeploy", "plan"])
            .join(attempts, attempts.c.attempt_id == submissions.c.attempt)
            .where(submissions.c.id == submission_id)
        ).first()
        if row is None:
            raise unknown_submission(self._connection, submission_id)
        return row

    def earlier(self, key: str | None, spec: Submission, cluster: str) -> str | None:
        same_key = submissions.select().where(submissions.c.idempotency_key == key)
        if not (key and (earlier := self._connection.execute(same_key).first())):
            return None
        asked = Submission.read(earlier.spec | {"confined": spec.confined})  # Not the caller's.
        if (asked, earlier.cluster) != (spec, cluster):
            raise ConflictError(
                f"This idempotency key already stands for another request, {earlier.id}.",
                "Use a new key for each new submission.",
            )
        return str(earlier.id)

    def require_room(self, spec: Submission, snapshot: SettingsSnapshot) -> None:
        cluster = snapshot.settings
        quota = cluster.policy.quota_of(spec.developer_uid)
        require_room_to_begin(self._connection, spec, cluster.name, quota)

    def add_submission(
        self,
        spec: Submission,
        snapshot: SettingsSnapshot,
        idempotency_key: str | None = None,
        *,
        by_developer: bool = False,
        is_private: bool = False,
        is_judge: bool = False,
    ) -> str:
        """Add a submission with its first attempt, and return its id."""
        note_submitted_to(self._connection, snapshot, unless_known=is_judge)
        internal = policy_of(self._connection, snapshot.settings.name).internal_developers
        name, attempt_id = self._next_id(spec.model_repo), secrets.token_hex(8)
        self._connection.execute(
            submissions.insert().values(
                id=name,
                created_at=now(),
                spec=spec.model_dump(mode="json"),
                idempotency_key=idempotency_key,
                cluster=snapshot.settings.name,
                status="pending",
                attempt=attempt_id,
                is_internal_developer=spec.developer_uid in internal,
                is_judge=is_judge,
                visibility="private" if is_private else None if by_developer else "public",
            )
        )
        self.add_attempt(
            name, attempt_id, snapshot, is_redeploy=False, is_by_developer=by_developer
        )
        return name

    def add_attempt(
        self, name: str, attempt_id: str, snapshot: SettingsSnapshot, **more: Any
    ) -> None:
        if self._connection.scalar(sa.select(submissions.c.is_judge).filter_by(id=name)):
            snapshot = snapshot.with_one_replica()
        attempt = attempts.insert().values(
            attempt_id=attempt_id, submission_id=name, created_at=now()
        )
        self._connection.execute(attempt.values(settings=snapshot.model_dump(mode="json"), **more))

    def move(self, row: sa.Row[Any], to: Status, actor: str, reason: str, **values: Any) -> None:
        assert to in CHANGES[row.status]
        values |= {"status": to, "cleanup_pending": to not in LIVE}
        self._connection.execute(submissions.update().filter_by(id=row.id).values(values))
        self.append(row.id, to, actor, reason)

    def forget_replies(self, submission_id: str) -> None:
        self._connection.execute(judged_replies.delete().filter_by(submission_id=submission_id))

    def leave_routes(self, submission_id: str, actor: str, reason: str, force: bool) -> None:
        self.rerouted = release(self._connection, submission_id, actor, reason, force=force)

    def cut_off(self, owner: AttemptRef, is_cancelled: bool) -> str | None:
        """The stage in which the attempt's run died. None is to blame for a cancellation."""
        mark_crashed(self._connection, owner)
        query = stages.select().filter_by(attempt=owner.attempt).order_by(stages.c.id.desc())
        last = self._connection.execute(query.limit(1)).first()
        if last is None or last.state != "Crashed":
            return None
        if is_cancelled:
            this = stages.update().filter_by(id=last.id)
            self._connection.execute(this.values(state="Cancelled", message=""))
        return None if is_cancelled else str(last.name)

    def append(self, submission_id: str, status: Status, actor: str, reason: str) -> None:
        change = StatusChange(status=status, actor=actor, at=now(), reason=redact(reason))
        self._connection.execute(status_changes.insert(), dict(change, submission_id=submission_id))
        self._derive_eligibility(self.read(submission_id))
        self.made = submission_id, change

    def _derive_eligibility(self, row: sa.Row[Any]) -> None:
        history = sa.select(status_changes.c.status).where(status_changes.c.submission_id == row.id)
        ever_deployed = "deployed" in self._connection.scalars(history).all()
        policy = policy_of(self._connection, row.cluster).arena
        reason = ineligible_reason(row, policy, ever_deployed=ever_deployed)
        this = submissions.update().filter_by(id=row.id)
        self._connection.execute(this.values(ineligible_reason=reason))

    def _next_id(self, repo: str) -> str:
        name = ids.series(repo)
        version = self._connection.scalar(
            id_series.update()
            .where(id_series.c.name == name)
            .values(last_version=id_series.c.last_version + 1)
            .returning(id_series.c.last_version)
        )
        if version is None:
            self._connection.execute(id_series.insert().values(name=name, last_version=1))
        return ids.submission_id(repo, version or 1)
