"""Fitting a model in this machine's memory, without a GPU."""

import math
from dataclasses import replace

from corral.basics.errors import RefusedError
from corral.engines.hardware_needs import GIB, PROCESS_BYTES, HardwareNeeds, gib
from corral.spec.plan import Fit


def fit_memory(
    needs: HardwareNeeds, dtype: str, sequences: int = 1, process_bytes: int = PROCESS_BYTES
) -> Fit:
    """The cache holds the longest sequence, or this many usual ones. Quantized weights are
    expanded to `dtype`."""
    free_bytes = needs.machine_bytes
    value_bytes = 4 if dtype == "float32" else 2
    weights_bytes = needs.checkpoint.num_parameters * value_bytes
    adapter_bytes = 2 * needs.adapter_bytes(value_bytes=value_bytes)  # As read, and in a slot.
    spare_bytes = free_bytes - weights_bytes - adapter_bytes - process_bytes
    context_tokens = needs.context_within(spare_bytes, value_bytes=value_bytes)
    kv_bytes = replace(needs, tokens=context_tokens).sequence_bytes(value_bytes=value_bytes)
    usual_bytes = sequences * needs.sequence_bytes(value_bytes=value_bytes)
    kv_bytes = max(kv_bytes, min(usual_bytes, spare_bytes))
    server_bytes = weights_bytes + adapter_bytes + kv_bytes + process_bytes
    memory_bytes = max(server_bytes, 0 if needs.is_stored else needs.quantizer_memory_bytes)
    adapters = f" + adapters {gib(adapter_bytes)}" if adapter_bytes else ""
    arithmetic = (
        f"Memory: weights as {dtype} {gib(weights_bytes)}{adapters} + KV cache {gib(kv_bytes)} + "
        f"process {gib(process_bytes)} = {gib(server_bytes)} GiB, of {gib(free_bytes)} free.",
        needs.explain_context(context_tokens),
    )
    if memory_bytes > free_bytes:
        halved = value_bytes == 4 and memory_bytes - weights_bytes // 2 <= free_bytes
        raise RefusedError(
            f"The model needs {gib(memory_bytes)} GiB of memory, and this machine has "
            f"{gib(free_bytes)} GiB available.",
            "Set local.dtype to bfloat16 in a cluster file, which halves the weights."
            if halved
            else "End other programs, choose a smaller model, or name a GPU cluster with "
            "--cluster. Quantizing saves no memory on a CPU.",
            arithmetic[:1],
        )
    return Fit(
        gpus=0,
        max_model_len=context_tokens,
        lowered_from=needs.context_tokens if context_tokens < needs.context_tokens else 0,
        max_num_seqs=sequences,
        host_memory_gib=math.ceil(server_bytes / GIB),
        shared_memory_gib=0,
        ephemeral_storage_gib=0,
        memory_bytes=server_bytes,
        kv_cache_bytes=kv_bytes,
        arithmetic=arithmetic,
    )
