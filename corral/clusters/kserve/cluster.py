"""A `kserve` cluster: the uploader is a Job, and the model an InferenceService."""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress

from pydantic import SecretStr

from corral.basics.clock import Deadline
from corral.basics.errors import TransientError
from corral.basics.loop import blocking
from corral.clusters.cluster import (
    ONE_SLOT,
    Cluster,
    Pinnable,
    ProbeResult,
    Replica,
    Resource,
    StartsEarly,
)
from corral.clusters.findings import Finding
from corral.clusters.kserve import access, deployer, doctor, health, manifests, objects, uploader
from corral.clusters.kserve.api import JOB, POD, SERVICE
from corral.clusters.kserve.contexts import PinnedApi
from corral.clusters.kserve.diagnosis import condition
from corral.clusters.kserve.objects import INSTALLATION, ROLE, owner_of
from corral.clusters.kserve.refusals import pod_of_service, try_pod
from corral.clusters.kserve.replicas import list_replicas, resize
from corral.clusters.local import uploader as local_uploader
from corral.clusters.probing import probe_engine
from corral.engines.engine import Endpoint, EngineClient
from corral.engines.factory import open_engine
from corral.engines.hardware_needs import HardwareNeeds
from corral.sources.factory import Sources
from corral.spec.placement import Slot
from corral.spec.plan import AttemptRef, Fit, Plan
from corral.spec.settings.cluster import ClusterSettings
from corral.spec.settings.storage import NO_TOKEN
from corral.weights.stored import CACHE, StoredSet

_QUESTION_SECONDS = 60
_NOT_OF_THE_SERVER = {
    *("image", "store_secret", "hub_secret", "uploader_cpus", "uploader_memory_gib"),
    *("start_early", "poll_seconds"),
}


class KServeCluster(Cluster, Pinnable, StartsEarly):
    def __init__(self, settings: ClusterSettings) -> None:
        self._settings = settings
        self._api = PinnedApi(settings.kserve, settings.namespace)
        self.engine = open_engine(settings)
        kserve = settings.kserve
        self.place = kserve.kubeconfig, kserve.context, settings.namespace, kserve.namespace_uid
        self.is_pinned = bool(kserve.namespace_uid)
        self.replicas = kserve.replicas
        self.poll_seconds = kserve.poll_seconds
        template = kserve.service_template
        self.delivers_adapters = not template or "adapters.arguments" in template
        self.engine_settings = (
            *(self.place, settings.gpu, settings.store.url, settings.store.endpoint),
            kserve.model_dump(exclude=_NOT_OF_THE_SERVER),
            settings.policy.preflight.gpu_memory_utilization,
        )

    def identify(self, deadline: Deadline) -> str:
        return self._api.identify(deadline)

    def locate(self, owner: AttemptRef) -> str:
        return self._api.locate(owner)

    def fit(self, needs: HardwareNeeds, stored: StoredSet, gpus: int | None) -> Fit:
        return self.engine.fit(needs, gpus)

    def budget_share(self, gpus: int) -> int:
        return gpus

    def preview(self, plan: Plan) -> list[str]:
        render = self.render_early if self._could_wait_for_weights(plan) else self.render
        job = [] if self._uploads_from_here(plan) else [manifests.render_job(plan, self._settings)]
        return [*job, render(plan)]

    def dry_run(self, plan: Plan) -> None:
        api, deadline = self._api, Deadline(_QUESTION_SECONDS)
        job = None if self._uploads_from_here(plan) else manifests.read_job(plan, self._settings)
        service = manifests.read_service(self.render(plan), plan.owner, api.namespace)
        for kind, body in ((JOB, job), (SERVICE, service)):
            if not body or api.create(kind, body, deadline, dryRun="All"):
                continue
            # Valid, but the name is in use. By an earlier attempt of ours, it will soon be free.
            found = api.get(kind, body["metadata"]["name"], deadline)
            owner = found and owner_of(found)
            if found and not (owner and owner.installation == plan.owner.installation):
                raise objects.name_taken(kind, found)
        if job:
            try_pod(api, job["spec"]["template"]["spec"], "the uploader", 1, deadline)
        if pod := pod_of_service(service):
            try_pod(api, pod, "the model server", deployer.replicas_of(service), deadline)

    def can_start_early(self, plan: Plan) -> bool:
        if not self._could_wait_for_weights(plan):
            return False
        selector = f"{ROLE}=service"
        with suppress(TransientError):
            pods = self._api.find(POD, Deadline(_QUESTION_SECONDS), labelSelector=selector)
            return all(condition(pod, "PodScheduled").get("status") != "False" for pod in pods)
        return False

    def run_uploader(
        self,
        plan: Plan,
        on_line: Callable[[str], None],
        deadline: Deadline,
        hub_token: SecretStr | None = None,
    ) -> None:
        if self._uploads_from_here(plan):
            local_uploader.run(plan, self._settings, on_line, deadline, hub_token)
            return
        settings, own = self._settings, None if hub_token == NO_TOKEN else hub_token
        if hub_token:
            secret = uploader.secret_name(plan.owner) if own else ""
            kserve = settings.kserve.replace(hub_secret=secret)
            settings = settings.replace(kserve=kserve)
        job = manifests.read_job(plan, settings, needs_token=bool(own))
        uploader.run_job(self._api, plan.owner, job, on_line, deadline, own)

    def render(self, plan: Plan) -> str:
        return manifests.render_service(plan, self._settings)

    def render_early(self, plan: Plan) -> str:
        return manifests.render_service(plan, self._settings, early=True)

    def ensure_service(
        self, plan: Plan, specification: str, deadline: Deadline, slots: Sequence[Slot] = ONE_SLOT
    ) -> None:
        """The specification has the number of replicas, and Kubernetes places them."""
        service = manifests.read_service(specification, plan.owner, self._api.namespace)
        objects.ensure(self._api, SERVICE, service, deadline)

    def require_startable(self, plan: Plan, deadline: Deadline) -> None:
        deployer.require_startable(self._api, plan.owner, deadline)

    def lacks_room(self, owner: AttemptRef, deadline: Deadline) -> bool:
        return deployer.lacks_room(self._api, owner, deadline)

    def wait_until_ready(self, plan: Plan, deadline: Deadline) -> Endpoint:
        return deployer.wait_until_ready(self._api, plan.owner, self.client, deadline)

    def served_name(self, plan: Plan) -> str:
        return plan.owner.name

    def client(self, endpoint: Endpoint) -> EngineClient:
        connection = access.connection_to(self._api, endpoint)
        return self.engine.client(connection, endpoint, manifests.ADAPTERS / CACHE)

    def probe(self, owner: AttemptRef, endpoint: Endpoint, timeout_seconds: float) -> ProbeResult:
        start_seconds = self._settings.policy.deadlines.deploy_seconds
        pods = objects.pods_of(self._api, owner, "service", Deadline(timeout_seconds))
        unready = health.probe_pods(pods, start_seconds)
        return unready or blocking(probe_engine(self.client(endpoint), timeout_seconds))

    def resize(
        self, plan: Plan, slots: Sequence[Slot], leaving: Collection[str], deadline: Deadline
    ) -> None:
        resize(self._api, plan.owner, len(slots), leaving, deadline)

    def list_replicas(
        self, installation: str, deadline: Deadline, owner: AttemptRef | None = None
    ) -> dict[AttemptRef, list[Replica]]:
        return list_replicas(self._api, installation, deadline, owner)

    def log_tail(self, owner: AttemptRef) -> list[str]:
        return deployer.server_log_tail(self._api, owner)

    def delete_uploader(self, owner: AttemptRef, deadline: Deadline) -> bool:
        was_here = local_uploader.stop(owner, deadline)
        return objects.remove(self._api, owner, "uploader", deadline) or was_here

    def delete_service(self, owner: AttemptRef, deadline: Deadline) -> bool:
        return objects.remove(self._api, owner, "service", deadline)

    def resources(self, installation: str) -> list[Resource]:
        deadline, resources = Deadline(_QUESTION_SECONDS), {}
        for role, parent in objects.KINDS.items():
            selector = f"{INSTALLATION}={installation},{ROLE}={role}"
            for kind in (POD, parent):  # A pod can outlive its parent, and still hold GPUs.
                for found in self._api.find(kind, deadline, labelSelector=selector):
                    if owner := owner_of(found):
                        created_at = found["metadata"]["creationTimestamp"]
                        resource = Resource(kind=role, owner=owner, created_at=created_at)
                        resources[role, owner] = resource
        return list(resources.values())

    def diagnose(self) -> list[Finding]:
        return doctor.examine(self._api, self._settings)

    def _uploads_from_here(self, plan: Plan) -> bool:
        """No Job can read this machine's folders."""
        return any(source.is_local for source in Sources.of(self._settings).behind(plan.weights))

    def _could_wait_for_weights(self, plan: Plan) -> bool:
        """Not if they are made first, or go up a desk's link: GPUs would be held for nothing."""
        is_slow = plan.weights.recipe or plan.weights.merge or self._uploads_from_here(plan)
        kserve = self._settings.kserve
        return kserve.start_early and not (kserve.streams or is_slow)
