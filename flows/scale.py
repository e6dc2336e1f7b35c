"""Resizing a deployed model's server."""

from prefect import flow

from blocks.saved import with_secrets
from corral.basics.errors import DeadlineError
from corral.controller import scaling
from corral.registry.server import Server
from corral.spec.ids import SubmissionId
from tasks.runtime.logs import log
from tasks.runtime.policies import follow_saved
from tasks.runtime.run import open_run

SECONDS = 300


@flow(name="scale", flow_run_name="scale {submission_id}")
def scale(
    submission_id: SubmissionId,
    replicas: int | None = None,
    actor: str = "operator",
    min_replicas: int | None = None,
    max_replicas: int | None = None,
) -> Server:
    """Bound the replicas of a model's server. All who share that server get them.

    Args:
        submission_id: A deployed submission.
        replicas: A fixed number, in place of the two bounds. A rise must fit now.
        actor: Who is asking, for the log.
        min_replicas: The fewest. With 0 it may sleep, even on a route.
        max_replicas: The most, up to which it follows the load.
    """
    bounds = scaling.asked_bounds(replicas, min_replicas, max_replicas)
    with open_run(submission_id) as run:
        follow_saved(run.registry, [run.read_attempt().cluster_name])
        server = scaling.claim_bounds(run.registry, run.read_attempt(), *bounds, actor)
        least, most = server.min_replicas or 0, server.max_replicas
        log.info("%s gave %s between %d and %d replicas.", actor, server.server_id, least, most)
        try:
            return scaling.settle(
                run.registry, server, with_secrets, run.deadline.within(SECONDS, "")
            )
        except DeadlineError:
            log.info("Its replicas are still changing, and the controller carries on with them.")
            return run.read_server()
