"""Telling the keys of adapter_config.json that change the sum from those that are only notes."""

import re
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from corral.sources.pinned import mapping

KNOWN_PEFT = (0, 22, 0)

# PEFT's own, which shape the training, or say what the tensors show anyway.
HARMLESS = {
    *("auto_mapping", "peft_version", "peft_type", "task_type", "inference_mode", "runtime_config"),
    *("target_modules", "exclude_modules", "layers_to_transform", "layers_pattern", "bias"),
    *("lora_dropout", "fan_in_fan_out", "merge_weights", "ensure_weight_tying", "megatron_core"),
    *("init_lora_weights", "eva_config", "loftq_config", "corda_config", "qalora_group_size"),
    *("astra_config", "lora_ga_config"),
}
# PEFT's own, with which the adapter is not a plain sum.
VARIANTS = {
    *("alora_invocation_tokens", "arrow_config", "kasa_config", "layer_replication"),
    *("megatron_config", "monteclora_config", "trainable_token_indices", "use_bdlora"),
    *("use_qalora", "velora_config"),
}
# What trainers record of a run, whatever else the key's name has in it.
_NOTE = re.compile(
    r"^(unsloth_|_)|^lora_B_layout$|(^|_)(lr|dtype|dropout|checkpointing|cache|[48]bit|version)(_|$)"
)
# How a fork of PEFT names what it adds.
_SETTING = re.compile(r"^(use|enable)_|ora(_|$)|(^|_)(alpha|rank|scale|scaling)(_|$)", re.I)


class Extras(NamedTuple):
    """The keys that are set, and that the merge does not read."""

    variants: list[str]
    doubtful: list[str]
    """Unknown, and perhaps a variant's."""
    notes: list[str]


def sort_extras(document: Mapping[str, Any], read: Collection[str]) -> Extras:
    """PEFT ignores a key that it does not know, but a fork or a later release may have known it."""
    release = re.findall(r"\d{1,9}", str(document.get("peft_version")))[:3]
    is_newer = tuple(map(int, release)) > KNOWN_PEFT
    extras = Extras([], [], [])
    for key in sorted(key for key in document.keys() - HARMLESS - {*read} if document[key]):
        if key in VARIANTS:
            extras.variants.append(key)
        elif not _NOTE.search(key) and (is_newer or _SETTING.search(key)):
            extras.doubtful.append(key)
        else:
            extras.notes.append(key)
    return extras


def packs_experts_as_peft(document: Mapping[str, Any]) -> bool:
    """Whether the columns of a stacked lora_B are in PEFT's order.

    Unsloth once trained them in another, of the same shape, and only since then records which.
    """
    keys = {**mapping(document.get("auto_mapping")), **document}
    record = mapping(keys.get("unsloth_fused_expert_lora"))
    sections = (keys, record, *map(mapping, mapping(record.get("parameters")).values()))
    if layouts := [each["lora_B_layout"] for each in sections if "lora_B_layout" in each]:
        return all(layout == "rank_major" for layout in layouts)
    return not any(key.startswith("unsloth_") for key in keys)
