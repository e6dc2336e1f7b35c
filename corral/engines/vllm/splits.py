"""vLLM's rules for splitting a model across GPUs (tensor parallelism)."""

import math
from collections.abc import Iterator

from corral.engines.hardware_needs import HardwareNeeds

# For routed experts in these methods, vLLM cuts groups and blocks smaller as it loads them.
_REGROUPED_METHODS = ("fp8", "gptq", "awq", "auto-round")
_SMALLEST_GROUP = 32


def split_problem(needs: HardwareNeeds, gpus: int, vocabulary_padding: int) -> str | None:
    """Why vLLM cannot split the model across this many GPUs, if it cannot."""
    return next(_problems(needs, gpus, vocabulary_padding), None) if gpus > 1 else None


def _problems(needs: HardwareNeeds, gpus: int, padding: int) -> Iterator[str]:
    checkpoint, shape = needs.checkpoint, needs.checkpoint.shape
    if shape.heads % gpus:
        yield f"{shape.heads} attention heads do not divide by {gpus}"
    for cache in shape.kv_caches:
        if cache.heads % gpus and gpus % cache.heads:
            yield f"{cache.heads} KV heads neither divide by {gpus} nor divide it"
    if (padded := math.ceil(shape.vocabulary / padding) * padding) % gpus:
        yield f"the vocabulary, padded to {padded:,}, does not divide by {gpus}"
    group = checkpoint.block_size or needs.group_size
    scheme = "block FP8" if checkpoint.block_size else needs.quantization
    method = checkpoint.quant_method or checkpoint.quantization
    for part, width in (
        ("expert", shape.expert_width),
        ("shared expert", shape.shared_expert_width),
        ("feed-forward", shape.ffn_width),
        ("attention", 0 if shape.latent_dim else shape.heads * shape.head_dim),
    ):
        unit = 0 if part in checkpoint.plain_parts else group
        if part == "expert" and method in _REGROUPED_METHODS:
            unit = min(unit, _SMALLEST_GROUP)
        if width % (gpus * (unit or 1)):
            whole = f"a multiple of {unit}, which {scheme} needs" if unit else "whole"
            yield f"{part} width {width} / {gpus} is not {whole}"
