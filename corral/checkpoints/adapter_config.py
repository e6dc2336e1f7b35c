"""Reading a LoRA adapter's config as PEFT does, and refusing what is not a sum over its base."""

import logging
import math
import re
from functools import cached_property
from typing import Annotated, Any

from pydantic import BaseModel, Field

from corral.basics.documents import validate
from corral.basics.errors import RefusedError
from corral.basics.remedies import Option, Remedy
from corral.checkpoints.files import ADAPTER_CONFIG, ADAPTER_WEIGHTS, MLX_WEIGHTS, saved_by_mlx
from corral.checkpoints.patterns import Patterns
from corral.sources.pinned import PinnedSource, abridged, mapping
from corral.spec.address import ModelRef, parse_model

log = logging.getLogger(__name__)

# Without the check, PEFT skips the tensors that it cannot place, and gives the untuned base.
MERGE_IT = (
    'load it with PEFT and strict_adapter_check="error", call merge_and_unload, and submit the '
    "result"
)
NAME_THE_BASE = Remedy("name the model that it was trained on as ", Option("base_model_repo"))

# The others, such as pissa, take what they start from out of the base's weights.
_PLAIN_STARTS = (None, True, False, "gaussian", "eva", "orthogonal", "mica", "nora")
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
_MLX_KEYS = ("fine_tune_type", "lora_parameters")

Rank = Annotated[int, Field(gt=0, lt=2**31)]
Alpha = Annotated[float, Field(allow_inf_nan=False)]


class AdapterConfig(BaseModel):
    base_model_name_or_path: str = ""
    revision: str = Field("", pattern=r"^[!-~]{0,200}$")
    r: Rank = 8
    lora_alpha: Alpha = 8
    rank_pattern: dict[str, Rank] = {}
    alpha_pattern: dict[str, Alpha] = {}
    use_rslora: bool = False
    use_dora: bool = False
    lora_bias: bool = False
    modules_to_save: list[str] = []
    target_parameters: list[str] = []


class Adapter:
    def __init__(self, source: PinnedSource) -> None:
        self.source = source
        self.repo = source.repo
        # PEFT writes null for what is unset, but never for these two, where a guess would be wrong.
        document = source.document(ADAPTER_CONFIG)
        given = {k: v for k, v in document.items() if v is not None or k in ("r", "lora_alpha")}
        if _is_mlx(source, given):
            raise saved_by_mlx(self.repo)
        if (kind := given.get("peft_type")) != "LORA":
            found = f"is {abridged([str(kind)])}" if kind else "is missing"
            raise _unmergeable(self.repo, f"is not a LoRA adapter: its peft_type {found}")
        if (start := given.get("init_lora_weights")) not in _PLAIN_STARTS:
            how = f"init_lora_weights {abridged([str(start)])}"
            raise _unmergeable(self.repo, f"was trained with {how}, which rewrites the base")
        _check_extras(self.repo, given)
        if ADAPTER_WEIGHTS not in source.files:
            raise RefusedError(
                f"{self.repo} is a LoRA adapter without {ADAPTER_WEIGHTS}.",
                "Save it with save_pretrained. A pickled adapter_model.bin is never loaded.",
            )
        self.config = validate(AdapterConfig, given, f"{ADAPTER_CONFIG} in {self.repo}")
        self.packs_experts_as_peft = _packs_experts_as_peft(given)
        self._ranks = Patterns(self.config.rank_pattern, f"rank_pattern in {self.repo}")
        self._alphas = Patterns(self.config.alpha_pattern, f"alpha_pattern in {self.repo}")

    @cached_property
    def named_base(self) -> ModelRef | None:
        """None unless the config names a place. Often it is one that only the trainer had."""
        try:
            repo, revision = parse_model(self.config.base_model_name_or_path)
        except ValueError:
            return None
        return ModelRef(repo, self.config.revision or revision)

    def rank_and_scale(self, module: str) -> tuple[int, float]:
        config = self.config
        rank, alpha = self._ranks.get(module, config.r), self._alphas.get(module, config.lora_alpha)
        return rank, alpha / (math.sqrt(rank) if config.use_rslora else rank)

    def targets(self, parameter: str) -> bool:
        """Whether it adapts the parameter itself, and not the module that has it."""
        return f".{parameter}".endswith(tuple(f".{end}" for end in self.config.target_parameters))

    def saves_apart(self, module: str) -> bool:
        """Whether it trained a copy of the module, which no longer shares the base's weights."""
        return module.endswith(tuple(self.config.modules_to_save))


def _unmergeable(repo: str, problem: str) -> RefusedError:
    return RefusedError(f"{repo} {problem}.", f"Instead, {MERGE_IT}.")


def _is_mlx(source: PinnedSource, given: dict[str, Any]) -> bool:
    """A conversion to PEFT's layout may have left MLX's weights and keys beside its own."""
    if MLX_WEIGHTS in source.files and ADAPTER_WEIGHTS not in source.files:
        return True
    return "peft_type" not in given and any(key in given for key in _MLX_KEYS)


def _check_extras(repo: str, document: dict[str, Any]) -> None:
    """Refuse a key that is set and not read, unless it is only a note.

    PEFT ignores a key that it does not know, but a fork or a later release may have known it.
    """
    release = re.findall(r"\d{1,9}", str(document.get("peft_version")))[:3]
    is_newer = tuple(map(int, release)) > KNOWN_PEFT
    keys = sorted(
        key for key in document.keys() - HARMLESS - {*AdapterConfig.model_fields} if document[key]
    )
    if variants := [key for key in keys if key in VARIANTS]:
        raise _unmergeable(repo, f"uses {abridged(variants)}, which Corral cannot merge")
    if doubtful := [k for k in keys if not _NOTE.search(k) and (is_newer or _SETTING.search(k))]:
        raise RefusedError(
            f"{repo} uses {abridged(doubtful)}, which Corral does not know, and which may change "
            "what the adapter computes.",
            f"If that is only a note, remove it from {ADAPTER_CONFIG}. Otherwise merge the "
            "adapter with the library that trained it, and submit the result.",
        )
    if keys:
        log.info("In %s, %s is taken as a note.", ADAPTER_CONFIG, abridged(keys))


def _packs_experts_as_peft(document: dict[str, Any]) -> bool:
    """Whether the columns of a stacked lora_B are in PEFT's order.

    Unsloth once trained them in another, of the same shape, and only since then records which.
    """
    keys = {**mapping(document.get("auto_mapping")), **document}
    record = mapping(keys.get("unsloth_fused_expert_lora"))
    sections = (keys, record, *map(mapping, mapping(record.get("parameters")).values()))
    if layouts := [each["lora_B_layout"] for each in sections if "lora_B_layout" in each]:
        return all(layout == "rank_major" for layout in layouts)
    return not any(key.startswith("unsloth_") for key in keys)
