"""Replacing the replicas of a deployed model's server."""

from prefect import flow

from blocks.saved import with_secrets
from corral.controller import scaling
from corral.registry.server import Server
from corral.spec.ids import SubmissionId
from tasks.runtime.logs import log
from tasks.runtime.run import open_run


@flow(name="restart", flow_run_name="restart {submission_id}")
def restart(submission_id: SubmissionId, actor: str = "operator") -> Server:
    """Replace a model's replicas one at a time, with no failed request.

    Args:
        submission_id: A deployed submission. All who share its server are affected.
        actor: Who is asking, for the log.
    """
    with open_run(submission_id) as run:
        log.info("%s asked its server to restart.", actor)
        return scaling.restart(
            run.registry,
            scaling.awake_server_of(run.registry, run.read_attempt()),
            f"{actor} asked",
            with_secrets,
            run.deadline,
        )
