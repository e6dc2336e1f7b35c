"""`transformers serve` as an `Engine`."""

import logging
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

from corral.basics.errors import PermanentError, RefusedError, how_to_install
from corral.basics.templates import render_template
from corral.engines.cpu_fit import fit_memory
from corral.engines.engine import Endpoint
from corral.engines.hardware_needs import HardwareNeeds
from corral.engines.json_requests import Connection
from corral.engines.launch import Placement
from corral.engines.support import Support
from corral.engines.transformers.client import TransformersClient
from corral.engines.transformers.fit import fit_layers
from corral.engines.transformers.support import transformers_support
from corral.spec.plan import Fit, Plan
from corral.spec.settings.hardware import Gpu, LocalSettings, PreflightPolicy

_TAIL_LINES = 15

log = logging.getLogger(__name__)


@dataclass
class TransformersEngine:
    gpu: Gpu
    policy: PreflightPolicy
    settings: LocalSettings
    name = "transformers"

    @property
    def support(self) -> Support:
        return transformers_support().amended(self.policy)

    def require_installed(self) -> str:
        if self.settings.template:
            return "The server of local.template"
        if not all(map(find_spec, ("torch", "transformers"))):
            message = "Serving on this machine needs the `local` extra."
            raise PermanentError(message, how_to_install("local"))
        return f"transformers {version('transformers')}"

    def fit(self, needs: HardwareNeeds, gpus: int | None) -> Fit:
        if needs.quantization != "none" and not find_spec("compressed_tensors"):
            raise RefusedError(
                f"Serving {needs.quantization} here needs the compressed-tensors package.",
                how_to_install("quantize"),
            )
        if self.gpu.per_node:
            return fit_layers(needs, self.gpu, self.policy, gpus or 1)
        if gpus:
            log.warning("This machine serves on the CPU, so the GPU count is ignored.")
        return fit_memory(needs, self.settings.dtype)

    def excerpt(self, log: Sequence[str]) -> list[str]:
        return list(log[-_TAIL_LINES:])

    def served_name(self, plan: Plan, placement: Placement) -> str:
        return placement.weights

    def client(self, connection: Connection, endpoint: Endpoint, store: Path) -> TransformersClient:
        return TransformersClient(connection, endpoint.model)

    def render_launch(self, plan: Plan, placement: Placement) -> str:
        """It reads only folders, and always listens on a free port of 127.0.0.1."""
        return render_template(
            self.settings.template or Path(__file__).with_name("launch.yaml.j2").read_text(),
            python=sys.executable,
            model_path=placement.weights,
            dtype="auto" if plan.fit.gpus else self.settings.dtype,
            threads=self.settings.threads,
            trust_remote_code=plan.checkpoint.needs_remote_code,
        )
