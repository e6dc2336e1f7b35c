"""Learning what a model is from its configs and tensor headers alone."""

import logging
import re
from typing import NamedTuple

from corral.basics.errors import RefusedError
from corral.checkpoints.config import read_architecture, read_shape, remote_classes, text_config
from corral.checkpoints.files import choose_files
from corral.checkpoints.formats import count_parameters, read_format
from corral.checkpoints.headers import Tensors, read_tensors
from corral.checkpoints.recipes import Survey, plan_recipe, survey
from corral.sources.hub import Hub
from corral.sources.source import Source
from corral.spec.plan import Checkpoint
from corral.spec.submission import Quantization
from corral.spec.weight_sets import Recipe, Snapshot, WeightSet

log = logging.getLogger(__name__)

_LAYER = re.compile(r"(?:model\.|language_model\.)*layers\.(\d{1,9})\.")


class Inspection(NamedTuple):
    checkpoint: Checkpoint
    weights: WeightSet


def inspect_model(source: Source, quantization: Quantization) -> Inspection:
    choice = choose_files(source)
    architecture, shape = read_architecture(source), read_shape(source)
    tensors = read_tensors(source, choice.shards, choice.shard_of)
    stored = read_format(source, tensors)
    counts = {name: count_parameters(name, tensors, stored.packings) for name in tensors}
    draft = _draft_tensors(source, tensors, shape.layers)
    loaded = tensors.keys() - draft - _tied_copies(source, tensors)
    if not any(counts[name] for name in loaded):
        raise source.broken(choice.shards[0].name, "holds no weights")
    found = survey(tensors, source.config.get("model_type"))
    checkpoint = Checkpoint(
        architecture=architecture,
        num_parameters=sum(counts[name] for name in loaded),
        weights_bytes=sum(tensor.size_bytes for tensor in tensors.values()),
        quantization=stored.name,
        needs_remote_code=bool(remote_classes(source)),
        shape=shape,
        draft_parameters=sum(counts[name] for name in draft),
        loaded_bytes=sum(
            2 * tensor.elements if tensor.is_plain_float else tensor.size_bytes
            for tensor in (tensors[name] for name in loaded)
        ),
        quantizable_parameters=(
            sum(counts[name] for name in loaded & found.weights) if stored.name == "none" else 0
        ),
        block_size=stored.block_size,
        group_size=max((packing.group_size for packing in stored.packings), default=0),
    )
    recipe = _recipe(source.repo, stored.name, found, quantization)
    commit = source.snapshot.commit
    return Inspection(
        checkpoint, WeightSet(repo=source.repo, commit=commit, files=choice.files, recipe=recipe)
    )


def choose_weights(hub: Hub, snapshot: Snapshot, quantization: Quantization) -> WeightSet:
    """What `corral stage` stores: the same set that Preflight plans for.

    Only a recipe needs the tensor headers, so any safetensors model can be copied as it is.
    """
    source = Source(hub, snapshot)
    if quantization != "none":
        return inspect_model(source, quantization).weights
    return WeightSet(repo=snapshot.repo, commit=snapshot.commit, files=choose_files(source).files)


def _draft_tensors(source: Source, tensors: Tensors, layers: int) -> set[str]:
    """A draft layer is stored under `mtp`, or as one more layer than the config has."""
    layer_of = {name: int(found[1]) for name in tensors if (found := _LAYER.match(name))}
    stored_layers = len({layer for layer in layer_of.values() if layer < layers})
    if 0 < stored_layers < layers:
        raise source.broken("config.json", f"has {layers} layers, but the weights {stored_layers}")
    return {
        name
        for name in tensors
        if layer_of.get(name, 0) >= layers or name.startswith(("mtp.", "model.mtp"))
    }


def _tied_copies(source: Source, tensors: Tensors) -> set[str]:
    """Some tied models store the output head although it is the embedding again."""
    is_tied = (text_config(source.config) | source.config).get("tie_word_embeddings") is True
    heads = {name for name in tensors if name.endswith("lm_head.weight")}
    others = {tensor for name, tensor in tensors.items() if name not in heads}
    return {name for name in heads if is_tied and tensors[name] in others}


def _recipe(repo: str, stored_as: str, found: Survey, mode: Quantization) -> Recipe | None:
    if stored_as != "none":
        log.info("%s is already quantized (%s), so it is left as it is.", repo, stored_as)
    if stored_as != "none" or mode == "none":
        return None
    try:
        return plan_recipe(found, mode)
    except ValueError as error:
        instead = "--quantization none" if found.obstacle else "--quantization fp8"
        raise RefusedError(
            f"{repo} cannot be quantized to {mode}: {error}.",
            f"Use {instead}, or submit a checkpoint that is already quantized.",
        ) from None
