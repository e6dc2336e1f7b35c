"""Every change of status. Each is one transaction, so of two that race, one wins."""

import secrets
from collections.abc import Callable
from typing import Any

import sqlalchemy as sa

from corral.basics.errors import ConflictError, Failure
from corral.basics.redaction import redact
from corral.basics.remedies import Command, Remedy
from corral.registry.attempt import Attempt, SettingsSnapshot
from corral.registry.clusters import note_submitted_to, policy_of
from corral.registry.journal import cut_off, mark_crashed
from corral.registry.quotas import require_room_to_begin
from corral.registry.record import ineligible_reason
from corral.registry.registry import Registry, superseded, unknown_submission
from corral.registry.routes import OnRouteChange, release
from corral.registry.schema import (
    attempts,
    id_series,
    judged_replies,
    kept_answers,
    now,
    status_changes,
    submissions,
)
from corral.registry.servers import release_share
from corral.spec import ids
from corral.spec.plan import AttemptRef
from corral.spec.status import CHANGES, FINAL, LIVE, Retired, Status, StatusChange
from corral.spec.submission import Submission

SYSTEM = "corral"
"""The actor of changes that nobody asked for."""
_WITH_ATTEMPT = sa.select(submissions, *attempts.c["is_redeploy", "plan"]).join(
    attempts, attempts.c.attempt_id == submissions.c.attempt
)


class Lifecycle:
    def __init__(
        self,
        registry: Registry,
        on_change: Callable[[str, StatusChange], None] = lambda name, change: None,
        on_route_change: OnRouteChange = lambda change: None,
    ) -> None:
        self.registry = registry
        self._on_change = on_change
        self._on_route_change = on_route_change

    def submit(
        self,
        submission: Submission,
        snapshot: SettingsSnapshot,
        actor: str,
        reason: str = "submitted",
        idempotency_key: str | None = None,
        *,
        by_developer: bool = False,
        is_private: bool = False,
        is_judge: bool = False,
    ) -> Attempt:
        """Add a pending submission, or find the one that `idempotency_key` has already added."""
        cluster, change = snapshot.settings.name, None
        with self.registry.database.writing() as connection:
            if not (name := _earlier(connection, idempotency_key, submission, cluster)):
                if by_developer:
                    _require_room(connection, submission, snapshot)
                note_submitted_to(connection, snapshot, unless_known=is_judge)
                name, attempt_id = _next_id(connection, submission.model_repo), secrets.token_hex(8)
                internal = policy_of(connection, cluster).internal_developers
                adding = submissions.insert().values(
                    id=name,
                    created_at=now(),
                    spec=submission.model_dump(mode="json"),
                    idempotency_key=idempotency_key,
                    cluster=cluster,
                    status="pending",
                    attempt=attempt_id,
                    is_internal_developer=submission.developer_uid in internal,
                    is_judge=is_judge,
                    visibility="private" if is_private else None if by_developer else "public",
                )
                connection.execute(adding)
                _add_attempt(connection, name, attempt_id, snapshot, is_by_developer=by_developer)
                change = _append(connection, name, "pending", actor, reason)
        if change:
            self._on_change(name, change)
        return self.registry.attempt(name)

    def redeploy(
        self,
        submission_id: str,
        snapshot: SettingsSnapshot,
        actor: str,
        *,
        by_developer: bool = False,
    ) -> Attempt:
        with self.registry.database.writing() as connection:
            row = _read(connection, submission_id)
            if row.status != "inactive":
                raise ConflictError(
                    f"{row.id} is {row.status}, and only an inactive model can be redeployed.",
                    Remedy(Command("resubmit", row.id), " submits it anew."),
                )
            if row.cleanup_pending:
                message = f"The last service of {row.id} is not yet confirmed gone."
                remedy = Remedy(
                    "Wait a moment, or finish its cleanup with ", Command("deactivate", row.id), "."
                )
                raise ConflictError(message, remedy)
            if by_developer:
                _require_room(connection, Submission.read(row.spec), snapshot)
            attempt_id = secrets.token_hex(8)
            fields = {"is_redeploy": True, "is_by_developer": by_developer, "plan": row.plan}
            _add_attempt(connection, row.id, attempt_id, snapshot, **fields)
            connection.execute(judged_replies.delete().filter_by(submission_id=row.id))
            afresh = {"attempt": attempt_id, "error": None, "family_friendly": None}
            change = _move(connection, row, "pending", actor, "redeploy requested", **afresh)
        self._on_change(row.id, change)
        return self.registry.attempt(submission_id, attempt_id)

    def mark_deployed(self, owner: AttemptRef, reason: str = "passed the stress check") -> None:
        with self.registry.database.writing() as connection:
            row = _read(connection, owner.submission_id)
            if (row.attempt, row.status) != (owner.attempt, "pending"):
                raise superseded(owner, row.status)
            change = _move(connection, row, "deployed", SYSTEM, reason, last_used_at=now())
        self._on_change(row.id, change)

    def fail(self, owner: AttemptRef, failure: Failure, *, is_cancelled: bool = False) -> bool:
        """End this attempt if it is still pending. So the first cause stays, as does a success."""
        with self.registry.database.writing() as connection:
            row = _read(connection, owner.submission_id)
            if (row.attempt, row.status) != (owner.attempt, "pending"):
                return False
            stage = failure.stage or cut_off(connection, owner, is_cancelled=is_cancelled)
            error = failure.replace(stage=stage).model_dump(mode="json")
            # A redeploy's weights may be the last copy, so they are kept.
            status: Status = "inactive" if row.is_redeploy else "failed"
            change = _move(connection, row, status, SYSTEM, failure.message, error=error)
        self._on_change(row.id, change)
        return True

    def retire(
        self,
        submission_id: str,
        to: Retired,
        actor: str,
        reason: str,
        only_attempt: str | None = None,
        failure: Failure | None = None,
        *,
        force: bool = False,
    ) -> Attempt:
        """Only `torndown` gives up the weights too. Whoever judged one attempt names it.

        A model that is on a route needs `force`, which takes it off.
        """
        self.registry.database.make_room(for_freeing=True)
        rerouted, change = [], None
        with self.registry.database.writing() as connection:
            row = _read(connection, submission_id)
            if only_attempt not in (None, row.attempt):
                raise ConflictError(f"{row.id} has been redeployed meanwhile.")
            if to == "inactive" and row.status not in ("deployed", "inactive"):
                raise ConflictError(
                    f"{row.id} is {row.status}, and only a deployed model can be deactivated.",
                    Remedy(Command("teardown", row.id), " removes it, whatever its status."),
                )
            if row.status != to:
                rerouted = release(connection, row.id, actor, reason, force=force)
                error = failure.model_dump(mode="json") if failure else row.error
                change = _move(connection, row, to, actor, reason, error=error)
        for each in rerouted:
            self._on_route_change(each)
        if change:
            self._on_change(row.id, change)
        return self.registry.attempt(submission_id, row.attempt)

    def confirm_cleanup(self, attempt: Attempt) -> None:
        """Note that all which `attempt.status` gave up is gone. A teardown since asks for more."""
        owner = attempt.owner
        with self.registry.database.writing() as connection:
            mark_crashed(connection, owner)
            release_share(connection, attempt)
            same = {"id": owner.submission_id, "attempt": owner.attempt, "status": attempt.status}
            freed = {"weights_uri": None} if attempt.status in FINAL else {}
            confirmed = submissions.update().values(cleanup_pending=False, **freed)
            connection.execute(confirmed.filter_by(**same))


def _read(connection: sa.Connection, submission_id: str) -> sa.Row[Any]:
    row = connection.execute(_WITH_ATTEMPT.where(submissions.c.id == submission_id)).first()
    if row is None:
        raise unknown_submission(connection, submission_id)
    return row


def _earlier(connection: sa.Connection, key: str | None, spec: Submission, cluster: str) -> str:
    """The id of the submission that the key has added, if any."""
    same_key = submissions.select().filter_by(idempotency_key=key)
    if not (key and (earlier := connection.execute(same_key).first())):
        return ""
    asked = Submission.read(earlier.spec | {"confined": spec.confined})  # Not the caller's.
    if (asked, earlier.cluster) != (spec, cluster):
        raise ConflictError(
            f"This idempotency key already stands for another request, {earlier.id}.",
            "Use a new key for each new submission.",
        )
    return str(earlier.id)


def _require_room(connection: sa.Connection, spec: Submission, snapshot: SettingsSnapshot) -> None:
    quota = snapshot.settings.policy.quota_of(spec.developer_uid)
    require_room_to_begin(connection, spec, snapshot.settings.name, quota)


def _next_id(connection: sa.Connection, repo: str) -> str:
    name = ids.series(repo)
    taking = id_series.delete().filter_by(name=name).returning(id_series.c.last_version)
    version = 1 + (connection.scalar(taking) or 0)
    connection.execute(id_series.insert().values(name=name, last_version=version))
    return ids.submission_id(repo, version)


def _add_attempt(
    connection: sa.Connection, name: str, attempt_id: str, snapshot: SettingsSnapshot, **more: Any
) -> None:
    if connection.scalar(sa.select(submissions.c.is_judge).filter_by(id=name)):
        snapshot = snapshot.with_one_replica()
    row = {"attempt_id": attempt_id, "submission_id": name, "is_redeploy": False, **more}
    adding = attempts.insert().values(created_at=now(), settings=snapshot.model_dump(mode="json"))
    connection.execute(adding, row)


def _move(
    connection: sa.Connection, row: sa.Row[Any], to: Status, actor: str, reason: str, **values: Any
) -> StatusChange:
    assert to in CHANGES[row.status]
    values |= {"status": to, "cleanup_pending": to not in LIVE}
    connection.execute(submissions.update().filter_by(id=row.id).values(values))
    if to in FINAL:
        connection.execute(kept_answers.delete().filter_by(submission_id=row.id))
    return _append(connection, row.id, to, actor, reason)


def _append(
    connection: sa.Connection, name: str, status: Status, actor: str, reason: str
) -> StatusChange:
    """Add to the submission's history, on which its eligibility for a rank depends."""
    change = StatusChange(status=status, actor=actor, at=now(), reason=redact(reason))
    connection.execute(status_changes.insert(), dict(change, submission_id=name))
    row, history = _read(connection, name), sa.select(status_changes.c.status)
    ever_deployed = "deployed" in connection.scalars(history.filter_by(submission_id=name)).all()
    policy = policy_of(connection, row.cluster).arena
    why = ineligible_reason(row, policy, ever_deployed=ever_deployed)
    connection.execute(submissions.update().filter_by(id=name).values(ineligible_reason=why))
    return change
