"""Deciding how to quantize a model, from its tensor headers and without torch."""

import math
import re
from functools import cache
from typing import NamedTuple

from corral.basics.errors import RefusedError
from corral.basics.remedies import Option, Remedy
from corral.checkpoints.headers import Tensors
from corral.engines.vllm.loading import INDEXER
from corral.spec.submission import Quantization
from corral.spec.weight_sets import GROUP_SIZES, Recipe, WeightSet

# Part of a quantized set's digest. It is the pin of the `quantize` extra.
TOOL_VERSION = "0.15.0"

# Patterns, not names: the result's config carries them, and each server renames modules a little.
_KEPT = (
    r".*(lm_head|embed_out|output_layer|shared_head\.head)$",
    r"(.*\.)?(output|wte|wpe)$",
    r".*embed.*",
    r".*\.(gate|router|shared_expert_gate)(\..*)?$",
    r".*(vision|visual|audio|projector|connector|mlp1\.).*",
)
_KEPT_MODULE = re.compile("|".join(_KEPT))

_NUMBER = re.compile(r"\.\d+\.")
_NAME = re.compile(r"[!-~]{1,300}")
_MAX_PATTERNS = 100


class QuantizationScope(NamedTuple):
    """What quantizing a model would touch."""

    ignore: tuple[str, ...] = ()
    weights: frozenset[str] = frozenset()
    common_width: int = 0
    """The largest number that divides the input width of all those weights."""
    obstacle: str = ""


def quantization_scope(tensors: Tensors, model_type: object) -> QuantizationScope:
    patterns: set[str] = set()
    weights: set[str] = set()
    is_kept = cache(_KEPT_MODULE.match)  # Slow, and the same for every layer and expert.
    for name, tensor in tensors.items():
        module, _, leaf = name.rpartition(".")
        if not _NAME.fullmatch(name) or len(patterns) > _MAX_PATTERNS:
            return QuantizationScope(obstacle="its tensors have names unlike a language model's")
        if leaf != "weight" and len(tensor.shape) != 3:
            continue
        if is_kept(_NUMBER.sub(".0.", module)) or module.endswith("norm"):
            continue
        if ".indexer." in name:
            patterns.add(INDEXER)  # Not among _KEPT, which are part of every recipe's digest.
            continue
        if len(tensor.shape) == 3 and re.search("expert|moe|gate_up_proj|down_proj", name):
            return QuantizationScope(obstacle="it stores all experts of a layer in one tensor")
        if leaf == "weight" and len(tensor.shape) == 2:
            weights.add(name)
        elif leaf == "weight":  # A norm or a convolution, which llmcompressor would stop at.
            patterns.add(re.sub(r"\d+", r"\\d+", re.escape(module)) + "$")
    if not weights or model_type in ("gpt2", "openai-gpt"):
        return QuantizationScope(obstacle="it is not built of linear layers")
    return QuantizationScope(
        tuple(f"re:{pattern}" for pattern in (*_KEPT, *sorted(patterns))),
        frozenset(weights),
        math.gcd(*(tensors[name].columns for name in weights)),
    )


def with_recipes(
    weights: WeightSet, found: QuantizationScope, mode: Quantization
) -> list[WeightSet]:
    """The best first. Smaller groups take more room, but can be split across more GPUs."""
    if mode == "none":
        return [weights]
    sizes = [None] if mode == "fp8" else [n for n in GROUP_SIZES if found.common_width % n == 0]
    if found.obstacle or not sizes:
        uneven = f"the widths of its layers are not all multiples of {GROUP_SIZES[-1]}"
        instead = Option("quantization", "none" if found.obstacle else "fp8")
        raise RefusedError(
            f"{weights.repo} cannot be quantized to {mode}: {found.obstacle or uneven}.",
            Remedy("Use ", instead, ", or submit a checkpoint that is already quantized."),
        )
    recipe = Recipe(mode=mode, tool_version=TOOL_VERSION, ignore=found.ignore)
    return [weights.replace(recipe=recipe.replace(group_size=size)) for size in sizes]
