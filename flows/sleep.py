"""Putting a deployed model's server to sleep."""

from prefect import flow

from blocks.saved import with_secrets
from corral.controller import scaling
from corral.registry.server import Server
from corral.spec.ids import SubmissionId
from tasks.runtime.logs import log
from tasks.runtime.run import open_run


@flow(name="sleep", flow_run_name="sleep {submission_id}")
def sleep(submission_id: SubmissionId, actor: str = "operator") -> Server:
    """Free a model's GPUs once its replies in flight have ended. The next request wakes it.

    Args:
        submission_id: A deployed submission. All who share its server are affected.
        actor: Who is asking, for the log.
    """
    with open_run(submission_id) as run:
        log.info("%s asked its server to sleep.", actor)
        return scaling.sleep(run.registry, run.read_attempt(), actor, with_secrets, run.deadline)
