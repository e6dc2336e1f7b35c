"""inactive -> pending -> deployed."""

from contextlib import suppress

from prefect.runtime import flow_run

from blocks.saved import refreshed, with_secrets
from corral.basics.errors import CorralError
from corral.registry.attempt import Attempt, SettingsSnapshot
from corral.registry.lifecycle import Lifecycle
from corral.registry.registry import Registry
from corral.spec.plan import Plan
from corral.weights.stored import StoredSet
from flows.pipeline import deploying_flow, run_pipeline
from tasks.runtime.events import lifecycle_of


@deploying_flow(name="redeploy")
def redeploy(submission_id: str, actor: str = "operator") -> str:
    """Serve an inactive model again, from the weights that it kept.

    Args:
        submission_id: An inactive submission.
        actor: Who is asking, for the record.
    """
    lifecycle = lifecycle_of(Registry())
    attempt = lifecycle.registry.attempt_of_run(flow_run.id)  # Set if this run came twice.
    return run_pipeline(Registry(), attempt or begin_redeploy(lifecycle, submission_id, actor))


def begin_redeploy(lifecycle: Lifecycle, submission_id: str, actor: str) -> Attempt:
    earlier = lifecycle.registry.attempt(submission_id)
    snapshot = refreshed(earlier)
    plan, before = earlier.plan, earlier.snapshot
    # Weights stay where they were put, unless only the cluster's present store has them.
    if not (plan and _holds(snapshot, plan) and not _holds(before, plan)):
        snapshot = snapshot.with_store_of(before)
    return lifecycle.redeploy(submission_id, snapshot, actor)


def _holds(snapshot: SettingsSnapshot, plan: Plan) -> bool:
    with suppress(CorralError):
        return bool(StoredSet.of(plan, with_secrets(snapshot)).manifest())
    return False
