"""Fitting a model in this machine's memory, without a GPU."""

import contextlib
import math
from dataclasses import replace
from pathlib import Path

import psutil

from corral.basics.errors import RefusedError
from corral.engines.hardware_needs import GIB, PROCESS_BYTES, HardwareNeeds, gib
from corral.spec.plan import Fit

_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def free_memory_bytes() -> int:
    memory_bytes: int = psutil.virtual_memory().available
    with contextlib.suppress(OSError, ValueError):  # No container, or one without a limit.
        memory_bytes = min(memory_bytes, int(_CONTAINER_LIMIT.read_text()))
    return memory_bytes


def fit_memory(needs: HardwareNeeds, free_bytes: int, dtype: str) -> Fit:
    """On a CPU, quantized weights are expanded to `dtype`, and requests run one at a time."""
    value_bytes = 4 if dtype == "float32" else 2
    weights_bytes = needs.checkpoint.num_parameters * value_bytes
    spare_bytes = free_bytes - weights_bytes - PROCESS_BYTES
    context_tokens = needs.context_within(spare_bytes, value_bytes=value_bytes)
    kv_bytes = replace(needs, tokens=context_tokens).sequence_bytes(value_bytes=value_bytes)
    server_bytes = weights_bytes + kv_bytes + PROCESS_BYTES
    memory_bytes = max(server_bytes, 0 if needs.is_stored else needs.quantizer_memory_bytes)
    arithmetic = (
        f"Memory: weights as {dtype} {gib(weights_bytes)} + KV cache {gib(kv_bytes)} + process "
        f"{gib(PROCESS_BYTES)} = {gib(server_bytes)} GiB, of {gib(free_bytes)} free.",
        needs.explain_context(context_tokens),
    )
    if memory_bytes > free_bytes:
        halved = value_bytes == 4 and memory_bytes - weights_bytes // 2 <= free_bytes
        raise RefusedError(
            f"The model needs {gib(memory_bytes)} GiB of memory, and this machine has "
            f"{gib(free_bytes)} GiB available.",
            "Set local.dtype to bfloat16 in a cluster file, which halves the weights."
            if halved
            else "Deactivate other models, choose a smaller one, or name a GPU cluster with "
            "--cluster. Quantizing saves no memory on a CPU.",
            arithmetic[:1],
        )
    return Fit(
        gpus=0,
        max_model_len=context_tokens,
        lowered_from=needs.context_tokens if context_tokens < needs.context_tokens else 0,
        max_num_seqs=1,
        host_memory_gib=math.ceil(server_bytes / GIB),
        shared_memory_gib=0,
        ephemeral_storage_gib=0,
        arithmetic=arithmetic,
    )
