"""Finding the parts of a language model among its tensors, by habits that all families share."""

import re
from collections import defaultdict
from typing import NamedTuple

from corral.checkpoints.headers import Tensors

_NUMBERED = re.compile(r"(.*?)\.(\d{1,9})\.(.+)")
_TOWER = re.compile(
    r"vis(ion|ual)|image|audio|speech|tower|vit\b|projector|connector|resampler|qformer|talker"
)
_DRAFT = re.compile(r"(model\.)?mtp[._]")
_EMBEDDING = re.compile(
    r"(.*\.)?(embed_tokens|embed_in|embed|wte|tokens_embed|(word_|tok_|token_|input_)?embeddings?)"
    r"\.(weight|qweight|weight_packed|embedding)"
)
_HEAD = re.compile(
    r"(.*\.)?(lm_head|embed_out|output_layer|output|head|unembed)\.(?!dense|layer_norm)"
)

WEIGHT_LEAVES = (".weight", ".qweight", ".weight_packed")
ATTENTION = re.compile(r"att(n|ention)")
FEED_FORWARD = re.compile(r"mlp|ffn|feed_?forward|moe|expert|^fc\d|^ff_")


class Layout(NamedTuple):
    stack: str
    """What precedes a layer's number, such as `model.layers`. Empty if there are no layers."""
    layers: dict[int, Tensors]
    """Each under the rest of its name."""
    outside: Tensors
    """The language model's tensors that are in no layer."""
    embedding: str | None
    head: str | None
    draft: set[str]
    """For speculative decoding: stored, but not loaded."""
    twins: list[str]
    """Other stacks whose layers are built the same."""


def find_layout(tensors: Tensors, layers: int, vocabulary: int) -> Layout:
    """Sort the tensors into parts. `layers` and `vocabulary` are what the config says."""
    stacks: defaultdict[str, defaultdict[int, Tensors]] = defaultdict(lambda: defaultdict(dict))
    outside, draft = {}, set()
    for name, tensor in tensors.items():
        if _DRAFT.match(name):
            draft.add(name)
        elif found := _NUMBERED.match(name):
            stacks[found[1]][int(found[2])][found[3]] = tensor
        elif not _TOWER.search(name):
            outside[name] = tensor

    def likelihood(stack: str) -> tuple[bool, int]:
        return not _TOWER.search(stack), sum(map(len, stacks[stack].values()))

    stack = max(stacks, key=likelihood, default="")
    stored = dict(stacks[stack])
    draft |= {f"{stack}.{n}.{rest}" for n in stored if n >= layers for rest in stored[n]}

    def unlikeness(name: str) -> tuple[bool, int]:
        return vocabulary not in outside[name].shape, len(name)

    embedding = min(filter(_EMBEDDING.fullmatch, outside), key=unlikeness, default=None)
    # Whatever else has a row for each token will do, under any name.
    heads = [name for name in outside if name.endswith(WEIGHT_LEAVES) and _HEAD.match(name)]
    others = [
        name
        for name, tensor in outside.items()
        if len(tensor.shape) == 2 and tensor.shape[0] == vocabulary
        if name not in (embedding, *heads) and "per_layer" not in name
    ]
    embedding = embedding or (others.pop(0) if others else None)
    head = min(heads or others, key=unlikeness, default=None)
    twins = [
        other
        for other, each in stacks.items()
        if other != stack and 0 in stored and each.get(0) == stored[0] and not _TOWER.search(other)
    ]
    return Layout(stack, stored, outside, embedding, head, draft, twins)


def modules_of(layer: Tensors) -> frozenset[str]:
    """The same however they are quantized."""
    return frozenset(name.rpartition(".")[0] for name in layer if name.endswith(WEIGHT_LEAVES))
