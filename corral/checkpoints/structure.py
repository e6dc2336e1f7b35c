"""Checking that the tensors make the model which the config describes.

A server that starts without some tensor leaves it random, and then talks gibberish.
"""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from corral.basics.errors import RefusedError
from corral.checkpoints.config import (
    TextConfig,
    is_multimodal,
    layer_kinds,
    layer_settings,
    overrides_by_layer,
    text_config,
    ties_embeddings,
)
from corral.checkpoints.headers import Tensors
from corral.checkpoints.layout import ATTENTION, FEED_FORWARD, Layout, modules_of
from corral.engines.transformers.support import class_defaults
from corral.sources.pinned import abridged

log = logging.getLogger(__name__)

_WRAPPERS = {
    "_orig_mod.": "torch.compile",
    "_fsdp_wrapped_module.": "FSDP",
    "_checkpoint_wrapped_module.": "activation checkpointing",
    "_forward_module.": "Lightning",
}
_TRUNKS = ("model", "transformer", "backbone", "gpt_neox", "language_model")
# These were published without their trunk's name, so the engines add it.
_PUBLISHED_BARE = ("gpt2", "openai-gpt", "bloom", "opt")
_NATIVE_EMBEDDINGS = ("embed.weight", "tok_embeddings.weight")
_MATRIX = re.compile(r"(_proj|embed_tokens|lm_head|\.dense|\.fc\d|\.w\d)\.weight$|flat_param")

_SAVE_AGAIN = "with save_pretrained, and upload it."
_INCOMPLETE = (
    "A merge, a conversion or an upload probably lost tensors, or config.json is another model's. "
    f"Save the whole model again {_SAVE_AGAIN}"
)


class Fault(NamedTuple):
    problem: str
    remedy: str = _INCOMPLETE
    is_certain: bool = False
    """Whatever the architecture."""


@dataclass(frozen=True)
class StoredModel:
    config: dict[str, Any]
    text: TextConfig
    tensors: Tensors
    layout: Layout


def require_sound(repo: str, model: StoredModel, *, is_known: bool) -> None:
    """An unknown architecture may be built in ways of its own, so there a doubt only warns."""
    for check in (_wrappers, _ungathered, _prefix, _ends, _layers, _blocks, _widths):
        for fault in check(model):
            if is_known or fault.is_certain:
                raise RefusedError(f"{repo} {fault.problem}.", fault.remedy)
            log.warning("%s %s, unless its architecture is built so.", repo, fault.problem)
            break


def _wrappers(model: StoredModel) -> Iterator[Fault]:
    names = "\n".join(model.tensors)
    for mark, wrapper in _WRAPPERS.items():
        if mark in names:
            yield Fault(
                f"has `{mark}` in its tensors' names, which no server knows",
                f"It was saved inside the wrapper of {wrapper}. Unwrap it (accelerate's "
                f"unwrap_model), save it again {_SAVE_AGAIN}",
                is_certain=True,
            )
    if ".lora_A.weight" in names or ".lora_A.default." in names:
        yield Fault(
            "holds a LoRA adapter (lora_A, lora_B) that was never merged into its base model",
            f"Call PEFT's merge_and_unload, save the result {_SAVE_AGAIN}",
            is_certain=True,
        )


def _ungathered(model: StoredModel) -> Iterator[Fault]:
    empty, flat = [], []
    for name, tensor in model.tensors.items():
        if 0 in tensor.shape:
            # A shared expert is switched off by giving it no width.
            is_unused = len(tensor.shape) > 1 and "shared" in name
            empty += [name] * (name.endswith(".weight") and not is_unused)
        elif len(tensor.shape) == 1 and _MATRIX.search(name):
            flat.append(name)
    for names, state in ((empty, "empty"), (flat, "flattened, with the shape of a vector")):
        if names:
            yield Fault(
                f"has tensors that are {state}: {abridged(names)}",
                "A sharded trainer saved it without gathering the weights. Gather them "
                f"(DeepSpeed's zero_to_fp32.py, or FSDP's full state dict), save it {_SAVE_AGAIN}",
                is_certain=True,
            )


def _prefix(model: StoredModel) -> Iterator[Fault]:
    if not (embedding := model.layout.embedding):
        return
    path = embedding.split(".")[:-2]
    is_usual = model.text.model_type in _PUBLISHED_BARE or embedding in _NATIVE_EMBEDDINGS
    if not path and not is_usual and not is_multimodal(model.config):
        yield Fault(
            f"has tensors named without their prefix, such as {abridged([embedding])}, as an "
            "embedding model or a bare AutoModel is saved",
            "An embedding model cannot chat. For any other, load it with AutoModelForCausalLM, "
            f"save it again {_SAVE_AGAIN}",
        )
    for depth, part in enumerate(path[1:], 1):
        prefix = ".".join(path[:depth]) + "."
        if part not in _TRUNKS or (prefix == "model." and part != "model"):
            continue
        # A multimodal model keeps a whole language model beside its towers.
        if not is_multimodal(model.config) or all(n.startswith(prefix) for n in model.tensors):
            yield Fault(
                f"has the extra prefix `{abridged([prefix])}` on its tensors' names",
                "It was saved inside a trainer's wrapper or a larger model. Save only the language "
                f"model {_SAVE_AGAIN}",
            )


def _ends(model: StoredModel) -> Iterator[Fault]:
    layout, text = model.layout, model.text
    if not layout.embedding:
        yield Fault("has no input embedding (embed_tokens)")
    if not layout.head and ties_embeddings(model.config) is False:
        yield Fault(
            "has no output head (lm_head), and config.json does not tie it to the embedding",
            "It was probably saved as a bare model, a classifier or a reward model. Unless it was "
            f"trained with tie_word_embeddings, save the causal language model {_SAVE_AGAIN}",
        )
    # Some classes pad the vocabulary, or embed image tokens that they never write.
    extra = 8 if "mllama" in text.model_type else text.additional_vocab_size
    rows = (text.vocabulary, text.vocabulary + extra, text.embedding_size)
    for name in filter(None, (layout.embedding, layout.head)):
        tensor = layout.outside[name]
        is_readable = tensor.is_plain_float and len(tensor.shape) == 2 and text.vocabulary
        if is_readable and name.endswith(".weight") and tensor.shape[0] not in rows:
            yield Fault(
                f"has {tensor.shape[0]:,} rows in {abridged([name])}, but vocab_size in "
                f"config.json is {text.vocabulary:,}",
                "The embeddings were probably resized after the config was written. Save the "
                f"resized model and its tokenizer again {_SAVE_AGAIN}",
            )
    norms_first = "input_layernorm.weight" in layout.layers.get(0, {})
    if norms_first and not any(len(tensor.shape) == 1 for tensor in layout.outside.values()):
        yield Fault("has no final norm (such as model.norm) after its layers")


def _layers(model: StoredModel) -> Iterator[Fault]:
    layers, stored, stack = model.text.layers, model.layout.layers, model.layout.stack
    for twin in model.layout.twins:
        if twin.endswith(stack) or stack.endswith(twin):
            yield Fault(
                f"stores its layers twice, as {abridged([stack, twin])}",
                f"A trainer probably saved a second model too. Save only one {_SAVE_AGAIN}",
            )
    if model.layout.twins:
        return  # The config counts the passes through them.
    if missing := [str(layer) for layer in range(layers) if layer not in stored]:
        yield Fault(f"lacks layer {abridged(missing)}, though config.json has {layers} layers")
    keys = " ".join(text_config(model.config))
    if max(stored, default=0) >= layers and not re.search("nextn|mtp|predict", keys):
        yield Fault(f"stores {len(stored)} layers, but config.json has {layers} layers")


def _blocks(model: StoredModel) -> Iterator[Fault]:
    """A layer must not be a part of what as many others are, if the config builds them alike."""
    stored, settings = model.layout.layers, layer_settings(model.config, model.text)
    alike: defaultdict[str, dict[int, frozenset[str]]] = defaultdict(dict)
    for layer, setting in enumerate(settings):
        if layer in stored:
            alike[setting][layer] = modules_of(stored[layer])
    for group in alike.values():
        counts = Counter(group.values())
        for layer, modules in group.items():
            fuller = (each for each, n in counts.most_common(8) if n >= counts[modules])
            usual = next((each for each in fuller if modules < each), modules)
            # Layers can share an indexer, and the first can rely on the embedding's norm.
            optional = "indexer" if layer else "indexer|attn_norm"
            if lost := sorted(name for name in usual - modules if not re.search(optional, name)):
                yield Fault(f"lacks {abridged(lost)} in layer {layer}, which layers like it have")
    yield from _halves(model)


def _halves(model: StoredModel) -> Iterator[Fault]:
    """For a block that most layers have lost: attention goes with feed-forward."""
    if "block_configs" in text_config(model.config) or overrides_by_layer(model.config):
        return  # Such a config leaves blocks out on purpose.
    for layer, kind in enumerate(layer_kinds(model.config, model.text.layers)):
        stored = model.layout.layers.get(layer, {})
        blocks = {name.partition(".")[0] for name in stored if len(stored[name].shape) > 1}
        if blocks and (not kind or kind.endswith("attention")):
            for only, lost in ((ATTENTION, "feed-forward (mlp)"), (FEED_FORWARD, "attention")):
                if all(map(only.search, blocks)):
                    yield Fault(f"has no {lost} tensors in layer {layer}")


def _widths(model: StoredModel) -> Iterator[Fault]:
    """Only for the usual names, in a class of transformers whose layers are all alike."""
    text, settings = model.text, layer_settings(model.config, model.text)
    if not class_defaults(text.model_type) or len(set(settings)) > 1:
        return
    expected = {"self_attn.o_proj.weight": (0, text.hidden, "hidden_size")}
    if isinstance(text.kv_heads, int) and text.kv_heads and not text.kv_lora_rank:
        width = text.kv_heads * (text.head_dim or text.hidden // text.heads)
        expected["self_attn.k_proj.weight"] = (0, width, "num_key_value_heads x head_dim")
    if isinstance(text.ffn_width, int) and text.ffn_width and not text.experts:
        expected["mlp.down_proj.weight"] = (-1, text.ffn_width, "intermediate_size")
    for layer in range(text.layers):
        stored = model.layout.layers.get(layer, {})
        for name, (axis, width, setting) in expected.items():
            tensor = stored.get(name)
            if not tensor or not tensor.is_plain_float or f"{name}.absmax" in stored:
                continue
            if len(tensor.shape) == 2 and tensor.shape[axis] != width:
                yield Fault(
                    f"has the shape {list(tensor.shape)} for {name} in layer {layer}, but "
                    f"{setting} in config.json is {width:,}",
                    f"config.json is probably another model's. Save this one again {_SAVE_AGAIN}",
                )
