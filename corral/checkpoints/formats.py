"""Recognising quantized checkpoints, and counting the parameters packed into them."""

import logging
import re
from typing import Any, NamedTuple

from corral.checkpoints.headers import Tensor, Tensors
from corral.engines.support import ACTIVATION_ORDER, QUANTIZED_INDEXER
from corral.engines.vllm.loading import breaks_indexer
from corral.sources.pinned import PinnedSource, mapping

log = logging.getLogger(__name__)

# In the order in which they are consulted, each with the method that it implies.
QUANTIZATION_FILES = {
    "hf_quant_config.json": "modelopt",
    "quantize_config.json": "gptq",
    "quant_config.json": "awq",
    "quantization_config.json": "",
}
_NAMED_BY_CONTENT = ("", "compressed-tensors", "quark")
_NOT_PARAMETERS = re.compile(
    r"\.(weight|input|output|[qkv]|kv|prob)_(global_)?(scale|zero_point)(_inv|_2|_ub)?$"
    r"|_proj_(scales?|scale_inv|(weight|input)_scale(_2)?)$"
    r"|\.(scales|biases|qzeros|g_idx|weight_g_idx|weight_shape|pre_quant_scale|SCB|weight_format)$"
    r"|\.weight\.\w*(absmax|quant_map|quant_state)"
    r"|\.(inv_freq|position_ids|masked_bias|(attn|attention)\.bias)$"
)


class Packing(NamedTuple):
    bits: int
    group_size: int


class Format(NamedTuple):
    name: str = "none"
    block_size: int = 0
    packings: tuple[Packing, ...] = ()
    """More than one in a mixed-precision checkpoint."""
    features: tuple[str, ...] = ()
    method: str = ""
    weights: frozenset[str] = frozenset()
    """The tensors that are quantized."""


def read_format(source: PinnedSource, tensors: Tensors) -> Format:
    """What the configs declare, if the tensors bear it out."""
    declared = _declaration(source)
    method = str(declared.get("quant_method") or "").lower().replace("_", "-")
    method = re.sub(r"[^a-z0-9.-]", "", method)[:40] or ("unknown" if method else "")
    weights = frozenset(name for name in tensors if _is_narrow(name, tensors))
    if not weights:
        if declared:
            log.warning(
                "%s declares a quantization, but its tensors are not quantized. If the model "
                "server refuses it, remove the declaration from its config.",
                source.repo,
            )
        # A server stops at a method that it does not know before it looks at any tensor.
        is_read = method not in _NAMED_BY_CONTENT and "quantization_config" in source.config
        return Format(features=(method,) if is_read else ())
    schemes = [
        mapping(mapping(group).get("weights"))
        for group in mapping(declared.get("config_groups")).values()
    ][:16] or [declared]
    blocks = [s.get("weight_block_size") or s.get("block_structure") for s in schemes]
    packings = tuple(
        Packing(
            _count(s.get("num_bits") or s.get("bits") or s.get("w_bit")) or 4,
            _count(s.get("group_size") or s.get("q_group_size")),
        )
        for s in schemes
    )
    features = {
        ACTIVATION_ORDER: _reorders_groups(method, declared, schemes),
        QUANTIZED_INDEXER: any(breaks_indexer(name, tensors[name].dtype) for name in weights),
        f"{method}-{packings[0].bits}bit": method in ("gptq", "awq"),
        f"gptq-group-{packings[0].group_size}": method == "gptq" and packings[0].group_size,
        "gptq-asymmetric": method == "gptq" and declared.get("sym") is False,
    }
    return Format(
        _name(method, declared, {tensors[name].dtype for name in weights}, packings),
        max((_count(block[0]) for block in blocks if block and isinstance(block, list)), default=0),
        packings,
        tuple(feature for feature, is_used in features.items() if is_used),
        method,
        weights,
    )


def count_parameters(name: str, tensors: Tensors, packings: tuple[Packing, ...]) -> int:
    """How many of the model's parameters one stored tensor holds."""
    tensor = tensors[name]
    if not name.endswith(".weight") and _NOT_PARAMETERS.search(name):  # The search is slow.
        return 0
    if not _is_narrow(name, tensors):
        return tensor.elements
    if tensor.dtype == "U8" or _is_bitsandbytes_4bit(name, tensors):
        return tensor.elements * tensor.element_bits // 4
    if tensor.dtype in ("I32", "U32"):
        return tensor.elements * 32 // _packed_bits(name, tensors, packings)
    return tensor.elements


def _declaration(source: PinnedSource) -> dict[str, Any]:
    config = source.config
    for section in (
        config.get("quantization_config"),
        mapping(config.get("text_config")).get("quantization_config"),
        config.get("compression_config"),
    ):
        if found := mapping(section):
            return found
    for name, method in QUANTIZATION_FILES.items():
        if found := source.document(name):
            return {"quant_method": method} | found
    return {}


def _reorders_groups(method: str, declared: dict[str, Any], schemes: list[dict[str, Any]]) -> bool:
    """Whether a row's groups are scattered over it, which takes an index to undo."""
    if "gptq" not in method:
        return any(str(s.get("actorder")).lower() in ("true", "group", "dynamic") for s in schemes)
    rules = mapping(declared.get("dynamic"))
    layers = [declared | mapping(rules[name]) for name in rules if not name.startswith("-:")]
    return any(
        each.get("desc_act") and each.get("group_size") != -1 for each in (declared, *layers)
    )


def _name(
    method: str, declared: dict[str, Any], narrow: set[str], packings: tuple[Packing, ...]
) -> str:
    """Methods that vLLM runs with the same kernels get the name of what they store."""
    if method.startswith("modelopt") or "quant_algo" in declared:
        return "modelopt"
    if method not in _NAMED_BY_CONTENT:
        return method
    if "U32" in narrow:
        return "mlx"
    if method and narrow & {"U8", "F4"}:
        return "nvfp4" if any(packing.group_size == 16 for packing in packings) else "mxfp4"
    if method and "I32" in narrow:
        return f"w{min(packing.bits for packing in packings)}a16"
    if all(dtype.startswith("F8") for dtype in narrow):
        return "fp8"
    return "int8" if method and "I8" in narrow else "unknown"


def _is_narrow(name: str, tensors: Tensors) -> bool:
    """Whether it holds weights of under 16 bits. Other integer tensors are tables and masks."""
    if tensors[name].is_plain_float:
        return _is_bitsandbytes_4bit(name, tensors)
    return name.endswith(("weight", "weight_packed", "_blocks", "_proj"))


def _is_bitsandbytes_4bit(name: str, tensors: Tensors) -> bool:
    """It can pack into any type, floats included."""
    return f"{name}.absmax" in tensors


def _packed_bits(name: str, tensors: Tensors, packings: tuple[Packing, ...]) -> int:
    """Precision can differ by layer, and a layer's scales show which it has."""

    def beside(leaf: str) -> Tensor | None:
        return tensors.get(f"{name.rpartition('.')[0]}.{leaf}")

    zeros, scales = beside("qzeros"), beside("scales") or beside("weight_scale")
    if zeros and scales and 0 < zeros.columns <= scales.columns:
        return max(1, round(32 * zeros.columns / scales.columns))
    for bits, group_size in packings:
        columns = tensors[name].columns * 32 // bits
        if scales and scales.columns == (columns // group_size if group_size else 1):
            return bits
    return packings[0].bits if packings else 32


def _count(value: object) -> int:
    """0 for anything but a plausible count; -1, for one, stands for a whole row."""
    return value if type(value) is int and 0 < value < 2**20 else 0
