"""`transformers serve` as an `Engine`."""

import logging
import sys
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from corral.basics.errors import RefusedError, how_to_install
from corral.basics.templates import render_template
from corral.engines.hardware_needs import HardwareNeeds
from corral.engines.json_requests import Connection
from corral.engines.launch import Placement
from corral.engines.support import Support
from corral.engines.transformers.client import TransformersClient
from corral.engines.transformers.fit import fit_memory, free_memory_bytes
from corral.engines.transformers.support import transformers_support
from corral.spec.plan import Fit, Plan
from corral.spec.settings.hardware import LocalSettings, PreflightPolicy

log = logging.getLogger(__name__)


@dataclass
class TransformersEngine:
    settings: LocalSettings
    policy: PreflightPolicy
    name = "transformers"

    @property
    def support(self) -> Support:
        return transformers_support().amended(self.policy)

    def fit(self, needs: HardwareNeeds, gpus: int | None) -> Fit:
        if gpus:
            log.warning("A local cluster serves on the CPU, so the GPU count is ignored.")
        if needs.quantization != "none" and not find_spec("compressed_tensors"):
            raise RefusedError(
                f"Serving {needs.quantization} here needs the compressed-tensors package.",
                how_to_install("quantize"),
            )
        return fit_memory(needs, free_memory_bytes(), self.settings.dtype)

    def served_name(self, plan: Plan, placement: Placement) -> str:
        return placement.weights

    def client(self, connection: Connection, model: str) -> TransformersClient:
        return TransformersClient(connection, model)

    def render_launch(self, plan: Plan, placement: Placement) -> str:
        """It reads only folders, and always listens on a free port of 127.0.0.1."""
        return render_template(
            self.settings.template or Path(__file__).with_name("launch.yaml.j2").read_text(),
            python=sys.executable,
            model_path=placement.weights,
            dtype=self.settings.dtype,
            threads=self.settings.threads,
            trust_remote_code=plan.checkpoint.needs_remote_code,
        )
