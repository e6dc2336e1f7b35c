"""A model's dimensions. Layers can differ, so the tensors say which of them cache, and how much."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from corral.checkpoints.config import TextConfig, layer_kinds, overrides_by_layer
from corral.checkpoints.headers import Tensors
from corral.checkpoints.layout import Layout, modules_of
from corral.spec.plan import Cache, Shape

_KEYS = re.compile(
    r"(?P<block>.*)\.(k_proj|wk|kv_a_proj_with_mqa|wkv_a|qkv_proj|query_key_value|[wW]qkv|c_attn)"
)
_RECURRENT = re.compile(r"(?P<block>.*?)\.(A_log|dt_bias|(\w+_)?conv(1d)?\.weight)")
_EXPERTS = re.compile("expert|moe")
_RECURRENT_KINDS = ("linear_attention", "mamba")
_USUAL_STATE_SIZE = 128
_CONVOLUTION_VALUES = 4  # For each channel, besides its state.


def read_shape(config: dict[str, Any], text: TextConfig, layout: Layout) -> Shape:
    shares_one_head = text.multi_query and not text.new_decoder_architecture
    # A class's defaults can speak of experts that this model does not have.
    has_experts = any(_EXPERTS.search(name) for layer in layout.layers.values() for name in layer)
    expert_width = _least(text.expert_width or text.ffn_width) if has_experts else 0
    shared_width = text.shared_expert_width or _least(text.shared_experts) * expert_width
    shape = Shape(
        layers=text.layers,
        heads=text.heads,
        kv_heads=1 if shares_one_head else _most(text.kv_heads) or text.heads,
        head_dim=text.head_dim or max(1, text.hidden // text.heads),
        latent_dim=text.kv_lora_rank and text.kv_lora_rank + text.qk_rope_head_dim,
        ffn_width=_least(text.ffn_width),
        expert_width=expert_width,
        shared_expert_width=shared_width if has_experts else 0,
        vocabulary=text.vocabulary,
        context_tokens=text.context_tokens,
    )
    return shape.replace(**_memory_of_layers(config, text, layout, shape))


def usual_cache(shape: Shape) -> Cache:
    """What a model caches if every layer has one attention, of the shape's dimensions."""
    if shape.latent_dim:
        return Cache(count=shape.layers, heads=1, head_values=shape.latent_dim)
    return Cache(count=shape.layers, heads=shape.kv_heads, head_values=2 * shape.head_dim)


def _memory_of_layers(
    config: dict[str, Any], text: TextConfig, layout: Layout, shape: Shape
) -> dict[str, Any]:
    found: Counter[tuple[int, int]] = Counter()
    recurrent, overrides = 0, overrides_by_layer(config)
    usual = usual_cache(shape)
    kinds = layer_kinds(config, max(1, text.layers - text.num_kv_shared_layers))
    for number, kind in enumerate(kinds):
        layer = {n: t for n, t in layout.layers.get(number, {}).items() if "expert" not in n}
        with_state = {each["block"] for each in map(_RECURRENT.fullmatch, layer) if each}
        recurrent += kind in _RECURRENT_KINDS or bool(with_state)
        if kind in _RECURRENT_KINDS:
            continue
        own = overrides.get(number, {}).get("head_dim")
        own = own or (kind == "full_attention" and text.global_head_dim)
        head_dim = own if type(own) is int and own > 0 else shape.head_dim
        if caches := list(_caches_in(layer, with_state, shape, head_dim)):
            found.update(caches)
        elif kind == "hybrid":  # It shares another layer's weights, but not its cache.
            found[usual.heads, usual.head_values] += 1
    if not found and recurrent < text.layers:
        return {"caches": (usual,)}  # No attention was recognised.
    # vLLM rounds each cache up to whole pages, which it makes as large as one layer's state.
    states = recurrent + found.total() if recurrent else 0
    return {
        "caches": tuple(Cache(count=n, heads=h, head_values=v) for (h, v), n in found.items()),
        "state_bytes": states * _state_bytes(text),
    }


def _caches_in(
    layer: Tensors, with_state: set[str], shape: Shape, head_dim: int
) -> Iterator[tuple[int, int]]:
    """For each attention, its KV heads and the values that each caches for a token."""
    for keys in filter(None, map(_KEYS.fullmatch, sorted(modules_of(layer)))):
        block = keys["block"]
        if block in with_state or "indexer" in block or "cross" in block:
            continue
        if shape.latent_dim:
            yield 1, shape.latent_dim
            continue
        key_width = _outputs(layer, f"{block}.k_proj") or shape.kv_heads * head_dim
        value_width = _outputs(layer, f"{block}.v_proj") or key_width
        heads = max(1, key_width // head_dim)
        yield heads, (key_width + value_width) // heads


def _outputs(layer: Tensors, module: str) -> int:
    """Of a linear layer; 0 where its packing hides that."""
    if f"{module}.qweight" in layer and (scales := layer.get(f"{module}.scales")):
        return scales.columns
    weight = layer.get(f"{module}.weight") or layer.get(f"{module}.weight_packed")
    return weight.shape[0] if weight and len(weight.shape) == 2 and weight.columns > 1 else 0


def _state_bytes(text: TextConfig) -> int:
    """Of one layer, in the 32 bits that vLLM often keeps it in."""
    channels = text.state_heads * text.state_head_dim or 2 * text.hidden
    return channels * ((text.state_size or _USUAL_STATE_SIZE) + _CONVOLUTION_VALUES) * 4


def _least(sizes: int | list[int]) -> int:
    return min(filter(None, sizes), default=0) if isinstance(sizes, list) else sizes


def _most(sizes: int | list[int]) -> int:
    return max(sizes, default=0) if isinstance(sizes, list) else sizes
