"""The `local` cluster: the engine and the uploader as processes on this machine."""

import logging
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime

import psutil
from pydantic import SecretStr

from corral.basics.clock import Deadline
from corral.basics.errors import CrashedError, DeadlineError, TransientError
from corral.basics.loop import blocking
from corral.checkpoints.recipes import TOOL_VERSION
from corral.clusters.cluster import ONE_SLOT, Cluster, OnOneMachine, ProbeResult, Replica, Resource
from corral.clusters.findings import Finding
from corral.clusters.local import doctor, files, processes, replicas, uploader
from corral.clusters.local.cards import find_gpus, main_memory
from corral.clusters.local.choice import choose
from corral.clusters.local.disk import fit_disk, free_disk_bytes
from corral.clusters.probing import probe_engine
from corral.engines.engine import Endpoint, EngineClient, ping_once
from corral.engines.factory import open_engine
from corral.engines.hardware_needs import HardwareNeeds
from corral.engines.json_requests import Connection
from corral.engines.launch import LaunchSpec, Placement
from corral.spec.placement import CPU, Card, Need, Slot
from corral.spec.plan import AttemptRef, Fit, Plan
from corral.spec.settings.cluster import ClusterSettings
from corral.spec.weight_sets import MANIFEST_NAME
from corral.weights.adapter_cache import AdapterCache
from corral.weights.quantize import require_quantizer
from corral.weights.stored import StoredSet, local_root

_BUSY_CORES = 0.05  # An idle server takes a tenth of this.
_OFFERED_MEMORY = 0.95  # What other programs hold varies, and a claim must go on fitting.

log = logging.getLogger(__name__)


class LocalCluster(Cluster, OnOneMachine):
    place = "this machine"
    replicas = 1
    poll_seconds = 0.25
    delivers_adapters = True

    def __init__(self, settings: ClusterSettings) -> None:
        self._settings = settings
        self.engine = open_engine(settings)
        self.engine_settings = (
            *(self.engine.name, settings.local.replace(engine="auto")),
            *(settings.gpu.model, settings.store.url, settings.store.endpoint),
        )

    def with_hardware(self) -> ClusterSettings:
        return choose(self._settings)

    def cards(self, installation: str) -> list[Card]:
        ours = [
            process
            for mark, process in processes.marked()
            if mark.kind == "service" and mark.owner.installation == installation
        ]
        return [*find_gpus({process.pid for process in ours}), main_memory(ours)]

    def has_started(self, owner: AttemptRef) -> bool:
        return files.log_of(owner).exists()

    def fit(self, needs: HardwareNeeds, stored: StoredSet, gpus: int | None) -> Fit:
        memory = self.cards(stored.installation)[-1]
        needs = replace(
            needs,
            is_stored=(stored.local_path / MANIFEST_NAME).exists(),
            machine_bytes=int((memory.total_bytes - memory.others_bytes) * _OFFERED_MEMORY),
        )
        if needs.mode != "none" and not needs.is_stored:
            require_quantizer(TOOL_VERSION)
        self.engine.require_installed()
        return fit_disk(self.engine.fit(needs, gpus), needs, free_disk_bytes(stored.local_path))

    def budget_share(self, gpus: int) -> int:
        return max(1, gpus)  # With no GPU to count, the budget counts models.

    def need(self, plan: Plan) -> Need:
        fit, policy = plan.fit, self._settings.policy.preflight
        return Need(
            gpus=self.budget_share(fit.gpus),
            cards=max(1, fit.gpus) if fit.memory_bytes else 0,
            model=self._settings.gpu.model if fit.gpus else CPU,
            memory_bytes=fit.memory_bytes,
            utilization=policy.gpu_memory_utilization if fit.gpus else 1,
        )

    def preview(self, plan: Plan) -> list[str]:
        return [self.render(plan)]

    def dry_run(self, plan: Plan) -> None:
        if LaunchSpec.parse(self.render(plan)).socket:
            files.require_room_for_socket(plan.owner)

    def run_uploader(
        self,
        plan: Plan,
        on_line: Callable[[str], None],
        deadline: Deadline,
        hub_token: SecretStr | None = None,
    ) -> None:
        uploader.run(plan, self._settings, on_line, deadline, hub_token)

    def render(self, plan: Plan) -> str:
        return self.engine.render_launch(plan, self._placement(plan))

    def ensure_service(
        self, plan: Plan, specification: str, deadline: Deadline, slots: Sequence[Slot] = ONE_SLOT
    ) -> None:
        """It starts one replica at most, and none while another is loading: an engine measures
        its card's free memory as it starts."""
        running = self.list_replicas(plan.owner.installation, deadline).get(plan.owner, [])
        missing = [it for it in slots if all(each.name != str(it.number) for each in running)]
        if missing and all(each.is_ready for each in running):
            stored = StoredSet.of(plan, self._settings)
            stored.fetch(deadline)
            if plan.fit.adapter_slots:
                AdapterCache(stored, deadline).fill()
            replicas.start(plan.owner, missing[0], LaunchSpec.parse(specification), deadline)
            log.info("Started the model server; waiting for its first completion.")

    def resize(
        self, plan: Plan, slots: Sequence[Slot], leaving: Collection[str], deadline: Deadline
    ) -> None:
        kept = {slot.number for slot in slots if str(slot.number) not in leaving}
        trees = replicas.all_trees()[plan.owner]
        unwanted = {*replicas.started_here(plan.owner)} - kept
        unwanted |= trees.keys() - (kept & replicas.running(trees).keys())
        replicas.stop(plan.owner, unwanted, deadline)
        if slots:  # Rendered anew, since Corral or its folder may have moved since the last start.
            self.ensure_service(plan, self.render(plan), deadline, slots)

    def list_replicas(
        self, installation: str, deadline: Deadline, owner: AttemptRef | None = None
    ) -> dict[AttemptRef, list[Replica]]:
        found: dict[AttemptRef, list[Replica]] = {}
        for its_owner, trees in replicas.all_trees().items():
            if its_owner.installation == installation and owner in (None, its_owner):
                for slot, tree in sorted(replicas.running(trees).items()):
                    url = replicas.url_of(its_owner, slot, tree)
                    replica = Replica(name=str(slot), is_ready=bool(url), url=url)
                    found.setdefault(its_owner, []).append(replica)
        return found

    def require_startable(self, plan: Plan, deadline: Deadline) -> None:
        for slot in replicas.started_here(plan.owner):
            if ending := replicas.ending(plan.owner, slot):
                raise self._crash(plan.owner, ending, slot)

    def wait_until_ready(self, plan: Plan, deadline: Deadline) -> Endpoint:
        waiting_for = "the model server to listen"
        while True:
            found = self.list_replicas(plan.owner.installation, deadline).get(plan.owner)
            self.require_startable(plan, deadline)
            if not (found or replicas.started_here(plan.owner)):
                raise self._crash(plan.owner, "vanished")
            if found and (url := found[0].url):
                endpoint = Endpoint(url=url, model=self.served_name(plan))
                seconds = min(30, max(1, deadline.remaining_seconds))
                try:
                    blocking(ping_once(self.client(endpoint), seconds))
                    return endpoint
                except TransientError as error:
                    waiting_for = f"a first completion ({error.message.rstrip('.')})"
            try:
                deadline.sleep(self.poll_seconds, waiting_for)
            except DeadlineError as error:
                tail = self.log_tail(plan.owner)
                raise DeadlineError(error.message, error.remedy, tail) from error

    def served_name(self, plan: Plan) -> str:
        return self.engine.served_name(plan, self._placement(plan))

    def client(self, endpoint: Endpoint) -> EngineClient:
        return self.engine.client(
            Connection(endpoint.url), endpoint, local_root(self._settings.store)
        )

    def probe(self, owner: AttemptRef, endpoint: Endpoint, timeout_seconds: float) -> ProbeResult:
        """A server that is computing is busy, since one long prompt can outlast a probe before any
        counter rises. But a stuck GPU server spins the CPU too, so there its counters decide."""
        running = processes.find(replicas.mark_of(owner, int(endpoint.replica or 0)))
        before = processes.cpu_seconds(running)
        result = blocking(probe_engine(self.client(endpoint), timeout_seconds))
        is_computing = processes.cpu_seconds(running) - before > _BUSY_CORES * timeout_seconds
        may_be_busy = ("silent",) if self._settings.gpu.per_node else ("silent", "failing")
        if is_computing and result.state in may_be_busy:
            return result.replace(state="busy")
        if result.state in ("silent", "unreachable"):  # There is no network to blame.
            return result.replace(state="failing")
        return result

    def log_tail(self, owner: AttemptRef) -> list[str]:
        return self.engine.excerpt(files.last_lines(owner))

    def delete_uploader(self, owner: AttemptRef, deadline: Deadline) -> bool:
        return uploader.stop(owner, deadline)

    def delete_service(self, owner: AttemptRef, deadline: Deadline) -> bool:
        slots = replicas.all_trees()[owner]
        replicas.stop(owner, {*slots, *replicas.started_here(owner)}, deadline)
        files.remove_all(owner)
        return bool(slots)

    def resources(self, installation: str) -> list[Resource]:
        found: dict[tuple[str, AttemptRef], Resource] = {}
        for mark, process in processes.marked():
            if mark.owner.installation == installation:
                with suppress(psutil.NoSuchProcess):
                    at = datetime.fromtimestamp(process.create_time(), UTC)
                    resource = Resource(kind=mark.kind, owner=mark.owner, created_at=at)
                    found.setdefault((mark.kind, mark.owner), resource)
        return list(found.values())

    def diagnose(self) -> list[Finding]:
        return doctor.examine(self._settings)

    def _placement(self, plan: Plan) -> Placement:
        return Placement(str(StoredSet.of(plan, self._settings).local_path), socket=files.SOCKET)

    def _crash(self, owner: AttemptRef, ending: str, slot: int | None = None) -> CrashedError:
        return CrashedError(
            f"The model server {ending}.",
            "See its last lines, above. If it was killed, check this machine's memory.",
            self.engine.excerpt(files.last_lines(owner, slot)),
        )
