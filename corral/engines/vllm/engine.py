"""vLLM as an `Engine`, with its arguments and environment."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from corral.basics.errors import RefusedError
from corral.basics.templates import render_template
from corral.engines.cpu_fit import fit_memory
from corral.engines.engine import Endpoint
from corral.engines.hardware_needs import GIB, HardwareNeeds
from corral.engines.json_requests import Connection
from corral.engines.launch import Placement
from corral.engines.support import Support
from corral.engines.vllm.adapter_client import AdapterClient
from corral.engines.vllm.client import VllmClient
from corral.engines.vllm.fit import fit_gpus, fit_share
from corral.engines.vllm.logs import excerpt
from corral.engines.vllm.support import vllm_support
from corral.engines.vllm.version import require_version
from corral.spec.plan import ChatSetup, Fit, Plan
from corral.spec.settings.hardware import Gpu, LocalSettings, PreflightPolicy
from corral.spec.settings.replies import MAX_STOPPING_WORDS

PROGRAM = ("vllm", "serve")
_STREAMER_THREADS = 32  # The best that its makers measured. Its default is 8.
_CPU_PROCESSES_BYTES = 3 * GIB  # The API server, the engine's core and its worker.
_CPU_CACHE_MARGIN_BYTES = GIB // 16
_ON_ONE_MACHINE = {
    # Its processes find each other over the network unless they are told otherwise.
    "VLLM_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
    "NCCL_SOCKET_IFNAME": "lo",
    # They rename themselves, which would overwrite the mark that Corral finds them by.
    "SPT_NOENV": "1",
}


@dataclass
class VllmEngine:
    gpu: Gpu
    policy: PreflightPolicy
    local: LocalSettings | None = None
    """If it runs on this machine, where it shares cards with others."""
    name = "vllm"

    @property
    def support(self) -> Support:
        return vllm_support(self.gpu.vendor).amended(self.policy)

    def require_installed(self) -> str:
        return f"vLLM {require_version(self._program)}"

    def fit(self, needs: HardwareNeeds, gpus: int | None) -> Fit:
        bare = self._fit(replace(needs, adapter_slots=0), gpus)
        # On a CPU, slots slow down every token of the base, and turn compilation off.
        wants_slots = needs.adapter_slots and (bare.gpus or needs.has_adapter)
        with suppress(RefusedError):
            if wants_slots and self._fit(needs, None).gpus <= bare.gpus:
                fit, slots = self._fit(needs, gpus), needs.adapter_slots
                if fit.max_model_len == bare.max_model_len:
                    return fit.replace(adapter_slots=slots, adapter_rank=needs.adapter_rank)
        return bare

    def excerpt(self, log: Sequence[str]) -> list[str]:
        return excerpt(log)

    def served_name(self, plan: Plan, placement: Placement) -> str:
        return plan.owner.name

    def client(self, connection: Connection, endpoint: Endpoint, store: Path) -> VllmClient:
        if endpoint.adapter:
            return AdapterClient(connection, store / endpoint.adapter)
        return VllmClient(connection, endpoint.model)

    def render_launch(self, plan: Plan, placement: Placement) -> str:
        streams = placement.weights.startswith("s3://")
        drain_seconds = placement.drain_seconds
        command = [
            *(*self._program, PROGRAM[1]),
            placement.weights,
            f"--load-format={'runai_streamer' if streams else 'safetensors'}",
            f"--served-model-name={self.served_name(plan, placement)}",
            *_listening_arguments(placement),
            f"--tensor-parallel-size={plan.fit.gpus or 1}",
            f"--max-model-len={plan.fit.max_model_len}",
            f"--max-num-seqs={plan.fit.max_num_seqs}",
            *self._memory_arguments(plan.fit),
            # Each request carries the model's sampling. Its file would also limit replies' length.
            "--generation-config=vllm",
            *chat_arguments(plan.chat),
            *(_adapter_arguments(plan.fit) if plan.fit.adapter_slots else ()),
            *(["--trust-remote-code"] if plan.checkpoint.needs_remote_code else []),
            *([f"--shutdown-timeout={drain_seconds}"] if drain_seconds else []),
            *(self.local.engine_arguments if self.local else ()),
        ]
        environment = {
            "HF_HUB_OFFLINE": "1",
            "VLLM_NO_USAGE_STATS": "1",
            "VLLM_MAX_STOP_STRINGS": str(2 * MAX_STOPPING_WORDS),  # Its own and a request's.
            **({"VLLM_ALLOW_RUNTIME_LORA_UPDATING": "1"} if plan.fit.adapter_slots else {}),
            **(_streamer_variables(plan, placement) if streams else {}),
            **(_ON_ONE_MACHINE if self.local else {}),
        }
        spec = {"command": command, "environment": environment, "socket": bool(placement.socket)}
        return render_template("{{ spec }}", spec=spec)

    @property
    def _program(self) -> tuple[str, ...]:
        return self.local.vllm_command if self.local else PROGRAM[:1]

    def _fit(self, needs: HardwareNeeds, gpus: int | None) -> Fit:
        if not self.local:
            return fit_gpus(needs, self.gpu, self.policy, gpus)
        if self.gpu.per_node:
            return fit_share(needs, self.gpu, self.policy, gpus)
        sequences = needs.requests * needs.best_of
        return fit_memory(needs, self.local.dtype, sequences, _CPU_PROCESSES_BYTES)

    def _memory_arguments(self, fit: Fit) -> list[str]:
        if self.local and not fit.gpus:
            # It takes whole blocks of the cache, and keeps one for itself.
            cache_bytes = int(fit.kv_cache_bytes * 1.1) + _CPU_CACHE_MARGIN_BYTES
            return [f"--dtype={self.local.dtype}", f"--kv-cache-memory-bytes={cache_bytes}"]
        share = round(self.policy.gpu_memory_utilization * fit.card_share, 4)
        return [f"--gpu-memory-utilization={share}"]


def _listening_arguments(placement: Placement) -> list[str]:
    if placement.socket:
        return [f"--uds={placement.socket}"]
    return [f"--host={placement.host}", f"--port={placement.port}"]


def _adapter_arguments(fit: Fit) -> list[str]:
    return [
        "--enable-lora",
        f"--max-loras={fit.adapter_slots}",
        f"--max-lora-rank={fit.adapter_rank}",
        "--trust-request-chat-template",  # For an adapter's own. No gateway passes a client's on.
    ]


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
