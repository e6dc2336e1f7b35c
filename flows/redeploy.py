"""inactive -> pending -> deployed."""

from prefect.runtime import flow_run

from blocks.saved import refreshed
from corral.submissions.attempt import Attempt
from corral.submissions.lifecycle import Lifecycle
from flows.pipeline import deploying_flow, run_pipeline
from tasks.events import open_lifecycle


@deploying_flow(name="redeploy")
def redeploy(submission_id: str, actor: str = "operator") -> str:
    """Serve an inactive model again, from the weights that it kept.

    Args:
        submission_id: An inactive submission.
        actor: Who is asking, for the record.
    """
    lifecycle = open_lifecycle()
    attempt = lifecycle.registry.attempt_of_run(flow_run.id)  # Set if this run came twice.
    return run_pipeline(attempt or begin_redeploy(lifecycle, submission_id, actor))


def begin_redeploy(lifecycle: Lifecycle, submission_id: str, actor: str) -> Attempt:
    earlier = lifecycle.registry.attempt(submission_id).snapshot
    return lifecycle.redeploy(submission_id, refreshed(earlier).with_store_of(earlier), actor)
