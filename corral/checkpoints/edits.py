"""What merging an adapter does to each tensor of its base, worked out from headers alone.

Every tensor of the adapter must find its place. PEFT only warns of one that does not, and then
the base is served as if it were the tuned model.
"""

import copy
import re
from collections import defaultdict
from dataclasses import dataclass
from typing import Any, NamedTuple

from corral.basics.errors import RefusedError
from corral.basics.remedies import Option, Remedy
from corral.checkpoints.adapter_config import MERGE_IT, NAME_THE_BASE, Adapter
from corral.checkpoints.config import read_text_config, text_config, ties_embeddings
from corral.checkpoints.experts import STACKS, Piece, Stack, find_stack
from corral.checkpoints.files import ADAPTER_WEIGHTS, saved_by_mlx
from corral.checkpoints.formats import read_format
from corral.checkpoints.headers import Tensor, Tensors, read_headers
from corral.checkpoints.layout import find_layout
from corral.checkpoints.names import StoredNames
from corral.engines.vllm.loading import ALWAYS_TIED
from corral.sources.pinned import PinnedSource, abridged

_KEY = re.compile(
    r"(?:base_model\.model\.|module\.){0,4}(?P<module>.+?)\.(?:"
    r"lora_(?P<role>A\.weight|B\.weight|B\.bias|embedding_A|embedding_B|magnitude_vector)"
    r"|(?:base_layer\.)?(?P<leaf>\w+))"
)
# What torch.compile, FSDP, activation checkpointing and Lightning put into a name, at any depth.
_WRAPPER = re.compile(r"\b_(orig_mod|(fsdp_wrapped|checkpoint_wrapped|forward)_module)\.")
_TIED = "tie_word_embeddings"


class Product(NamedTuple):
    """`scale` x `b` @ `a`, with tensors named as in the adapter."""

    a: str
    b: str
    scale: float
    is_transposed: bool
    """Whether the weight is stored as (in, out), as an embedding's and GPT-2's are."""
    magnitude: str | None
    """In DoRA, the length that each output's weights are then scaled to."""


class ExpertProducts(NamedTuple):
    """`scale` x B @ A for each expert of `piece`, of the `experts` that share `a` and `b`.

    Each has a run of the rows of `a`, but takes its turn at the columns of `b`.
    """

    a: str
    b: str
    scale: float
    is_transposed: bool
    experts: int
    piece: Piece


class Offset(NamedTuple):
    """`scale` x `bias`."""

    bias: str
    scale: float


Addend = Product | ExpertProducts | Offset


class Edit(NamedTuple):
    """How one tensor of the merged model is made."""

    result: Tensor
    original: str
    """The base's tensor that it starts from, and whose shard it goes into."""
    replacement: str | None = None
    """The adapter's tensor that it starts from instead."""
    addend: Addend | None = None


class Edits(NamedTuple):
    tensors: dict[str, Edit]
    settings: dict[str, Any]
    """Those of config.json that change."""

    @property
    def results(self) -> Tensors:
        return {name: edit.result for name, edit in self.tensors.items()}

    def applied_to(self, config: dict[str, Any]) -> dict[str, Any]:
        config = copy.deepcopy(config)
        text_config(config).update(self.settings)
        # Around a nested config, a class may tie by default.
        return config | {k: v for k, v in self.settings.items() if k in config or k == _TIED}


def plan_edits(adapter: Adapter, base: PinnedSource, tensors: Tensors) -> Edits:
    if (stored_as := read_format(base, tensors).name) != "none":
        raise RefusedError(
            f"{base.repo}, the base of {adapter.repo}, is quantized ({stored_as}), so nothing "
            "can be added to its weights.",
            Remedy(
                "Name its unquantized original as ",
                Option("base_model_repo"),
                ". ",
                Option("quantization"),
                " can shrink the result.",
            ),
        )
    file = adapter.source.files[ADAPTER_WEIGHTS]
    if not (own := read_headers(adapter.source, (file,), {})[file.name]):
        raise _empty_save(adapter, "holds no tensors")
    if any(name.endswith((".lora_a", ".lora_b")) for name in own):
        raise saved_by_mlx(adapter.repo)
    return _Planner(adapter, own, base, tensors).plan()


def _empty_save(adapter: Adapter, problem: str) -> RefusedError:
    return RefusedError(
        f"{adapter.repo} is an empty or partial save: its {ADAPTER_WEIGHTS} {problem}.",
        "A sharded trainer probably saved it without gathering the weights. Save it again with "
        "them gathered (stage3_gather_16bit_weights_on_model_save under DeepSpeed's ZeRO-3, or "
        "FSDP's full state dict), or recover them from a checkpoint with zero_to_fp32.py.",
    )


@dataclass
class _Planner:
    adapter: Adapter
    own: Tensors
    base: PinnedSource
    tensors: Tensors

    def __post_init__(self) -> None:
        text = read_text_config(self.base)
        layout = find_layout(self.tensors, text.layers, text.vocabulary)
        self._model_type = text.model_type
        self._embedding = embedding = layout.embedding or ""
        nest = "language_model." * embedding.startswith("language_model.")
        self._head = layout.head or f"{nest}lm_head.weight"
        self._is_tied = bool(embedding) and (not layout.head or ties_embeddings(self.base.config))
        # A tied head is a module like any other to an adapter, though it may not be stored.
        self._originals = {name: name for name in self.tensors.keys() - layout.draft}
        if self._is_tied:
            self._originals.setdefault(self._head, embedding)
        self._names = StoredNames(self._originals, str(self.base.config.get("model_type")))
        # A square weight does not show which way round it is stored, but this one does.
        fused = (each for name, each in self.tensors.items() if name.endswith("c_attn.weight"))
        self._has_conv1d = any(each.elements < each.columns**2 for each in fused)
        self._unused = set(self.own)
        ends = embedding, self._head, self._head.replace(".weight", ".bias")
        self._by_token = [name for name in ends if name in self._originals]
        """The tensors that have a row for each token."""

    def plan(self) -> Edits:
        updates: defaultdict[str, dict[str, str]] = defaultdict(dict)
        edits: dict[str, Edit] = {}
        for key in sorted(self.own):
            if not (parts := _KEY.fullmatch(_WRAPPER.sub("", key))):
                continue
            module = parts["module"]
            if parts["role"]:
                updates[module][parts["role"]] = key
            elif (name := self._names.find(f"{module}.{parts['leaf']}")) and name not in edits:
                edits[name] = self._replace(name, key)
        if self._is_tied:
            edits = self._shared_between_the_ends(edits) | edits
        for module, keys in updates.items():
            addends = self._addends(module, keys, edits)
            for name, addend in (addends or self._stacked_addends(module, updates, edits)).items():
                edits[name] = self._edit_of(name, edits)._replace(addend=addend)
        if self._unused:
            raise self._misfit(f"would leave its {abridged(sorted(self._unused))} unused in")
        if odd := [name for name, each in self.own.items() if not each.is_plain_float]:
            raise self.adapter.source.broken(ADAPTER_WEIGHTS, f"has no floats in {abridged(odd)}")
        if not self._is_tied or edits.keys().isdisjoint((self._embedding, self._head)):
            return Edits(edits, self._resizing(edits))
        edits[self._head] = self._edit_of(self._head, edits)
        if self._model_type in ALWAYS_TIED:
            raise RefusedError(
                f"{self.adapter.repo} changes the embedding or the head of {self.base.repo}, and "
                f"vLLM cannot serve a {self._model_type} model in which those differ.",
                "Train it without them, or submit a whole model that keeps them tied.",
            )
        return Edits(edits, {_TIED: False} | self._resizing(edits))

    def _edit_of(self, name: str, edits: dict[str, Edit]) -> Edit:
        original = self._originals[name]
        if not self.tensors[original].is_plain_float:
            raise self._misfit(f"would change {abridged([name])}, which holds no floats, in")
        return edits.get(name) or Edit(self.tensors[original], original)

    def _replace(self, name: str, key: str) -> Edit:
        edit, shape = self._edit_of(name, {}), self.own[key].shape
        rows = shape[:1] if shape and name in self._by_token else edit.result.shape[:1]
        self._use(key, rows + edit.result.shape[1:])
        return edit._replace(result=edit.result._replace(shape=shape), replacement=key)

    def _shared_between_the_ends(self, edits: dict[str, Edit]) -> dict[str, Edit]:
        """What replaces one end of a tied model replaces the other, unless it was trained apart."""
        ends = self._embedding, self._head
        return {
            other: self._replace(other, key)
            for name, other in (ends, ends[::-1])
            if name in edits and (key := edits[name].replacement)
            if not self.adapter.saves_apart(key.removesuffix(".weight"))
        }

    def _addends(
        self, module: str, keys: dict[str, str], edits: dict[str, Edit]
    ) -> dict[str, Addend]:
        """What is added to the module's weight and bias. Nothing, if it has no place."""
        config, name = self.adapter.config, self._names.find(weight := f"{module}.weight")
        if not name or (edit := self._edit_of(name, edits)).addend or len(edit.result.shape) != 2:
            return {}

        def use(role: str, *shape: int) -> str:
            return self._use(self._key_of(module, keys, role), shape)

        is_embedding = "embedding_A" in keys or name == self._embedding
        is_conv1d = self._has_conv1d and module.rpartition(".")[2].startswith(("c_", "q_attn"))
        is_transposed = is_embedding or is_conv1d
        outputs, inputs = edit.result.shape[::-1] if is_transposed else edit.result.shape
        rank, scale = self.adapter.rank_and_scale(
            weight if self.adapter.targets(weight) else module
        )
        a = use("embedding_A" if is_embedding else "A.weight", rank, inputs)
        b = use("embedding_B" if is_embedding else "B.weight", outputs, rank)
        magnitude = use("magnitude_vector", outputs) if config.use_dora else None
        addends: dict[str, Addend] = {name: Product(a, b, scale, is_transposed, magnitude)}
        if config.lora_bias and (bias := self._names.find(f"{module}.bias")):
            addends[bias] = Offset(use("B.bias", *self._edit_of(bias, edits).result.shape), scale)
        return addends

    def _stacked_addends(
        self, module: str, updates: dict[str, dict[str, str]], edits: dict[str, Edit]
    ) -> dict[str, Addend]:
        """What is added to the experts that the module stacks. Nothing, if they have no place.

        PEFT wraps the module once for each of its targeted parameters, and saves only the depth.
        """
        stacks = {
            f"{module}.{parameter}": stack
            for parameter in reversed(STACKS)
            if self.adapter.targets(f"{module}.{parameter}")
            if (stack := find_stack(module, parameter, self._names, self.tensors))
        }
        pairs: list[tuple[Stack, str, str, int, float]] = []
        for depth, (parameter, stack) in enumerate(stacks.items()):
            wrapper = module + ".base_layer" * depth
            keys = updates.get(wrapper, {})
            a, b = (self._key_of(wrapper, keys, role) for role in ("A.weight", "B.weight"))
            pairs.append((stack, a, b, *self.adapter.rank_and_scale(parameter)))
        if not pairs or any(name in edits for stack, *_ in pairs for name in stack.pieces):
            return {}
        is_transposed = self._reads_rows(module, {a: stack for stack, a, *_ in pairs})
        addends: dict[str, Addend] = {}
        for (experts, rows, columns, pieces), a, b, rank, scale in pairs:
            self._use(a, (experts * rank, rows if is_transposed else columns))
            self._use(b, (columns if is_transposed else rows, experts * rank))
            for name, piece in pieces.items():
                addends[name] = ExpertProducts(a, b, scale, is_transposed, experts, piece)
        return addends

    def _reads_rows(self, module: str, stacks: dict[str, Stack]) -> bool:
        """Whether each lora_A spans its stack's rows, so that the products must be transposed.

        That differs by family and by PEFT's release, but not within a module.
        """
        if not self.adapter.packs_experts_as_peft:
            raise RefusedError(
                f"{self.adapter.repo} was trained by Unsloth, and does not record that its experts "
                "are in PEFT's order (lora_B_layout rank_major). Any other would merge wrongly.",
                "Merge it with Unsloth's save_pretrained_merged, in the layout that it was trained "
                "in (UNSLOTH_MOE_LORA_B_LAYOUT), and submit the result.",
            )
        for a, stack in stacks.items():
            if stack.rows != stack.columns:
                return self.own[a].columns == stack.rows
        raise RefusedError(
            f"{self.adapter.repo} adapts only square matrices in {abridged([module])}, so nothing "
            "shows which way round PEFT trained them.",
            f"With the release of PEFT that trained it, {MERGE_IT}.",
        )

    def _key_of(self, module: str, keys: dict[str, str], role: str) -> str:
        if role not in keys:
            missing = abridged([f"{module}.lora_{role}"])
            raise self.adapter.source.broken(ADAPTER_WEIGHTS, f"lacks {missing}")
        return keys[role]

    def _use(self, key: str, shape: tuple[int, ...]) -> str:
        if (found := self.own[key].shape) != shape:
            if 0 in found or len(found) == 1 < len(shape):
                raise _empty_save(self.adapter, f"gives {abridged([key])} the shape {list(found)}")
            raise self._misfit(
                f"has the shape {list(found)} for {abridged([key])}, but its config calls for "
                f"{list(shape)} with"
            )
        self._unused.discard(key)
        return key

    def _resizing(self, edits: dict[str, Edit]) -> dict[str, Any]:
        before = {name: self.tensors[self._originals[name]].shape[:1] for name in self._by_token}
        after = {name: self._edit_of(name, edits).result.shape[:1] for name in before}
        if after == before:
            return {}
        if len(sizes := set(after.values())) > 1:
            raise RefusedError(
                f"{self.adapter.repo} resizes the vocabulary in only some of {abridged([*after])}.",
                "Save it with save_embedding_layers=True.",
            )
        return {"vocab_size": sizes.pop()[0]}

    def _misfit(self, problem: str) -> RefusedError:
        return RefusedError(
            f"{self.adapter.repo} does not fit its base: it {problem} {self.base.repo}.",
            Remedy("If that is the wrong base, ", NAME_THE_BASE, f". Otherwise {MERGE_IT}."),
        )
