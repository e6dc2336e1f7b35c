"""any status -> torndown, then cleanup."""

from prefect import flow

from corral.spec.ids import SubmissionId
from flows import actions
from tasks.runtime.run import open_run


@flow(name="teardown", flow_run_name="teardown {submission_id}")
def teardown(
    submission_id: SubmissionId,
    reason: str = "teardown requested",
    actor: str = "operator",
    force: bool = False,
) -> None:
    """Remove a model for good: its service, and its weights unless another submission uses them.

    Args:
        submission_id: A submission of any status. A deploy in progress is stopped.
        reason: Why, for the record.
        actor: Who is asking, for the record.
        force: Even if it is on a route, which then falls back to its previous model.
    """
    with open_run(submission_id) as run:
        if failure := actions.retire(
            run.registry, submission_id, "torndown", actor, reason, queue=False, force=force
        ):
            raise failure.to_error()
