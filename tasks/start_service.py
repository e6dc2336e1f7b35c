"""VLLMDeployer, and the early start that gives it a lead."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from corral.basics.clock import Deadline
from corral.basics.errors import CorralError, Failure, TransientError
from corral.clusters.cluster import StartsEarly
from corral.engines.engine import Endpoint
from corral.registry.server import Server
from tasks.gpu_budget import has_gpus
from tasks.runtime.logs import log
from tasks.runtime.run import Run, lifecycle_of
from tasks.runtime.stage import Done, skipped, stage

NAME = "VLLMDeployer"
LOOK_SECONDS = 2


@stage(NAME, deadline="deploy_seconds", retries=2)
def start_service(run: Run, server: Server, after: object) -> Done[Endpoint]:
    """Start the model server, or adopt one that has been started, and wait for a completion."""
    servers, server_id = run.registry.servers, server.server_id
    if servers.is_locked(server_id):
        log.info("Another submission is starting %s, which this one shares.", server_id)
    with servers.lock(server_id, run.deadline) as held:
        server = run.read_server()
        if server.address and run.reuses_server():
            return skipped(server.address, f"shares {server_id}")
        assert server.specification
        run.cluster.ensure_service(server.plan, server.specification, held)
        endpoint = run.cluster.wait_until_ready(server.plan, held)
        servers.mark_ready(server_id, endpoint)
    return Done(endpoint, f"answering at {endpoint.url}")


def start_early(run: Run) -> Deadline:
    """Create the service before the upload, if it can use that time and nobody wants its GPUs.

    Returns the upload's deadline, which then also raises if the service can never start.
    """
    servers, cluster = run.registry.servers, run.cluster
    if not isinstance(cluster, StartsEarly):
        return run.deadline
    server = run.read_server()
    plan = server.plan
    can_use_the_time = server.state != "ready" and cluster.can_start_early(plan)
    if not (can_use_the_time and has_gpus(run, server, queue=False)):
        return run.deadline

    def require_startable() -> None:
        with _blaming_the_deployer(run):
            run.cluster.require_startable(plan, run.deadline)

    with _blaming_the_deployer(run), servers.lock(server.server_id, run.deadline) as held:
        specification = run.read_server().specification or cluster.render_early(plan)
        servers.save_specification(server.server_id, specification)
        run.cluster.ensure_service(plan, specification, held)
        log.info("The server starts during the upload.")
        return run.deadline.guarded_by(require_startable, LOOK_SECONDS)
    return run.deadline


@contextmanager
def _blaming_the_deployer(run: Run) -> Iterator[None]:
    """Record a lasting error as the Deployer's, and leave a passing one for it to try again."""
    try:
        with suppress(TransientError):
            yield
    except CorralError as error:
        lifecycle_of(run.registry).fail(run.owner, Failure.of(error, NAME))
        raise
