"""Fitting a model on GPUs that transformers fills one after the other, with whole layers."""

import math
from dataclasses import replace

from corral.basics.errors import RefusedError
from corral.engines.hardware_needs import GIB, PROCESS_BYTES, HardwareNeeds, gib
from corral.spec.plan import Fit
from corral.spec.settings.hardware import Gpu, PreflightPolicy


def fit_layers(needs: HardwareNeeds, gpu: Gpu, policy: PreflightPolicy, least: int = 1) -> Fit:
    """Requests run one at a time, and quantized weights are expanded to 16 bits."""
    usable_bytes = int(gpu.memory_gib * GIB * policy.gpu_memory_utilization)
    overhead_bytes = int(policy.gpu_overhead_gib * GIB)
    weights_bytes = needs.checkpoint.num_parameters * 2
    fewest = math.ceil(
        (weights_bytes + needs.sequence_bytes()) / max(1, usable_bytes - overhead_bytes)
    )
    gpus = max(least, fewest)
    if gpus > gpu.per_node:
        raise RefusedError(
            f"The model would take {gpus} x {gpu.model}, and this machine has {gpu.per_node}.",
            "Choose a smaller one. With vLLM, quantizing it would save memory.",
        )
    context_tokens = needs.context_within(gpus * (usable_bytes - overhead_bytes) - weights_bytes)
    kv_bytes = replace(needs, tokens=context_tokens).sequence_bytes()
    memory_bytes = usable_bytes if gpus > 1 else weights_bytes + kv_bytes + overhead_bytes
    return Fit(
        gpus=gpus,
        max_model_len=context_tokens,
        lowered_from=needs.context_tokens if context_tokens < needs.context_tokens else 0,
        max_num_seqs=1,
        host_memory_gib=math.ceil((PROCESS_BYTES + needs.largest_file_bytes) / GIB),
        shared_memory_gib=0,
        ephemeral_storage_gib=0,
        memory_bytes=memory_bytes,
        card_share=memory_bytes / usable_bytes,
        arithmetic=(
            f"Weights {gib(weights_bytes)} + KV cache {gib(kv_bytes)} + overhead "
            f"{policy.gpu_overhead_gib:g} each: {gib(memory_bytes)} GiB on {gpus} x {gpu.model}.",
            needs.explain_context(context_tokens),
        ),
    )
