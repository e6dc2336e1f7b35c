"""The seam between the pipeline and the place where models run."""

from collections.abc import Callable, Hashable
from datetime import datetime
from typing import Literal, Protocol

from pydantic import SecretStr

from corral.basics.clock import Deadline
from corral.basics.values import Value
from corral.clusters.findings import Finding
from corral.clusters.hardware_needs import HardwareNeeds
from corral.engines.engine import Endpoint, Engine
from corral.spec.plan import Fit, Owner, Plan
from corral.spec.settings.cluster import ClusterSettings
from corral.weights.stored import StoredSet


class Resource(Value):
    """Something that Corral started and that still exists."""

    kind: Literal["uploader", "service"]
    owner: Owner
    created_at: datetime


class Pulse(Value):
    """What came of asking a service for a completion."""

    state: Literal["healthy", "busy", "starting", "unreachable", "silent", "failing"]
    """`silent` is a request that got no answer over a network, which may itself be at fault."""
    message: str = ""


class Cluster(Protocol):
    """Every method can be repeated, and adopts what an earlier call for the same owner left."""

    place: Hashable
    """Equal for clusters that hold the same services."""
    engine_settings: object
    """Equal for clusters that would start the same server for a plan."""
    replicas: int
    """Of a new service."""
    most_replicas: int
    hardware: str
    """Its entry in policy.preflight.formats."""
    ignored_params: tuple[str, ...]
    """The generation_params that its engine cannot honour."""
    outlives_restarts: bool
    """Whether its services come back after a machine has restarted."""

    def fit(self, needs: HardwareNeeds, stored: StoredSet, gpus: int | None) -> Fit:
        """The hardware for one replica, with `gpus` if that is given. Refuses what cannot run."""

    def gpus_held(self, plan: Plan) -> int:
        """What its service counts against the budget."""

    def preview(self, plan: Plan) -> list[str]:
        """All that a deploy would launch, as YAML."""

    def dry_run(self, plan: Plan) -> None:
        """Refuse now what this cluster would refuse later."""

    def run_uploader(
        self,
        plan: Plan,
        on_line: Callable[[str], None],
        deadline: Deadline,
        hub_token: SecretStr | None = None,
    ) -> None:
        """Run `corral stage` to its end, passing on each line once, and then remove it.

        A `hub_token` takes the place of the cluster's, and goes with the uploader.
        """

    def can_start_early(self, plan: Plan) -> bool:
        """Whether its service can be started during the upload, and no other waits for a node."""

    def render(self, plan: Plan, *, early: bool = False) -> str:
        """The service's launch specification, as YAML. An `early` one waits for its weights."""

    def ensure_service(self, plan: Plan, specification: str, deadline: Deadline) -> None:
        """Create the service, or adopt the one that exists. It does not wait for the model."""

    def require_startable(self, plan: Plan, deadline: Deadline) -> None:
        """Look at the service once, and raise the cause if it can never start."""

    def wait_until_ready(self, plan: Plan, deadline: Deadline) -> Endpoint:
        """Wait until a real completion comes back from the service."""

    def engine(self, endpoint: Endpoint) -> Engine:
        """A client for a service of this cluster. The caller closes it."""

    def pulse(self, owner: Owner, endpoint: Endpoint, timeout_seconds: float) -> Pulse:
        """Ask for a real completion. If none comes, find out whether it is working on others."""

    def restart_service(
        self, plan: Plan, specification: str, deadline: Deadline
    ) -> Endpoint | None:
        """Replace its processes. Returns its new address, if that has changed."""

    def scale(self, owner: Owner, replicas: int, deadline: Deadline) -> None:
        """Running replicas stay, and new ones are not waited for."""

    def log_tail(self, owner: Owner) -> list[str]:
        """The model server's last lines. It never raises, since it serves to explain a failure."""

    def delete_uploader(self, owner: Owner, deadline: Deadline) -> bool:
        """Stop the uploader and wait until it is gone. False if there was none."""

    def delete_service(self, owner: Owner, deadline: Deadline) -> bool:
        """Stop the service and wait until it is gone. False if there was none."""

    def resources(self, installation: str) -> list[Resource]:
        """All of an installation's uploaders and services. Raises rather than list only some."""

    def diagnose(self) -> list[Finding]:
        """Test the cluster's set-up, changing nothing."""


def open_cluster(settings: ClusterSettings) -> Cluster:
    """The only code that asks which kind a cluster is. Opening one contacts nothing."""
    if settings.kind == "kserve":
        from corral.clusters.kserve.cluster import KServeCluster

        return KServeCluster(settings)
    from corral.clusters.local.cluster import LocalCluster

    return LocalCluster(settings)
