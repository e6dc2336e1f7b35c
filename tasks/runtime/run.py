"""What a flow works with: the registry, and for most flows one attempt in it."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Self

from prefect.client.schemas.objects import State
from prefect.runtime import flow_run
from pydantic import SecretStr

from blocks.hub_tokens import hub_token_of
from blocks.saved import with_secrets
from corral.basics.clock import Deadline
from corral.basics.errors import SupersededError, TransientError
from corral.basics.remedies import Remedy
from corral.clusters.cluster import Cluster
from corral.clusters.factory import open_cluster
from corral.preflight.access import hub_token_for
from corral.recovery.liveness import holding_run_lease
from corral.registry.attempt import Attempt
from corral.registry.lifecycle import Lifecycle
from corral.registry.registry import Registry, open_registry
from corral.registry.server import Server
from corral.spec.plan import AttemptRef
from corral.spec.settings.cluster import ClusterSettings
from tasks.runtime.artifacts import publish_models, publish_report
from tasks.runtime.events import announce_route, announce_servers, announce_status
from tasks.runtime.launch import label_run
from tasks.runtime.logs import relaying_logs
from tasks.runtime.policies import follow_saved


@dataclass(frozen=True)
class Run:
    """Where a stage works. What it works on comes from the stages before it, as values."""

    registry: Registry
    owner: AttemptRef
    deadline: Deadline = field(default_factory=Deadline)
    results: list[tuple[object, State[Any]]] = field(default_factory=list)
    """What each stage so far has returned, and how its task ended."""
    claim: ExitStack = field(default_factory=ExitStack)
    """A deploy's hold on its attempt. Once it is closed, a cleanup can begin."""
    reuses_server: bool = False
    """Its server is running for others, so there is nothing to upload or start."""

    def read_attempt(self) -> Attempt:
        return self.registry.attempt(self.owner.submission_id, self.owner.attempt)

    def read_server(self) -> Server:
        """The server that Preflight has given the attempt."""
        server_id = self.read_attempt().server_id
        assert server_id
        return self.registry.servers.get(server_id)

    @cached_property
    def settings(self) -> ClusterSettings:
        return with_secrets(self.read_attempt().effective_settings)

    @cached_property
    def hub_token(self) -> SecretStr | None:
        """For its sources, if not the cluster's."""
        attempt = self.read_attempt()
        return hub_token_for(self.settings, attempt.developer, hub_token_of(attempt))

    @cached_property
    def cluster(self) -> Cluster:
        return open_cluster(self.settings)

    def until(self, deadline: Deadline) -> Self:
        return replace(self, deadline=deadline)

    def while_live(self) -> Self:
        """Its waits ask the registry, at most twice a second, whether the attempt still lives."""

        def guard() -> None:
            with suppress(TransientError):
                self.registry.require_live(self.owner)

        return self.until(self.deadline.guarded_by(guard, every_seconds=0.5))


@contextmanager
def open_flow() -> Iterator[Registry]:
    """A flow's work on the whole fleet, or on a submission that does not exist yet."""
    with relaying_logs():
        yield open_registry()


@contextmanager
def open_run(submission_id: str, attempt_id: str = "", *, claim: bool = False) -> Iterator[Run]:
    """A flow's work on one attempt: the one with this id, or else the current one.

    The run is named and tagged, its log is kept, and it ends with a report whatever happens.
    With `claim` it is the one run that deploys the attempt.
    """
    registry = open_registry()
    attempt = registry.attempt(submission_id, attempt_id)
    label_run(attempt)
    keep = partial(registry.journal.write, submission_id)
    with relaying_logs(keep), holding_run_lease(registry, flow_run.id, submission_id) as held:
        run = Run(registry, attempt.owner, held)
        try:
            with run.claim:
                yield _claim_attempt(run) if claim else run
        finally:
            announce_servers(registry)
            publish_report(registry, attempt.owner)
            publish_models(registry)


def _claim_attempt(run: Run) -> Run:
    run.registry.claim(run.owner, flow_run.id)
    follow_saved(run.registry, [run.read_attempt().cluster_name])
    held = run.claim.enter_context(run.registry.working_on(run.owner, run.deadline))
    _refuse_a_retry(run)
    run.registry.require_live(run.owner)
    return run.until(held)


def _refuse_a_retry(run: Run) -> None:
    """The UI's Retry replaces the run's message, so this one repeats the cause."""
    name, attempt = run.owner.submission_id, run.read_attempt()
    if attempt.is_current and not attempt.is_live and (cause := run.registry.record(name).error):
        again = "redeploy" if attempt.status == "inactive" else "resubmit"
        remedy = f"Retry repeats no deploy that has ended: run `{again}` for {name}."
        remedy = Remedy(cause.to_error().remedy, " ", remedy) if cause.remedy else remedy
        stage = f"{cause.stage} failed: " if cause.stage else ""
        raise SupersededError(stage + cause.message, remedy, cause.details)


def lifecycle_of(registry: Registry) -> Lifecycle:
    """It emits a Prefect event for each change of status, for automations to act on."""
    return Lifecycle(registry, announce_status, partial(announce_route, registry))
