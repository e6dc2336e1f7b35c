"""Which adapters vLLM applies just as a merge would.

It skips, with a warning at most, what it cannot place. So these rules allow only what is known to
work: plain LoRA on the usual projections of a dense language model.
"""

import re

from corral.checkpoints.contents import AdapterContents
from corral.checkpoints.edits import Product
from corral.checkpoints.files import ADAPTER_CONFIG
from corral.checkpoints.layout import Layout
from corral.sources.pinned import abridged

_PROJECTION = r"(self_attn\.(q|k|v|o|qkv)|mlp\.(gate|up|down|gate_up))_proj\.weight"
_REQUIRED_KEYS = ("r", "lora_alpha", "target_modules")


def count_adapter_parameters(layout: Layout) -> int:
    """In an adapter of rank 1 on every layer. 0 if a layer has other matrices, such as experts."""
    layers = layout.layers.values()
    matrices = [(name, it.shape) for each in layers for name, it in each.items() if it.shape[1:]]
    is_usual = all(re.fullmatch(_PROJECTION, name) for name, _ in matrices)
    return sum(sum(shape) for _, shape in matrices) if is_usual else 0


def highest_rank(contents: AdapterContents) -> int:
    config = contents.adapter.config
    return max([config.r, *config.rank_pattern.values()])


def obstacle_in_weights(contents: AdapterContents) -> str | None:
    """Why it must be merged, as far as its config and tensors show."""
    config, document = contents.adapter.config, contents.adapter.source.document(ADAPTER_CONFIG)
    if config.use_dora:
        return "it uses DoRA"
    if config.modules_to_save:
        return f"it saves whole modules ({abridged(config.modules_to_save)})"
    if config.lora_bias or document.get("bias", "none") != "none":
        return "it trains biases"
    if config.target_parameters or document.get("init_lora_weights") == "nora":
        return "vLLM does not know its kind of LoRA"
    if missing := [key for key in _REQUIRED_KEYS if key not in document]:
        return f"its config lacks {abridged(missing)}, which vLLM requires"
    # The server would match these at each load, while every other request waits.
    if not all(
        re.fullmatch(r"\^?[\w.]+", key) for key in config.rank_pattern | config.alpha_pattern
    ):
        return "it names modules by regular expressions"
    if "vocab_size" in contents.edits.settings:
        return "it adds tokens"
    for name, edit in contents.edits.tensors.items():
        module, addend = name.removesuffix(".weight"), edit.addend
        is_projection = re.search(rf"\.\d+\.{_PROJECTION}$", name)
        if edit.replacement or not (is_projection and isinstance(addend, Product)):
            return f"it trains {abridged([module])}"
        if (addend.a, addend.b) != tuple(
            f"base_model.model.{module}.lora_{x}.weight" for x in "AB"
        ):
            return f"vLLM would not find the place of {abridged([addend.a])}"
    return None
