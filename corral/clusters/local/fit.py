"""Fitting a model on this machine, without a GPU."""

import contextlib
import math
import shutil
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import psutil

from corral.basics.errors import RefusedError
from corral.clusters.hardware_needs import GIB, PROCESS_BYTES, HardwareNeeds, gib
from corral.spec.plan import Fit

_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


class Machine(NamedTuple):
    """What a machine has to spare."""

    memory_bytes: int
    disk_bytes: int


def measure_machine(folder: Path) -> Machine:
    """`folder` is where the weights will go, and need not exist yet."""
    memory_bytes = psutil.virtual_memory().available
    with contextlib.suppress(OSError, ValueError):  # No container, or one without a limit.
        memory_bytes = min(memory_bytes, int(_CONTAINER_LIMIT.read_text()))
    existing = next(path for path in (folder, *folder.parents) if path.exists())
    return Machine(memory_bytes, shutil.disk_usage(existing).free)


def fit_machine(needs: HardwareNeeds, machine: Machine, dtype: str, *, is_stored: bool) -> Fit:
    """On a CPU, quantized weights are expanded to `dtype`, and requests run one at a time."""
    value_bytes = 4 if dtype == "float32" else 2
    weights_bytes = needs.checkpoint.num_parameters * value_bytes
    spare_bytes = machine.memory_bytes - weights_bytes - PROCESS_BYTES
    context_tokens = needs.context_within(spare_bytes, value_bytes=value_bytes)
    kv_bytes = replace(needs, tokens=context_tokens).sequence_bytes(value_bytes=value_bytes)
    server_bytes = weights_bytes + kv_bytes + PROCESS_BYTES
    memory_bytes = max(server_bytes, 0 if is_stored else needs.quantizer_memory_bytes)
    disk_bytes = 0 if is_stored else needs.stored_bytes + needs.scratch_bytes
    arithmetic = (
        f"Memory: weights as {dtype} {gib(weights_bytes)} + KV cache {gib(kv_bytes)} + process "
        f"{gib(PROCESS_BYTES)} = {gib(server_bytes)} GiB, of {gib(machine.memory_bytes)} free.",
        f"Disk: {gib(disk_bytes)} GiB more, of {gib(machine.disk_bytes)} free.",
        needs.explain_context(context_tokens),
    )
    if memory_bytes > machine.memory_bytes:
        halved = value_bytes == 4 and memory_bytes - weights_bytes // 2 <= machine.memory_bytes
        raise RefusedError(
            f"The model needs {gib(memory_bytes)} GiB of memory, and this machine has "
            f"{gib(machine.memory_bytes)} GiB available.",
            "Set local.dtype to bfloat16 in a cluster file, which halves the weights."
            if halved
            else "Deactivate other models, choose a smaller one, or name a GPU cluster with "
            "--cluster. Quantizing saves no memory on a CPU.",
            arithmetic[:1],
        )
    if disk_bytes > machine.disk_bytes:
        raise RefusedError(
            f"The model needs {gib(disk_bytes)} GiB of disk, and {gib(machine.disk_bytes)} GiB "
            "are free.",
            "Tear down models that you no longer need, or move CORRAL_HOME or the store to a "
            "larger disk.",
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
