"""Resizing a deployed model's server."""

from prefect import flow

from corral.registry import scaling
from corral.registry.server import Server
from corral.spec.ids import SubmissionId
from tasks.runtime.logs import log
from tasks.runtime.policies import follow_saved
from tasks.runtime.run import open_run

SECONDS = 300


@flow(name="scale", flow_run_name="scale {submission_id}")
def scale(submission_id: SubmissionId, replicas: int, actor: str = "operator") -> Server:
    """Give a model's server more or fewer replicas. All who share that server get them.

    Args:
        submission_id: A deployed submission.
        replicas: How many it shall have. A rise must fit in the cluster's GPU budget.
        actor: Who is asking, for the log.
    """
    with open_run(submission_id) as run:
        follow_saved(run.registry, [run.read_attempt().cluster_name])
        deadline = run.deadline.within(SECONDS, "Try again.")
        server = scaling.scale(run.registry, run.read_attempt(), replicas, deadline)
        log.info("%s set the replicas of %s to %d.", actor, server.server_id, replicas)
    return server
