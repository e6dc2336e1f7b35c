"""Which of a repository's files serving needs."""

import re
from collections.abc import Collection
from typing import NamedTuple

from corral.basics.errors import RefusedError
from corral.basics.progress import MIB
from corral.basics.remedies import Option, Remedy
from corral.checkpoints.formats import QUANTIZATION_FILES
from corral.checkpoints.remote_code import named_classes
from corral.sources.pinned import REUPLOAD, PinnedSource, abridged, mapping
from corral.spec.weight_sets import WeightFile

INDEX = "model.safetensors.index.json"
SINGLE = "model.safetensors"
ADAPTER_CONFIG = "adapter_config.json"
ADAPTER_WEIGHTS = "adapter_model.safetensors"
MLX_WEIGHTS = "adapters.safetensors"
MAX_INDEX_BYTES = 64 * MIB
MAX_SHARDS = 2000

_VOCABULARY = re.compile(r"(tokenizer|tekken|vocab)\.json|(merges|vocab)\.txt|.+\.(model|tiktoken)")
_TEMPLATE = re.compile(r"chat_template\.(jinja|json)")
_TOKENS = re.compile(r"(generation_config|tokenizer_config|special_tokens_map|added_tokens)\.json")
_TOKENIZER = re.compile("|".join(each.pattern for each in (_VOCABULARY, _TEMPLATE, _TOKENS)))
_SUPPORT = re.compile(rf"(\w*processor_)?config\.json|{_TOKENIZER.pattern}")
# These names become paths and object keys, so they have no folders and no odd characters.
_PLAIN = re.compile(r"\w[\w.+-]{0,199}", re.ASCII)
_NUMBERED = re.compile(r"(?P<stem>.+)-\d+-of-(?P<total>\d+)\.safetensors")


class Choice(NamedTuple):
    files: tuple[WeightFile, ...]
    shards: tuple[WeightFile, ...]
    shard_of: dict[str, str]
    """Where the index says that each tensor is. Empty for a model in one file."""


def choose_files(source: PinnedSource) -> Choice:
    shard_of = _read_index(source)
    shards = set(shard_of.values()) or {SINGLE}
    if not shard_of and SINGLE not in source.files:
        raise _without_weights(source.repo, source.files)
    plain = [name for name in source.files if _PLAIN.fullmatch(name)]
    chosen = shards | {n for n in plain if _SUPPORT.fullmatch(n) or n in QUANTIZATION_FILES}
    if shard_of:
        chosen.add(INDEX)
    if (code := {name for name in plain if name.endswith(".py")}) and named_classes(source):
        chosen |= code
    files = tuple(source.files[name] for name in sorted(chosen))
    return Choice(files, tuple(file for file in files if file.name in shards), shard_of)


def choose_tokenizer_files(
    adapter: PinnedSource, base: PinnedSource
) -> tuple[list[WeightFile], set[str]]:
    """The files that an adapter was trained with, and the names of the base's that they displace.

    A vocabulary or a template has several forms, and a base's could be preferred to the adapter's.
    """
    names = [n for n in sorted(adapter.files) if _PLAIN.fullmatch(n) and _TOKENIZER.fullmatch(n)]
    has_template = adapter.document("tokenizer_config.json").get("chat_template")
    displaced = {
        name
        for form, is_brought in ((_VOCABULARY, False), (_TEMPLATE, has_template))
        if is_brought or any(map(form.fullmatch, names))
        for name in filter(form.fullmatch, base.files)
    }
    return [adapter.files[name] for name in names], displaced | set(names)


def saved_by_mlx(repo: str) -> RefusedError:
    return RefusedError(
        f"{repo} is an adapter in MLX's layout, which neither Corral nor PEFT reads.",
        "Merge it with `mlx_lm.fuse --model BASE --adapter-path ADAPTER --dequantize`, and submit "
        "the result.",
    )


def _read_index(source: PinnedSource) -> dict[str, str]:
    if INDEX not in source.files:
        return {}
    shard_of = mapping(source.document(INDEX, MAX_INDEX_BYTES).get("weight_map"))
    if not shard_of or not all(isinstance(name, str) for name in shard_of.values()):
        raise source.broken(INDEX, "has no weight_map from tensors to files")
    shards = set(shard_of.values())
    if SINGLE in source.files and shards.isdisjoint(source.files):
        return {}  # The model was merged into one file, and its old index was left behind.
    if len(shards) > MAX_SHARDS:
        raise source.broken(INDEX, f"names {len(shards):,} shards, over the limit of {MAX_SHARDS}")
    if odd := [n for n in shards if not (_PLAIN.fullmatch(n) and n.endswith(".safetensors"))]:
        raise source.broken(
            INDEX, f"names what is not a safetensors file beside it: {abridged(sorted(odd))}"
        )
    if absent := sorted(shards - source.files.keys()):
        raise RefusedError(
            f"{source.repo} lacks shards that its index names: {abridged(absent)}.",
            "Upload them. If an upload is still running, submit again when it has ended.",
        )
    series = {_series(name) for name in shards} - {None}
    if unlisted := sorted(n for n in source.files.keys() - shards if _series(n) in series):
        raise source.broken(INDEX, f"leaves out shards of the model: {abridged(unlisted)}")
    return shard_of


def _series(name: str) -> tuple[str, str] | None:
    numbered = _NUMBERED.fullmatch(name)
    return (numbered["stem"], numbered["total"]) if numbered else None


def _without_weights(repo: str, names: Collection[str]) -> RefusedError:
    def ending(*suffixes: str) -> list[str]:
        return sorted(name for name in names if name.endswith(suffixes))

    if ADAPTER_WEIGHTS in names:
        return RefusedError(
            f"{repo} has an adapter's weights, but not its {ADAPTER_CONFIG}.", REUPLOAD
        )
    if MLX_WEIGHTS in names:
        return saved_by_mlx(repo)
    if strays := ending(".safetensors"):
        return RefusedError(
            f"{repo} has neither {SINGLE} nor {INDEX} at its top level, only {abridged(strays)}.",
            REUPLOAD,
        )
    if ending(".gguf"):
        return RefusedError(
            f"{repo} holds only GGUF files, and Corral serves safetensors.",
            Remedy(
                "Submit the repository that they were made from, with ",
                Option("quantization", "w4a16"),
                " if it should be small.",
            ),
        )
    if ending(".bin", ".pt", ".pth", ".ckpt", ".pkl"):
        return RefusedError(
            f"{repo} holds only pickled weights, which can run code when they are loaded.",
            "Convert them to safetensors (load the model and call save_pretrained), and upload.",
        )
    return RefusedError(f"{repo} holds no model weights.", "Check the name and the revision.")
