"""The registry: the one record of what was submitted and what it holds now."""

import difflib
from contextlib import AbstractContextManager, suppress
from functools import lru_cache
from typing import Any

import sqlalchemy as sa

from corral.basics.clock import Deadline
from corral.basics.errors import ConflictError, NotFoundError, SupersededError, TransientError
from corral.basics.remedies import Command, Remedy
from corral.checks.reports import StressReport
from corral.registry.attempt import Attempt, SettingsSnapshot
from corral.registry.clusters import Clusters
from corral.registry.database import Database, database_url
from corral.registry.evidence import Evidence
from corral.registry.gateways import Gateways
from corral.registry.journal import Journal
from corral.registry.leases import Holder, Leases
from corral.registry.record import Record, read_records
from corral.registry.references import References
from corral.registry.replicas import Replicas
from corral.registry.schema import attempts, clusters, installation, now, servers, submissions
from corral.registry.servers import Servers
from corral.registry.tokens import Tokens
from corral.registry.visibility import Visibility
from corral.spec.plan import AttemptRef, Capabilities, Plan
from corral.spec.status import LIVE, Status

_ATTEMPTS = (
    sa.select(
        *(column for column in attempts.c if column.name != "settings"),
        attempts.c.settings.label("initial_settings"),
        clusters.c.settings.label("current_settings"),
        submissions.c.spec.label("submission"),
        *submissions.c["status", "is_judge"],
        (submissions.c.attempt == attempts.c.attempt_id).label("is_current"),
        servers.c.specification,
        servers.c.address.label("endpoint"),
        sa.select(installation.c.id).scalar_subquery().label("installation"),
    )
    .join_from(attempts, submissions)
    .join(clusters, clusters.c.name == submissions.c.cluster)
    .outerjoin(servers, servers.c.id == attempts.c.server_id)
)


class Registry:
    """Reads submissions and notes what a run learns. Statuses change only through Lifecycle."""

    def __init__(self, url: str | None = None) -> None:
        self.database = Database(url or database_url())
        self.clusters = Clusters(self.database)
        self.evidence = Evidence(self.database)
        self.gateways = Gateways(self.database)
        self.journal = Journal(self.database)
        self.leases = Leases(self.database)
        self.references = References(self.database, self.leases)
        self.replicas = Replicas(self.database)
        self.servers = Servers(self.database, self.leases)
        self.tokens = Tokens(self.database)

    @property
    def installation(self) -> str:
        """Read each time, since a restore changes it under running processes."""
        with self.database.reading() as connection:
            return str(connection.execute(sa.select(installation.c.id)).scalar_one())

    def record(self, submission_id: str) -> Record:
        with self.database.reading() as connection:
            for record in read_records(connection, submissions.c.id == submission_id):
                return record
            raise unknown_submission(connection, submission_id)

    def records(self, *statuses: Status) -> list[Record]:
        """Those with any of `statuses`, or all."""
        where = [submissions.c.status.in_(statuses)] if statuses else []
        with self.database.reading() as connection:
            return read_records(connection, *where)

    def attempt(self, submission_id: str, attempt_id: str | None = None) -> Attempt:
        """The attempt with this id, or else the submission's current one."""
        which = attempts.c.attempt_id == (attempt_id or submissions.c.attempt)
        for attempt in self.attempts(submissions.c.id == submission_id, which):
            return attempt
        with self.database.reading() as connection:
            raise unknown_submission(connection, submission_id)

    def attempt_of_run(self, run_id: str) -> Attempt | None:
        return next(iter(self.attempts(attempts.c.run_id == run_id)), None)

    def current_attempts(self, *where: sa.ColumnElement[bool]) -> list[Attempt]:
        return self.attempts(attempts.c.attempt_id == submissions.c.attempt, *where)

    def attempts(self, *where: sa.ColumnElement[bool]) -> list[Attempt]:
        return [_attempt(row._asdict()) for row in self.database.rows(_ATTEMPTS.where(*where))]

    def claim(self, owner: AttemptRef, run_id: str) -> None:
        """Give the attempt to one run. Only that run's end can fail it."""
        mine = attempts.c.attempt_id == owner.attempt
        with self.database.writing() as connection:
            claimed_by = connection.scalar(sa.select(attempts.c.run_id).where(mine))
            if claimed_by not in (None, run_id):
                raise ConflictError(
                    f"Run {claimed_by} is already deploying {owner.submission_id}.",
                    Remedy("Follow it with ", Command("logs", owner.submission_id), "."),
                )
            connection.execute(attempts.update().where(mine).values(run_id=run_id))

    def working_on(self, owner: AttemptRef, deadline: Deadline) -> AbstractContextManager[Deadline]:
        """Be the only one who deploys or cleans up this attempt, with a heartbeat meanwhile."""
        return self.leases.hold(
            f"attempt {owner.attempt}",
            deadline,
            f"another run to let go of {owner.submission_id}",
            on_renewal=lambda: self._note_on_attempt(owner, heartbeat_at=now()),
        )

    def worker(self, owner: AttemptRef) -> Holder:
        return self.leases.holder(f"attempt {owner.attempt}")

    def require_live(self, owner: AttemptRef) -> None:
        query = sa.select(submissions.c.status, submissions.c.attempt)
        [row] = self.database.rows(query.where(submissions.c.id == owner.submission_id))
        if row.attempt != owner.attempt or row.status not in LIVE:
            raise superseded(owner, row.status)

    def save_settings(self, owner: AttemptRef, snapshot: SettingsSnapshot) -> None:
        self._note_on_attempt(owner, settings=snapshot.model_dump(mode="json"))

    def save_plan(self, plan: Plan, weights_uri: str) -> None:
        self._note_on_attempt(plan.owner, plan=plan.model_dump(mode="json"))
        self._note(
            plan.owner,
            model_revision=plan.weights.commit,
            model_architecture=plan.checkpoint.architecture,
            model_num_parameters=plan.checkpoint.num_parameters,
            weights_uri=weights_uri,
        )

    def save_stress(self, owner: AttemptRef, report: StressReport) -> None:
        self._note(owner, stress=report.model_dump(mode="json"))

    def save_capabilities(self, owner: AttemptRef, capabilities: Capabilities) -> None:
        self._note_on_attempt(owner, capabilities=capabilities.model_dump(mode="json"))

    def note_hub_token(self, owner: AttemptRef, *, is_kept: bool) -> None:
        self._note_on_attempt(owner, has_hub_token=is_kept)

    def pin(self, submission_id: str, actor: str, *, is_pinned: bool) -> Record:
        attempt = self.attempt(submission_id)
        cluster = attempt.current_settings.settings
        if not is_pinned and submission_id in cluster.policy.arena.retirement.pinned:
            raise ConflictError(
                f"The policy of {cluster.name} pins {submission_id}.",
                "Take it out of policy.arena.retirement.pinned.",
            )
        this = submissions.update().filter_by(id=submission_id)
        self.database.write(this.values(is_pinned=is_pinned))
        self.journal.write(submission_id, "INFO", f"{actor} {'' if is_pinned else 'un'}pinned it.")
        return self.record(submission_id)

    def settle_visibility(self, submission_id: str, visibility: Visibility) -> None:
        """Unless somebody has chosen it."""
        unsettled = submissions.update().filter_by(id=submission_id, visibility=None)
        self.database.write(unsettled.values(visibility=visibility))

    def set_visibility(self, submission_id: str, visibility: Visibility, actor: str) -> Record:
        self.attempt(submission_id)  # Refuses an unknown id.
        this = submissions.update().filter_by(id=submission_id)
        self.database.write(this.values(visibility=visibility))
        self.journal.write(submission_id, "INFO", f"{actor} made it {visibility}.")
        return self.record(submission_id)

    def mark_used(self, owner: AttemptRef) -> None:
        with suppress(TransientError):  # A full disk must not cost a reply that is already made.
            self._note(owner, last_used_at=now())

    def _note(self, owner: AttemptRef, **values: object) -> None:
        if_current = submissions.update().filter_by(id=owner.submission_id, attempt=owner.attempt)
        self.database.write(if_current.values(values))

    def _note_on_attempt(self, owner: AttemptRef, **values: object) -> None:
        self.database.write(attempts.update().filter_by(attempt_id=owner.attempt).values(values))


def _attempt(row: dict[str, Any]) -> Attempt:
    attempt = Attempt.read(row | {"owner": row | {"attempt": row["attempt_id"]}})
    if attempt.endpoint and attempt.plan and attempt.plan.weights.live:
        return attempt.replace(endpoint=attempt.endpoint.replace(adapter=attempt.plan.adapter))
    return attempt


_opened = lru_cache(maxsize=1)(Registry)


def open_registry() -> Registry:
    """The process's one registry. Only a command's or a flow's start calls this, and passes it."""
    return _opened(database_url())


def unknown_submission(connection: sa.Connection, submission_id: str) -> NotFoundError:
    newest = sa.select(submissions.c.id).order_by(submissions.c.created_at.desc()).limit(1000)
    close = difflib.get_close_matches(submission_id[:100], connection.scalars(newest).all(), n=1)
    return NotFoundError(
        f"There is no submission {submission_id[:100]}.",
        f"Did you mean {close[0]}?" if close else Remedy(Command("list"), " shows them all."),
    )


def superseded(owner: AttemptRef, status: Status) -> SupersededError:
    return SupersededError(
        f"This attempt to deploy {owner.submission_id} has been ended; it is now {status}.",
        Remedy(Command("show", owner.submission_id), " says who ended it, and why."),
    )
