"""Every change of status. Each is one transaction, so of two that race, one wins."""

import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import sqlalchemy as sa

from corral.basics.errors import ConflictError, Failure
from corral.basics.redaction import redact
from corral.registry.attempt import Attempt, SettingsSnapshot
from corral.registry.clusters import note_submitted_to, policy_of
from corral.registry.journal import in_pipeline_order, mark_crashed
from corral.registry.record import ineligible_reason
from corral.registry.registry import Registry, superseded, unknown_submission
from corral.registry.routes import OnRouteChange, RouteChange, release
from corral.registry.schema import attempts, id_series, now, stages, status_changes, submissions
from corral.spec import ids
from corral.spec.plan import Owner
from corral.spec.status import CHANGES, FINAL, LIVE, Retired, Status, StatusChange
from corral.spec.submission import Submission

SYSTEM = "corral"
"""The actor of changes that nobody asked for."""


class Lifecycle:
    def __init__(
        self,
        registry: Registry,
        on_change: Callable[[str, StatusChange], None] | None = None,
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
    ) -> Attempt:
        """Add a pending submission, or find the one that `idempotency_key` has already added."""
        with self._transaction() as change:
            submission_id = change.submit(submission, snapshot, actor, reason, idempotency_key)
        return self.registry.attempt(submission_id)

    def redeploy(self, submission_id: str, snapshot: SettingsSnapshot, actor: str) -> Attempt:
        with self._transaction() as change:
            row = change.read(submission_id)
            if row.status != "inactive":
                raise ConflictError(
                    f"{row.id} is {row.status}, and only an inactive model can be redeployed.",
                    f"`corral resubmit {row.id}` submits it anew.",
                )
            if row.cleanup_pending:
                raise ConflictError(
                    f"The last service of {row.id} is not yet confirmed gone.",
                    f"Wait a moment, or finish its cleanup with `corral deactivate {row.id}`.",
                )
            token = secrets.token_hex(8)
            change.add_attempt(row.id, token, snapshot, is_redeploy=True, plan=row.plan)
            afresh = {"attempt": token, "error": None, "family_friendly": None}
            change.move(row, "pending", actor, "redeploy requested", **afresh)
        return self.registry.attempt(submission_id, token)

    def mark_deployed(self, owner: Owner) -> None:
        with self._transaction() as change:
            row = change.read(owner.submission_id)
            if (row.attempt, row.status) != (owner.attempt, "pending"):
                raise superseded(owner, row.status)
            change.move(row, "deployed", SYSTEM, "passed the stress check", last_used_at=now())

    def fail(self, owner: Owner, failure: Failure) -> bool:
        """End this attempt if it is still pending. So the first cause stays, as does a success."""
        with self._transaction() as change:
            row = change.read(owner.submission_id)
            if (row.attempt, row.status) != (owner.attempt, "pending"):
                return False
            failure = failure.model_copy(update={"stage": failure.stage or change.cut_off(owner)})
            # A redeploy's weights may be the last copy, so they are kept.
            status: Status = "inactive" if row.is_redeploy else "failed"
            change.move(row, status, SYSTEM, failure.message, error=failure.model_dump(mode="json"))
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
        with self._transaction() as change:
            row = change.read(submission_id)
            if only_attempt not in (None, row.attempt):
                raise ConflictError(f"{row.id} has been redeployed meanwhile.")
            if to == "inactive" and row.status not in ("deployed", "inactive"):
                raise ConflictError(
                    f"{row.id} is {row.status}, and only a deployed model can be deactivated.",
                    f"`corral teardown {row.id}` removes it, whatever its status.",
                )
            if row.status != to:
                change.leave_routes(row.id, actor, reason, force)
                error = failure.model_dump(mode="json") if failure else row.error
                change.move(row, to, actor, reason, error=error)
        return self.registry.attempt(submission_id, row.attempt)

    def confirm_cleanup(self, attempt: Attempt) -> None:
        """Note that all which `attempt.status` gave up is gone. A teardown since asks for more."""
        owner = attempt.owner
        with self.registry.database.writing() as connection:
            mark_crashed(connection, owner)
            unreleased = attempts.update().filter_by(token=owner.attempt, released_at=None)
            connection.execute(unreleased.values(released_at=now()))
            same = {"id": owner.submission_id, "attempt": owner.attempt, "status": attempt.status}
            freed = {"weights_uri": None} if attempt.status in FINAL else {}
            confirmed = submissions.update().values(cleanup_pending=False, **freed)
            connection.execute(confirmed.filter_by(**same))

    @contextmanager
    def _transaction(self) -> Iterator["_Transaction"]:
        with self.registry.database.writing() as connection:
            transaction = _Transaction(connection)
            yield transaction
        for rerouted in transaction.rerouted:
            self._on_route_change(rerouted)
        if self._on_change and transaction.made:
            self._on_change(*transaction.made)


class _Transaction:
    def __init__(self, connection: sa.Connection) -> None:
        self._connection = connection
        self.made: tuple[str, StatusChange] | None = None
        self.rerouted: list[RouteChange] = []

    def read(self, submission_id: str) -> sa.Row[Any]:
        row = self._connection.execute(
            sa.select(submissions, *attempts.c["is_redeploy", "plan"])
            .join(attempts, attempts.c.token == submissions.c.attempt)
            .where(submissions.c.id == submission_id)
        ).first()
        if row is None:
            raise unknown_submission(self._connection, submission_id)
        return row

    def submit(
        self, spec: Submission, snapshot: SettingsSnapshot, actor: str, reason: str, key: str | None
    ) -> str:
        cluster = snapshot.settings.name
        same_key = submissions.select().where(submissions.c.idempotency_key == key)
        if key and (earlier := self._connection.execute(same_key).first()):
            asked = Submission.read(earlier.spec | {"confined": spec.confined})  # Not the caller's.
            if (asked, earlier.cluster) != (spec, cluster):
                raise ConflictError(
                    f"This idempotency key already stands for another request, {earlier.id}.",
                    "Use a new key for each new submission.",
                )
            return str(earlier.id)
        note_submitted_to(self._connection, snapshot)
        internal = policy_of(self._connection, cluster).internal_developers
        submission_id, token = self._next_id(spec.model_repo), secrets.token_hex(8)
        self._connection.execute(
            submissions.insert().values(
                id=submission_id,
                created_at=now(),
                spec=spec.model_dump(mode="json"),
                idempotency_key=key,
                cluster=cluster,
                status="pending",
                attempt=token,
                is_internal_developer=spec.developer_uid in internal,
            )
        )
        self.add_attempt(submission_id, token, snapshot, is_redeploy=False)
        self._append(submission_id, "pending", actor, reason)
        return submission_id

    def add_attempt(self, name: str, token: str, snapshot: SettingsSnapshot, **more: Any) -> None:
        attempt = attempts.insert().values(token=token, submission_id=name, created_at=now())
        self._connection.execute(attempt.values(settings=snapshot.model_dump(mode="json"), **more))

    def move(self, row: sa.Row[Any], to: Status, actor: str, reason: str, **values: Any) -> None:
        assert to in CHANGES[row.status]
        values |= {"status": to, "cleanup_pending": to not in LIVE}
        self._connection.execute(submissions.update().filter_by(id=row.id).values(values))
        self._append(row.id, to, actor, reason)

    def leave_routes(self, submission_id: str, actor: str, reason: str, force: bool) -> None:
        self.rerouted = release(self._connection, submission_id, actor, reason, force=force)

    def cut_off(self, owner: Owner) -> str | None:
        """The stage in which the attempt's run died, if it died in one."""
        mark_crashed(self._connection, owner)
        query = stages.select().filter_by(attempt=owner.attempt).order_by(stages.c.id)
        crashed = None
        for stage in in_pipeline_order(self._connection.execute(query).all()):
            if stage.name == "Preflight":  # The run was taken up again.
                crashed = None
            if stage.state == "Crashed":
                crashed = crashed or stage.name
        return crashed

    def _append(self, submission_id: str, status: Status, actor: str, reason: str) -> None:
        change = StatusChange(status=status, actor=actor, at=now(), reason=redact(reason))
        self._connection.execute(status_changes.insert(), dict(change, submission_id=submission_id))
        self._derive_eligibility(self.read(submission_id))
        self.made = submission_id, change

    def _derive_eligibility(self, row: sa.Row[Any]) -> None:
        history = sa.select(status_changes.c.status).where(status_changes.c.submission_id == row.id)
        reason = ineligible_reason(
            policy_of(self._connection, row.cluster).arena,
            status=row.status,
            ever_deployed="deployed" in self._connection.scalars(history).all(),
            max_output_tokens=row.spec["generation_params"]["max_output_tokens"],
            num_battles=row.num_battles,
        )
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
