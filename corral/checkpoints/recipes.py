"""Deciding how to quantize a model, from its tensor headers and without torch."""

import math
import re
from functools import cache
from typing import Literal, NamedTuple

from corral.checkpoints.headers import Tensors
from corral.spec.weight_sets import GROUP_SIZES, Recipe

Mode = Literal["fp8", "w4a16"]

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
# vLLM cannot load it quantized. Not among the above, which are part of every recipe's digest.
_INDEXER = r".*\.indexer\..*"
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
            patterns.add(_INDEXER)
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


def plan_recipes(found: QuantizationScope, mode: Mode) -> list[Recipe]:
    """The best first. Smaller groups take more room, but can be split across more GPUs.

    Raises ValueError with the reason if the model cannot be quantized so.
    """
    if found.obstacle:
        raise ValueError(found.obstacle)
    sizes = [size for size in GROUP_SIZES if found.common_width % size == 0]
    if mode == "w4a16" and not sizes:
        raise ValueError(f"the widths of its layers are not all multiples of {GROUP_SIZES[-1]}")
    recipe = Recipe(mode=mode, tool_version=TOOL_VERSION, ignore=found.ignore)
    if mode == "fp8":
        return [recipe]
    return [recipe.model_copy(update={"group_size": size}) for size in sizes]
