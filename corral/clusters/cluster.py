"""The seam between the pipeline and the place where models run."""

from collections.abc import Callable, Collection, Hashable, Sequence
from datetime import datetime
from typing import Literal, Protocol, runtime_checkable

from pydantic import SecretStr

from corral.basics.clock import Deadline
from corral.basics.values import Value
from corral.clusters.findings import Finding
from corral.engines.engine import Endpoint, Engine, EngineClient
from corral.engines.hardware_needs import HardwareNeeds
from corral.spec.placement import Card, Need, Slot
from corral.spec.plan import AttemptRef, Fit, Plan
from corral.spec.settings.cluster import ClusterSettings
from corral.weights.stored import StoredSet

ONE_SLOT = (Slot(),)


class Resource(Value):
    """Something that Corral started and that still exists."""

    kind: Literal["uploader", "service"]
    owner: AttemptRef
    created_at: datetime


class Replica(Value):
    """A pod or a process of a service, which runs or is about to."""

    name: str
    is_ready: bool
    """As far as the cluster can tell. Only a completion proves it."""
    url: str | None = None
    """None where it can be reached only through its service."""


class ProbeResult(Value):
    """What came of asking a service for a completion."""

    state: Literal["healthy", "busy", "starting", "unreachable", "silent", "failing"]
    """`silent` is a request that got no answer over a network, which may itself be at fault."""
    message: str = ""
    frozen: tuple[str, ...] = ()
    """Of a server whose replicas were each asked, those that gave no completion."""


class Cluster(Protocol):
    """Every method can be repeated, and adopts what an earlier call for the same owner left."""

    engine: Engine
    place: Hashable
    """Equal for clusters that hold the same services."""
    engine_settings: object
    """Equal for clusters that would start the same server for a plan."""
    replicas: int
    """Of a new service."""
    poll_seconds: float
    """How often to look at a service that is changing."""
    delivers_adapters: bool
    """Whether the files of a live adapter reach its running services."""

    def fit(self, needs: HardwareNeeds, stored: StoredSet, gpus: int | None) -> Fit:
        """The engine's fit, with what this cluster needs besides. Refuses what cannot run."""

    def budget_share(self, gpus: int) -> int:
        """What one replica with this many GPUs counts against the budget."""

    def need(self, plan: Plan) -> Need:
        """What each replica claims."""
        return Need(gpus=self.budget_share(plan.fit.gpus))

    def gpus_held(self, plan: Plan) -> int:
        """What a new service counts against the budget."""
        return self.budget_share(plan.fit.gpus) * self.replicas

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

    def render(self, plan: Plan) -> str:
        """The service's launch specification, as YAML."""

    def ensure_service(
        self, plan: Plan, specification: str, deadline: Deadline, slots: Sequence[Slot] = ONE_SLOT
    ) -> None:
        """Create the service, or adopt the one that exists. It does not wait for the model."""

    def resize(
        self, plan: Plan, slots: Sequence[Slot], leaving: Collection[str], deadline: Deadline
    ) -> None:
        """End the replicas named in `leaving`, wait until they are gone, and move towards one
        replica for each slot. Repeat it until they all exist."""

    def list_replicas(
        self, installation: str, deadline: Deadline, owner: AttemptRef | None = None
    ) -> dict[AttemptRef, list[Replica]]:
        """Of one service, or of all that the installation has here."""

    def require_startable(self, plan: Plan, deadline: Deadline) -> None:
        """Look at the service once, and raise the cause if it can never start."""

    def wait_until_ready(self, plan: Plan, deadline: Deadline) -> Endpoint:
        """Wait until a real completion comes back from the service."""

    def served_name(self, plan: Plan) -> str:
        """What requests to the service must call its model."""

    def client(self, endpoint: Endpoint) -> EngineClient:
        """A client for a service of this cluster. The caller closes it."""

    def probe(self, owner: AttemptRef, endpoint: Endpoint, timeout_seconds: float) -> ProbeResult:
        """Ask for a real completion. If none comes, find out whether it is working on others."""

    def log_tail(self, owner: AttemptRef) -> list[str]:
        """The model server's last lines. It never raises, since it serves to explain a failure."""

    def delete_uploader(self, owner: AttemptRef, deadline: Deadline) -> bool:
        """Stop the uploader and wait until it is gone. False if there was none."""

    def delete_service(self, owner: AttemptRef, deadline: Deadline) -> bool:
        """Stop the service and wait until it is gone. False if there was none."""

    def resources(self, installation: str) -> list[Resource]:
        """All of an installation's uploaders and services. Raises rather than list only some."""

    def diagnose(self) -> list[Finding]:
        """Test the cluster's set-up, changing nothing."""


@runtime_checkable
class OnOneMachine(Protocol):
    """A cluster with no scheduler of its own, so that Corral places and restarts its replicas."""

    def with_hardware(self) -> ClusterSettings:
        """Its settings, with the engine and the GPUs that this machine has now."""

    def cards(self, installation: str) -> list[Card]:
        """The GPUs and, last, the main memory, with what others hold of each."""

    def has_started(self, owner: AttemptRef) -> bool:
        """Whether this machine is where that service was started, even before a reboot."""


@runtime_checkable
class HasScheduler(Protocol):
    """A cluster that may be full although Corral's budget is not."""

    def lacks_room(self, owner: AttemptRef, deadline: Deadline) -> bool:
        """Whether a replica of that service waits for a node or a quota that others have filled."""


@runtime_checkable
class Pinnable(Protocol):
    """A cluster whose settings may lead to another place tomorrow, until they hold its identity."""

    is_pinned: bool
    """If so, it reaches that one place, or raises."""

    def identify(self, deadline: Deadline) -> str:
        """The identity of the place that it leads to now."""

    def locate(self, owner: AttemptRef) -> str:
        """The identity of the place that has this owner's service or uploader, or else an error."""


@runtime_checkable
class StartsEarly(Protocol):
    """A cluster whose services can be started during the upload."""

    def can_start_early(self, plan: Plan) -> bool:
        """Whether this plan's service can, and no other waits for a node."""

    def render_early(self, plan: Plan) -> str:
        """The specification of a service that waits for its weights."""
