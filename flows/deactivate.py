"""deployed -> inactive, then cleanup."""

from prefect import flow

from corral.spec.ids import SubmissionId
from flows import actions
from tasks.runtime.run import open_run


@flow(name="deactivate", flow_run_name="deactivate {submission_id}")
def deactivate(
    submission_id: SubmissionId,
    reason: str = "deactivation requested",
    actor: str = "operator",
    force: bool = False,
) -> None:
    """Stop serving a model and free its GPUs. Its weights stay, so it can be redeployed.

    Args:
        submission_id: A deployed submission.
        reason: Why, for the record.
        actor: Who is asking, for the record.
        force: Even if it is on a route, which then falls back to its previous model.
    """
    with open_run(submission_id) as run:
        if failure := actions.retire(
            run.registry, submission_id, "inactive", actor, reason, queue=False, force=force
        ):
            raise failure.to_error()
