"""The `local` cluster: the engine and the uploader as processes on this machine."""

import logging
import os
import subprocess
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from importlib.util import find_spec
from pathlib import Path

import psutil
from pydantic import SecretStr

from corral.basics.clock import Deadline
from corral.basics.errors import DeadlineError, PermanentError, TransientError, how_to_install
from corral.basics.home import home
from corral.basics.loop import blocking
from corral.basics.redaction import without_secrets
from corral.checkpoints.recipes import TOOL_VERSION
from corral.clusters.cluster import Cluster, ProbeResult, Resource
from corral.clusters.findings import Finding
from corral.clusters.local import processes, uploader
from corral.clusters.local.disk import fit_disk, free_disk_bytes
from corral.clusters.local.processes import Mark
from corral.engines.engine import Endpoint, EngineClient, ping_once
from corral.engines.factory import open_engine
from corral.engines.hardware_needs import HardwareNeeds
from corral.engines.json_requests import Connection
from corral.engines.launch import LaunchSpec, Placement
from corral.spec.plan import AttemptRef, Fit, Plan
from corral.spec.settings.cluster import ClusterSettings
from corral.spec.weight_sets import MANIFEST_NAME
from corral.weights.quantize import require_quantizer
from corral.weights.stored import StoredSet

LOG_TAIL_LINES = 15
_BUSY_CORES = 0.05  # An idle server takes a tenth of this.
_INSTALL = how_to_install("local")

log = logging.getLogger(__name__)

# The servers that this process started. Only a parent can learn its child's exit status.
_children: dict[AttemptRef, subprocess.Popen[bytes]] = {}


class LocalCluster(Cluster):
    place = "this machine"
    replicas = 1

    def __init__(self, settings: ClusterSettings) -> None:
        self._settings = settings
        self.engine = open_engine(settings)
        self.engine_settings = settings.local, settings.store.url, settings.store.endpoint

    def fit(self, needs: HardwareNeeds, stored: StoredSet, gpus: int | None) -> Fit:
        needs = replace(needs, is_stored=(stored.local_path / MANIFEST_NAME).exists())
        if needs.mode != "none" and not needs.is_stored:
            require_quantizer(TOOL_VERSION)
        return fit_disk(self.engine.fit(needs, gpus), needs, free_disk_bytes(stored.local_path))

    def budget_share(self, gpus: int) -> int:
        return 1  # There is no GPU to count, so the budget counts models.

    def preview(self, plan: Plan) -> list[str]:
        return [self.render(plan)]

    def dry_run(self, plan: Plan) -> None:
        if not self._has_engine():
            raise PermanentError("Serving on this machine needs the `local` extra.", _INSTALL)
        LaunchSpec.parse(self.render(plan))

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

    def ensure_service(self, plan: Plan, specification: str, deadline: Deadline) -> None:
        if not processes.find(_server_of(plan.owner)):
            StoredSet.of(plan, self._settings).fetch(deadline)
            _children[plan.owner] = _start_server(plan.owner, LaunchSpec.parse(specification))
            log.info("Started the model server; waiting for its first completion.")

    def require_startable(self, plan: Plan, deadline: Deadline) -> None:
        if child := _children.get(plan.owner):
            ending = child.poll() is not None and processes.ending(child.returncode)
        else:
            ending = not processes.find(_server_of(plan.owner)) and "vanished"
        if ending:
            _children.pop(plan.owner, None)
            raise PermanentError(
                f"The model server {ending} before it was ready.",
                "See its last lines, above. If it was killed, check this machine's memory.",
                self.log_tail(plan.owner),
            )

    def wait_until_ready(self, plan: Plan, deadline: Deadline) -> Endpoint:
        model = self.engine.served_name(plan, self._placement(plan))
        waiting_for = "the model server to listen"
        while True:
            self.require_startable(plan, deadline)
            if port := processes.listening_port(processes.find(_server_of(plan.owner))):
                endpoint = Endpoint(url=f"http://127.0.0.1:{port}", model=model)
                seconds = min(30, max(1, deadline.remaining_seconds))
                try:
                    blocking(ping_once(self.client(endpoint), seconds))
                except TransientError as error:
                    waiting_for = f"a first completion ({error.message.rstrip('.')})"
                else:
                    _children.pop(plan.owner, None)
                    return endpoint
            try:
                deadline.sleep(0.25, waiting_for)
            except DeadlineError as error:
                tail = self.log_tail(plan.owner)
                raise DeadlineError(error.message, error.remedy, tail) from error

    def client(self, endpoint: Endpoint) -> EngineClient:
        return self.engine.client(Connection(endpoint.url), endpoint.model)

    def probe(self, owner: AttemptRef, endpoint: Endpoint, timeout_seconds: float) -> ProbeResult:
        """Requests queue here, so a server that is computing is busy however long it takes."""
        running = processes.find(_server_of(owner))
        before = processes.cpu_seconds(running)
        try:
            blocking(ping_once(self.client(endpoint), timeout_seconds))
        except TransientError as error:
            is_busy = processes.cpu_seconds(running) - before > _BUSY_CORES * timeout_seconds
            return ProbeResult(state="busy" if is_busy else "failing", message=error.message)
        return ProbeResult(state="healthy")

    def restart_service(self, plan: Plan, specification: str, deadline: Deadline) -> Endpoint:
        self.delete_service(plan.owner, deadline)
        self.ensure_service(plan, specification, deadline)
        return self.wait_until_ready(plan, deadline)

    def log_tail(self, owner: AttemptRef) -> list[str]:
        try:
            return _log_path(owner).read_text(errors="replace").splitlines()[-LOG_TAIL_LINES:]
        except OSError:
            return []

    def delete_uploader(self, owner: AttemptRef, deadline: Deadline) -> bool:
        return uploader.stop(owner, deadline)

    def delete_service(self, owner: AttemptRef, deadline: Deadline) -> bool:
        existed = processes.stop(_server_of(owner), deadline)
        _children.pop(owner, None)
        _log_path(owner).unlink(missing_ok=True)
        return existed

    def resources(self, installation: str) -> list[Resource]:
        started: dict[Mark, float] = {}
        for mark, process in processes.marked():
            if mark.owner.installation == installation:
                with suppress(psutil.NoSuchProcess):
                    started.setdefault(mark, process.create_time())
        return [
            Resource(kind=mark.kind, owner=mark.owner, created_at=datetime.fromtimestamp(at, UTC))
            for mark, at in started.items()
        ]

    def diagnose(self) -> list[Finding]:
        if self._has_engine():
            return [Finding(check="engine", ok=True, message="The model server is installed.")]
        message = "The `local` extra is not installed."
        return [Finding(check="engine", ok=False, message=message, fix=_INSTALL)]

    def _has_engine(self) -> bool:
        return bool(self._settings.local.template) or all(map(find_spec, ("torch", "transformers")))

    def _placement(self, plan: Plan) -> Placement:
        return Placement(str(StoredSet.of(plan, self._settings).local_path))


def _server_of(owner: AttemptRef) -> Mark:
    return Mark(kind="service", owner=owner)


def _start_server(owner: AttemptRef, launch: LaunchSpec) -> subprocess.Popen[bytes]:
    path = _log_path(owner)
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as output:
        environment = without_secrets(os.environ) | launch.environment
        return processes.start(_server_of(owner), launch.command, environment, output)


def _log_path(owner: AttemptRef) -> Path:
    return home() / "servers" / f"{owner.submission_id}-{owner.attempt}.log"
