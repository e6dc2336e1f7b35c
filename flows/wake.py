"""Waking a deployed model's server."""

from prefect import flow

from blocks.saved import with_secrets
from corral.controller import scaling
from corral.registry.server import Server
from corral.spec.ids import SubmissionId
from tasks.runtime.logs import log
from tasks.runtime.run import open_run


@flow(name="wake", flow_run_name="wake {submission_id}")
def wake(submission_id: SubmissionId, actor: str = "operator") -> Server:
    """Start a sleeping model's server, and wait until it answers.

    Args:
        submission_id: A deployed submission. All who share its server are affected.
        actor: Who is asking, for the log.
    """
    with open_run(submission_id) as run:
        log.info("%s asked its server to wake.", actor)
        return scaling.wake(run.registry, run.read_attempt(), with_secrets)
