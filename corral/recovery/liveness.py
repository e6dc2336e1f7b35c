"""Which flow runs still have a process. Prefect cannot tell once their worker is dead."""

from contextlib import AbstractContextManager
from typing import NamedTuple

import sqlalchemy as sa

from corral.basics.clock import Deadline
from corral.registry.journal import mark_crashed
from corral.registry.leases import Holder
from corral.registry.registry import Registry
from corral.registry.schema import attempts, leases
from corral.spec.plan import AttemptRef


class RunLease(NamedTuple):
    run_id: str
    submission_id: str
    holder: Holder


def holding_run_lease(
    registry: Registry, run_id: str, submission_id: str = ""
) -> AbstractContextManager[Deadline]:
    """A second delivery of the same run waits here for the first."""
    name = f"run {run_id} {submission_id}"
    return registry.leases.hold(name, Deadline(), "an earlier delivery of this run")


def run_leases(registry: Registry) -> list[RunLease]:
    query = sa.select(leases.c.name).where(leases.c.name.startswith("run "))
    return [
        RunLease(run_id, submission_id, registry.leases.holder(name))
        for name in registry.database.scalars(query)
        for _, run_id, submission_id in [name.split(" ")]
    ]


def is_under_way(registry: Registry, submission_id: str) -> bool:
    """Whether a run works on it, or is about to."""
    record = registry.record(submission_id)
    has_failed_to_start = bool(record.stages) and record.stages[-1].state == "Failed"
    awaits_score = (
        record.status == "deployed"
        and not record.is_judge
        and not (record.evaluation_has_ended or has_failed_to_start)
    )
    is_due = record.status == "pending" or record.cleanup_pending or awaits_score
    holders = (each.holder for each in run_leases(registry) if each.submission_id == submission_id)
    return is_due or "alive" in holders


def hand_over(registry: Registry, owner: AttemptRef, run_id: str) -> None:
    """Give a dead run's attempt to another run, and close the stages that it left running."""
    this = attempts.update().filter_by(attempt_id=owner.attempt)
    with registry.database.writing() as connection:
        connection.execute(this.values(run_id=run_id))
        mark_crashed(connection, owner)


def forget(registry: Registry, gone: RunLease) -> None:
    """Drop a dead run's lease, and close the stages that it left running."""
    name = f"run {gone.run_id} {gone.submission_id}"
    worked_on = {each.submission_id for each in run_leases(registry) if each.holder == "alive"}
    is_idle = gone.submission_id and gone.submission_id not in worked_on
    owner = registry.attempt(gone.submission_id).owner if is_idle else None
    with registry.database.writing() as connection:
        connection.execute(leases.delete().where(leases.c.name == name))
        if owner:
            mark_crashed(connection, owner)
