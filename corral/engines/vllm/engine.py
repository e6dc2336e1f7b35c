"""vLLM as an `Engine`, with its arguments and environment."""

import json
from collections.abc import Iterator
from dataclasses import dataclass

from corral.basics.templates import render_template
from corral.engines.hardware_needs import GIB, HardwareNeeds
from corral.engines.json_requests import Connection
from corral.engines.launch import Placement
from corral.engines.support import Support
from corral.engines.vllm.client import VllmClient
from corral.engines.vllm.fit import fit_gpus
from corral.engines.vllm.support import vllm_support
from corral.spec.plan import ChatSetup, Fit, Plan
from corral.spec.settings.hardware import Gpu, PreflightPolicy
from corral.spec.settings.replies import MAX_STOPPING_WORDS

PROGRAM = ("vllm", "serve")
_STREAMER_THREADS = 32  # The best that its makers measured. Its default is 8.


@dataclass
class VllmEngine:
    gpu: Gpu
    policy: PreflightPolicy
    name = "vllm"

    @property
    def support(self) -> Support:
        return vllm_support(self.gpu.vendor).amended(self.policy)

    def fit(self, needs: HardwareNeeds, gpus: int | None) -> Fit:
        return fit_gpus(needs, self.gpu, self.policy, gpus)

    def served_name(self, plan: Plan, placement: Placement) -> str:
        return plan.owner.name

    def client(self, connection: Connection, model: str) -> VllmClient:
        return VllmClient(connection, model)

    def render_launch(self, plan: Plan, placement: Placement) -> str:
        streams = placement.weights.startswith("s3://")
        drain_seconds = placement.drain_seconds
        command = [
            *PROGRAM,
            placement.weights,
            f"--load-format={'runai_streamer' if streams else 'safetensors'}",
            f"--served-model-name={self.served_name(plan, placement)}",
            f"--host={placement.host}",
            f"--port={placement.port}",
            f"--tensor-parallel-size={plan.fit.gpus}",
            f"--max-model-len={plan.fit.max_model_len}",
            f"--max-num-seqs={plan.fit.max_num_seqs}",
            f"--gpu-memory-utilization={self.policy.gpu_memory_utilization}",
            # Each request carries the model's sampling. Its file would also limit replies' length.
            "--generation-config=vllm",
            *chat_arguments(plan.chat),
            *(["--trust-remote-code"] if plan.checkpoint.needs_remote_code else []),
            *([f"--shutdown-timeout={drain_seconds}"] if drain_seconds else []),
        ]
        environment = {
            "HF_HUB_OFFLINE": "1",
            "VLLM_NO_USAGE_STATS": "1",
            "VLLM_MAX_STOP_STRINGS": str(2 * MAX_STOPPING_WORDS),  # Its own and a request's.
            **(_streamer_variables(plan, placement) if streams else {}),
        }
        return render_template("{{ spec }}", spec={"command": command, "environment": environment})


def chat_arguments(chat: ChatSetup) -> Iterator[str]:
    if chat.tool_parser:
        yield from ("--enable-auto-tool-choice", f"--tool-call-parser={chat.tool_parser}")
    if chat.reasoning_parser:
        yield f"--reasoning-parser={chat.reasoning_parser}"
    if chat.towers == "unloaded":
        yield "--language-model-only"
    if chat.towers == "vision":
        # The gateway passes on only images that a request holds. No host has this name.
        yield "--allowed-media-domains=none.invalid"
        yield f"--limit-mm-per-prompt={json.dumps({'video': 0, 'audio': 0})}"


def _streamer_variables(plan: Plan, placement: Placement) -> dict[str, str]:
    return placement.store_variables | {
        "RUNAI_STREAMER_S3_USE_VIRTUAL_ADDRESSING": f"{placement.uses_virtual_buckets:d}",
        "RUNAI_STREAMER_CONCURRENCY": str(_STREAMER_THREADS),
        # Unless it is capped, each GPU's buffer takes up to 40 GB. It must hold the largest tensor.
        "RUNAI_STREAMER_MEMORY_LIMIT": str(max(GIB, plan.weights.largest_file_bytes)),
    }
