"""The `local` cluster: `transformers serve` and the uploader as processes on this machine."""

import logging
import os
import subprocess
import sys
from collections.abc import Callable, Hashable
from contextlib import closing, suppress
from datetime import UTC, datetime
from importlib.util import find_spec
from pathlib import Path

import psutil
from pydantic import Field, SecretStr

from corral.basics.clock import Deadline
from corral.basics.documents import parse_document, validate
from corral.basics.errors import (
    DeadlineError,
    PermanentError,
    RefusedError,
    TransientError,
    how_to_install,
)
from corral.basics.home import home
from corral.basics.redaction import without_secrets
from corral.basics.values import Value
from corral.checkpoints.recipes import TOOL_VERSION
from corral.clusters.cluster import Pulse, Resource
from corral.clusters.findings import Finding
from corral.clusters.hardware_needs import HardwareNeeds
from corral.clusters.local import processes, uploader
from corral.clusters.local.fit import fit_machine, measure_machine
from corral.clusters.local.processes import Mark
from corral.clusters.templates import render_template
from corral.engines.engine import Endpoint, Engine
from corral.engines.json_requests import Address
from corral.engines.transformers import UNSUPPORTED_PARAMS, TransformersEngine
from corral.spec.plan import Fit, Owner, Plan
from corral.spec.settings.cluster import ClusterSettings
from corral.spec.weight_sets import MANIFEST_NAME
from corral.weights.quantize import require_quantizer
from corral.weights.stored import StoredSet

LOG_TAIL_LINES = 15
_BUSY_CORES = 0.05  # An idle server takes a tenth of this.
_TEMPLATE = Path(__file__).with_name("launch.yaml.j2")
_INSTALL = how_to_install("local")

log = logging.getLogger(__name__)


class Launch(Value):
    command: tuple[str, ...] = Field(min_length=1)
    environment: dict[str, str] = Field(default_factory=dict)


class LocalCluster:
    place: Hashable = "this machine"
    hardware = "local"
    ignored_params: tuple[str, ...] = UNSUPPORTED_PARAMS
    outlives_restarts = False
    replicas = most_replicas = 1

    def __init__(self, settings: ClusterSettings) -> None:
        self._settings = settings
        self.engine_settings: object = settings.local, settings.store.url, settings.store.endpoint

    def fit(self, needs: HardwareNeeds, stored: StoredSet, gpus: int | None) -> Fit:
        if gpus:
            log.warning("A local cluster serves on the CPU, so the GPU count is ignored.")
        is_stored = (stored.local_path / MANIFEST_NAME).exists()
        if needs.mode != "none" and not is_stored:
            require_quantizer(TOOL_VERSION)
        if needs.quantization != "none" and not find_spec("compressed_tensors"):
            raise RefusedError(
                f"Serving {needs.quantization} here needs the compressed-tensors package.",
                how_to_install("quantize"),
            )
        return fit_machine(
            needs,
            measure_machine(stored.local_path),
            self._settings.local.dtype,
            is_stored=is_stored,
        )

    def gpus_held(self, plan: Plan) -> int:
        return 1  # There is no GPU to count, so the budget counts models.

    def preview(self, plan: Plan) -> list[str]:
        return [self.render(plan)]

    def dry_run(self, plan: Plan) -> None:
        if not self._has_engine():
            raise PermanentError("Serving on this machine needs the `local` extra.", _INSTALL)
        _launch(self.render(plan))

    def run_uploader(
        self,
        plan: Plan,
        on_line: Callable[[str], None],
        deadline: Deadline,
        hub_token: SecretStr | None = None,
    ) -> None:
        uploader.run(plan, self._settings, on_line, deadline, hub_token)

    def can_start_early(self, plan: Plan) -> bool:
        return False

    def render(self, plan: Plan, *, early: bool = False) -> str:
        local = self._settings.local
        return render_template(
            local.template or _TEMPLATE.read_text(),
            python=sys.executable,
            model_path=str(StoredSet.of(plan, self._settings).local_path),
            dtype=local.dtype,
            threads=local.threads,
            trust_remote_code=plan.checkpoint.needs_remote_code,
        )

    def start_service(self, plan: Plan, specification: str, deadline: Deadline) -> Endpoint:
        mark, weights = Mark(kind="service", owner=plan.owner), StoredSet.of(plan, self._settings)
        child = None
        if not processes.find(mark):
            weights.fetch(deadline)
            child = _start_server(mark, _launch(specification))
            log.info("Started the model server; waiting for its first completion.")
        try:
            return self._wait_until_ready(mark, child, str(weights.local_path), deadline)
        except DeadlineError as error:
            raise DeadlineError(error.message, error.remedy, self.log_tail(plan.owner)) from error

    def engine(self, endpoint: Endpoint) -> Engine:
        return TransformersEngine(Address(endpoint.url), endpoint.model)

    def pulse(self, owner: Owner, endpoint: Endpoint, timeout_seconds: float) -> Pulse:
        """Requests queue here, so a server that is computing is busy however long it takes."""
        running = processes.find(Mark(kind="service", owner=owner))
        before = processes.cpu_seconds(running)
        try:
            with closing(self.engine(endpoint)) as engine:
                engine.ping(timeout_seconds)
        except TransientError as error:
            is_busy = processes.cpu_seconds(running) - before > _BUSY_CORES * timeout_seconds
            return Pulse(state="busy" if is_busy else "failing", message=error.message)
        return Pulse(state="healthy")

    def restart_service(
        self, plan: Plan, specification: str, deadline: Deadline
    ) -> Endpoint | None:
        self.delete_service(plan.owner, deadline)
        return self.start_service(plan, specification, deadline)

    def scale(self, owner: Owner, replicas: int, deadline: Deadline) -> None:
        assert replicas == self.most_replicas

    def log_tail(self, owner: Owner) -> list[str]:
        try:
            return _log_path(owner).read_text(errors="replace").splitlines()[-LOG_TAIL_LINES:]
        except OSError:
            return []

    def delete_uploader(self, owner: Owner, deadline: Deadline) -> bool:
        return uploader.stop(owner, deadline)

    def delete_service(self, owner: Owner, deadline: Deadline) -> bool:
        existed = processes.stop(Mark(kind="service", owner=owner), deadline)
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

    def _wait_until_ready(
        self, mark: Mark, child: subprocess.Popen[bytes] | None, model: str, deadline: Deadline
    ) -> Endpoint:
        waiting_for = "the model server to listen"
        while True:
            running = processes.find(mark)
            if child.poll() is not None if child else not running:
                ending = processes.ending(child.returncode) if child else "vanished"
                raise PermanentError(
                    f"The model server {ending} before it was ready.",
                    "See its last lines, above. If it was killed, check this machine's memory.",
                    self.log_tail(mark.owner),
                )
            if port := processes.listening_port(running):
                endpoint = Endpoint(url=f"http://127.0.0.1:{port}", model=model)
                try:
                    with closing(self.engine(endpoint)) as engine:
                        engine.ping(min(30, max(1, deadline.remaining_seconds)))
                    return endpoint
                except TransientError as error:
                    waiting_for = f"a first completion ({error.message.rstrip('.')})"
            deadline.sleep(0.25, waiting_for)


def _launch(specification: str) -> Launch:
    source = "The launch specification"
    return validate(Launch, parse_document(specification.encode(), source), source)


def _start_server(mark: Mark, launch: Launch) -> subprocess.Popen[bytes]:
    path = _log_path(mark.owner)
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as output:
        environment = without_secrets(os.environ) | launch.environment
        return processes.start(mark, launch.command, environment, output)


def _log_path(owner: Owner) -> Path:
    return home() / "servers" / f"{owner.submission_id}-{owner.attempt}.log"
