"""A new submission from an old one."""

from prefect.runtime import flow_run

from blocks.saved import snapshot_of
from corral.spec.changes import Change, nested
from corral.spec.ids import SubmissionId
from flows import actions
from flows.hooks import deploying_flow
from flows.pipeline import run_pipeline
from tasks.runtime.run import open_flow


@deploying_flow(name="resubmit", flow_run_name="resubmit {submission_id}")
def resubmit(
    submission_id: SubmissionId,
    changes: list[Change] = [],  # noqa: B006  (The form needs a list; it is never changed.)
    cluster: str = "",
    actor: str = "operator",
    keep_commit: bool = False,
) -> str:
    """Submit a model again under a new id. Weights that the store has are not fetched again.

    Args:
        submission_id: The submission to copy. It stays as it is.
        changes: The settings that should differ.
        cluster: Another cluster's name. Empty means the same cluster.
        actor: Who is asking, for the record.
        keep_commit: Serve the original's commit, even if its branch has moved since.
    """
    with open_flow() as registry:
        saved, key = snapshot_of(cluster) if cluster else None, f"run {flow_run.id}"
        owner = actions.resubmit(
            registry, submission_id, nested(changes), saved, actor, key, keep_commit=keep_commit
        )
    return run_pipeline(owner.submission_id, owner.attempt)
