"""Every change of status. Each is one transaction, so of two that race, one wins."""

import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from corral.basics.errors import ConflictError, Failure
from corral.basics.remedies import Command, Remedy
from corral.registry.attempt import Attempt, SettingsSnapshot
from corral.registry.journal import mark_crashed
from corral.registry.registry import Registry, superseded
from corral.registry.routes import OnRouteChange
from corral.registry.schema import now, submissions
from corral.registry.servers import release_share
from corral.registry.transaction import Transaction
from corral.spec.plan import AttemptRef
from corral.spec.status import FINAL, Retired, Status, StatusChange
from corral.spec.submission import Submission

SYSTEM = "corral"
"""The actor of changes that nobody asked for."""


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
    ) -> Attempt:
        """Add a pending submission, or find the one that `idempotency_key` has already added."""
        with self._transaction() as transaction:
            cluster = snapshot.settings.name
            if not (submission_id := transaction.earlier(idempotency_key, submission, cluster)):
                if by_developer:
                    transaction.require_room(submission, snapshot)
                submission_id = transaction.add_submission(
                    submission,
                    snapshot,
                    idempotency_key,
                    by_developer=by_developer,
                    is_private=is_private,
                )
                transaction.append(submission_id, "pending", actor, reason)
        return self.registry.attempt(submission_id)

    def submit_judge(self, submission: Submission, snapshot: SettingsSnapshot) -> Attempt:
        with self._transaction() as transaction:
            name = transaction.add_submission(submission, snapshot, is_judge=True)
            transaction.append(name, "pending", SYSTEM, "needed as a judge")
        return self.registry.attempt(name)

    def redeploy(
        self,
        submission_id: str,
        snapshot: SettingsSnapshot,
        actor: str,
        *,
        by_developer: bool = False,
    ) -> Attempt:
        with self._transaction() as transaction:
            row = transaction.read(submission_id)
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
                transaction.require_room(Submission.read(row.spec), snapshot)
            attempt_id = secrets.token_hex(8)
            transaction.add_attempt(
                row.id,
                attempt_id,
                snapshot,
                is_redeploy=True,
                is_by_developer=by_developer,
                plan=row.plan,
            )
            transaction.forget_replies(row.id)
            afresh = {"attempt": attempt_id, "error": None, "family_friendly": None}
            transaction.move(row, "pending", actor, "redeploy requested", **afresh)
        return self.registry.attempt(submission_id, attempt_id)

    def mark_deployed(self, owner: AttemptRef, reason: str = "passed the stress check") -> None:
        with self._transaction() as transaction:
            row = transaction.read(owner.submission_id)
            if (row.attempt, row.status) != (owner.attempt, "pending"):
                raise superseded(owner, row.status)
            transaction.move(row, "deployed", SYSTEM, reason, last_used_at=now())

    def fail(self, owner: AttemptRef, failure: Failure, *, is_cancelled: bool = False) -> bool:
        """End this attempt if it is still pending. So the first cause stays, as does a success."""
        with self._transaction() as transaction:
            row = transaction.read(owner.submission_id)
            if (row.attempt, row.status) != (owner.attempt, "pending"):
                return False
            stage = failure.stage or transaction.cut_off(owner, is_cancelled)
            failure = failure.model_copy(update={"stage": stage})
            # A redeploy's weights may be the last copy, so they are kept.
            status: Status = "inactive" if row.is_redeploy else "failed"
            transaction.move(
                row, status, SYSTEM, failure.message, error=failure.model_dump(mode="json")
            )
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
        with self._transaction() as transaction:
            row = transaction.read(submission_id)
            if only_attempt not in (None, row.attempt):
                raise ConflictError(f"{row.id} has been redeployed meanwhile.")
            if to == "inactive" and row.status not in ("deployed", "inactive"):
                raise ConflictError(
                    f"{row.id} is {row.status}, and only a deployed model can be deactivated.",
                    Remedy(Command("teardown", row.id), " removes it, whatever its status."),
                )
            if row.status != to:
                transaction.leave_routes(row.id, actor, reason, force)
                error = failure.model_dump(mode="json") if failure else row.error
                transaction.move(row, to, actor, reason, error=error)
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

    @contextmanager
    def _transaction(self) -> Iterator[Transaction]:
        with self.registry.database.writing() as connection:
            transaction = Transaction(connection)
            yield transaction
        for rerouted in transaction.rerouted:
            self._on_route_change(rerouted)
        if transaction.made:
            self._on_change(*transaction.made)
