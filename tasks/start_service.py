"""VLLMDeployer, the early start that gives it a lead, and the lock under which both happen."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial

from blocks.saved import with_secrets
from corral.basics.clock import Deadline
from corral.basics.errors import CorralError, Failure, TransientError
from corral.basics.threads import call_within
from corral.clusters.adapters import prove_adapter
from corral.clusters.cluster import StartsEarly
from corral.controller.waking import awake
from corral.engines.engine import Endpoint
from corral.registry.server import Server
from corral.weights.stored import StoredSet
from tasks.gpu_budget import has_gpus
from tasks.runtime.logs import log
from tasks.runtime.run import Run, lifecycle_of
from tasks.runtime.stage import Done, skipped, stage

NAME = "VLLMDeployer"
LOOK_SECONDS = 2


@stage(NAME, deadline="deploy_seconds", retries=2)
def start_service(run: Run, server: Server, after: object) -> Done[Endpoint]:
    """Start the model server, or adopt one that has been started, and wait for a completion."""
    if run.reuses_server:
        with awake(run.registry, run.read_attempt(), with_secrets, run.deadline) as attempt:
            assert attempt.endpoint
            if attempt.endpoint.adapter:
                return _load_adapter(run)
            return skipped(attempt.endpoint, f"shares {server.server_id}")
    assert server.specification
    slots = run.read_server().slots
    with run.registry.servers.lock_cards(slots, run.deadline):
        run.cluster.ensure_service(server.plan, server.specification, run.deadline, slots)
        endpoint = run.cluster.wait_until_ready(server.plan, run.deadline)
    run.registry.servers.mark_ready(server.server_id, endpoint)
    plan = run.read_attempt().plan
    if plan and plan.adapter:
        return _load_adapter(run)
    return Done(endpoint, f"answering at {endpoint.url}")


def _load_adapter(run: Run) -> Done[Endpoint]:
    attempt, server = run.read_attempt(), run.read_server()
    assert attempt.plan and attempt.endpoint
    if server.machine:  # A pod fetches its own.
        StoredSet.of(attempt.plan, run.settings).fetch(run.deadline)
    proof = partial(prove_adapter, run.cluster, attempt.endpoint)
    call_within(run.deadline, "the adapter to be loaded", proof)
    return Done(attempt.endpoint, f"in effect on {server.server_id}")


def start_early(run: Run) -> Deadline:
    """Create the service before the upload, if it can use that time and nobody wants its GPUs.

    Returns the upload's deadline, which then also raises if the service can never start.
    """
    cluster, server = run.cluster, run.read_server()
    if run.reuses_server or not isinstance(cluster, StartsEarly):
        return run.deadline

    def require_startable() -> None:
        with _blaming_the_deployer(run):
            run.cluster.require_startable(server.plan, run.deadline)

    with _blaming_the_deployer(run):
        if cluster.can_start_early(server.plan) and has_gpus(run, server, queue=False):
            specification = server.specification or cluster.render_early(server.plan)
            run.registry.servers.save_specification(server.server_id, specification)
            run.cluster.ensure_service(server.plan, specification, run.deadline)
            log.info("The server starts during the upload.")
            return run.deadline.guarded_by(require_startable, LOOK_SECONDS)
    return run.deadline


@contextmanager
def server_lock(run: Run) -> Iterator[Run]:
    """Be the only run that starts this server, or else reuse it once another has."""
    servers, server_id = run.registry.servers, run.read_server().server_id
    if servers.is_locked(server_id):
        log.info("Another submission is starting %s, which this one shares.", server_id)
    with servers.lock(server_id, run.while_live().deadline) as held:
        if not _is_running_for_others(run):
            yield run.until(held)
            return
    yield replace(run, reuses_server=True)


def _is_running_for_others(run: Run) -> bool:
    server = run.read_server()
    if server.address and server.machine:  # The controller restarts it, if need be.
        return True
    if server.address and len(server.users) > 1:
        with suppress(TransientError):  # The Deployer waits for a cluster that does not answer.
            found = run.cluster.resources(run.owner.installation)
            return any(each.kind == "service" and each.owner == server.owner for each in found)
    return False


@contextmanager
def _blaming_the_deployer(run: Run) -> Iterator[None]:
    """Record a lasting error as the Deployer's, and leave a passing one for it to try again."""
    try:
        with suppress(TransientError):
            yield
    except CorralError as error:
        lifecycle_of(run.registry).fail(run.owner, Failure.of(error, NAME))
        raise
