"""The seam between the pipeline and the place where models run."""

from collections.abc import Callable
from datetime import datetime
from typing import Literal, Protocol

from corral.basics.clock import Deadline
from corral.basics.values import Value
from corral.clusters.findings import Finding
from corral.engines.engine import Endpoint, Engine
from corral.spec.plan import Owner, Plan
from corral.spec.settings.cluster import ClusterSettings


class Resource(Value):
    """Something that Corral started and that still exists."""

    kind: Literal["uploader", "service"]
    owner: Owner
    created_at: datetime


class Cluster(Protocol):
    """Every method can be repeated, and adopts what an earlier call for the same owner left."""

    def dry_run(self, plan: Plan) -> None:
        """Refuse now what this cluster would refuse later."""

    def run_uploader(self, plan: Plan, on_line: Callable[[str], None], deadline: Deadline) -> None:
        """Run `corral stage` to its end, passing on each line once, and then remove it."""

    def render(self, plan: Plan) -> str:
        """The service's launch specification, as YAML."""

    def start_service(self, plan: Plan, specification: str, deadline: Deadline) -> Endpoint:
        """Start the service and wait until a real completion comes back."""

    def engine(self, endpoint: Endpoint) -> Engine:
        """A client for a service of this cluster. The caller closes it."""

    def delete_uploader(self, owner: Owner, deadline: Deadline) -> bool:
        """Stop the uploader and wait until it is gone. False if there was none."""

    def delete_service(self, owner: Owner, deadline: Deadline) -> bool:
        """Stop the service and wait until it is gone. False if there was none."""

    def resources(self, installation: str) -> list[Resource]:
        """All of an installation's uploaders and services. Raises rather than list only some."""

    def diagnose(self) -> list[Finding]:
        """Test the cluster's set-up, changing nothing."""


def open_cluster(settings: ClusterSettings) -> Cluster:
    # Each back end is imported only when used: the Kubernetes client alone takes a second.
    if settings.kind == "kserve":
        from corral.clusters.kserve.cluster import KServeCluster

        return KServeCluster(settings)
    from corral.clusters.local.cluster import LocalCluster

    return LocalCluster(settings)
