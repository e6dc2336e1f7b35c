"""Learning what a model is from its configs and tensor headers alone."""

import logging
from collections.abc import Collection

from corral.checkpoints.config import (
    is_multimodal,
    read_architecture,
    read_text_config,
    ties_embeddings,
)
from corral.checkpoints.contents import ModelContents
from corral.checkpoints.formats import count_parameters, read_format
from corral.checkpoints.headers import size_bytes_of
from corral.checkpoints.layout import ATTENTION, FEED_FORWARD, Layout, find_layout
from corral.checkpoints.live_adapters import count_adapter_parameters
from corral.checkpoints.recipes import QuantizationScope, quantization_scope, with_recipes
from corral.checkpoints.remote_code import needs_remote_code
from corral.checkpoints.shape import read_shape
from corral.checkpoints.structure import StoredModel, require_sound
from corral.engines.support import Support
from corral.engines.transformers.support import class_defaults
from corral.spec.plan import Checkpoint
from corral.spec.submission import Quantization
from corral.spec.weight_sets import WeightSet

log = logging.getLogger(__name__)


def inspect_model(
    contents: ModelContents, quantization: Quantization, engine: Support
) -> tuple[Checkpoint, list[WeightSet]]:
    """With the sets that could serve it, the best first. They differ only in their recipes."""
    source, choice, config = contents.source, contents.choice, contents.source.config
    architecture, text = read_architecture(source), read_text_config(source)
    tensors = contents.tensors
    stored = read_format(source, tensors)
    counts = {name: count_parameters(name, tensors, stored.packings) for name in tensors}
    layout = find_layout(tensors, text.layers, text.vocabulary)
    loaded = tensors.keys() - layout.draft - _tied_copy(layout, ties_embeddings(config))
    if not any(counts[name] for name in loaded):
        raise source.broken(choice.shards[0].name, "holds no weights")
    is_known = architecture in engine.architectures or bool(class_defaults(text.model_type))
    require_sound(source.repo, StoredModel(config, text, tensors, layout), is_known=is_known)
    found = quantization_scope(tensors, config.get("model_type"))
    checkpoint = Checkpoint(
        architecture=architecture,
        num_parameters=sum(counts[name] for name in loaded),
        weights_bytes=size_bytes_of(tensors),
        quantization=stored.name,
        needs_remote_code=needs_remote_code(source, architecture, engine),
        shape=read_shape(config, text, layout),
        draft_parameters=sum(counts[name] for name in layout.draft),
        loaded_bytes=sum(
            2 * tensor.elements if tensor.is_plain_float else tensor.size_bytes
            for tensor in (tensors[name] for name in loaded)
        ),
        quantizable_parameters=(
            sum(counts[name] for name in loaded & found.weights) if stored.name == "none" else 0
        ),
        block_size=stored.block_size,
        group_size=max((packing.group_size for packing in stored.packings), default=0),
        quant_method=stored.method,
        plain_parts=_plain_parts(layout, stored.weights or found.weights),
        format_features=stored.features,
        adapter_parameters=0
        if is_multimodal(config) or stored.name != "none"
        else count_adapter_parameters(layout),
    )
    return checkpoint, _candidates(contents.weights, stored.name, found, quantization)


def choose_weights(
    contents: ModelContents, quantization: Quantization, planned_digest: str = ""
) -> WeightSet:
    """What `corral stage` stores: the set that Preflight planned for, or else the best one.

    Only a recipe or a merge needs the headers, so any safetensors model can be copied as it is.
    """
    source, weights = contents.source, contents.weights
    if quantization == "none":
        return weights
    read_architecture(source)
    tensors = contents.tensors
    found = quantization_scope(tensors, source.config.get("model_type"))
    sets = _candidates(weights, read_format(source, tensors).name, found, quantization)
    return next((each for each in sets if each.digest == planned_digest), sets[0])


def _tied_copy(layout: Layout, is_tied: bool | None) -> set[str]:
    """Some tied models store the output head although it is the embedding again."""
    head, embedding, outside = layout.head, layout.embedding, layout.outside
    is_copy = is_tied and head and embedding and outside[head] == outside[embedding]
    return {str(head)} if is_copy else set()


def _plain_parts(layout: Layout, quantized: Collection[str]) -> tuple[str, ...]:
    """A model can have only its experts quantized, or a dense width that no layer uses."""
    scaled = {
        name
        for number, layer in layout.layers.items()
        for name in layer
        if f"{layout.stack}.{number}.{name}" in quantized
    }
    dense = [name for name in scaled if "expert" not in name]
    parts = {
        "attention": any(not FEED_FORWARD.search(name) for name in dense),
        "feed-forward": any(not ATTENTION.search(name) for name in dense),
        "shared expert": any("shared" in name for name in scaled),
    }
    return tuple(part for part, is_scaled in parts.items() if not is_scaled)


def _candidates(
    weights: WeightSet, stored_as: str, found: QuantizationScope, mode: Quantization
) -> list[WeightSet]:
    if stored_as == "none":
        return with_recipes(weights, found, mode)
    log.info("%s is already quantized (%s), so it is left as it is.", weights.repo, stored_as)
    return [weights]
