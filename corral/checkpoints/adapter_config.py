"""Reading a LoRA adapter's config as PEFT does, and refusing what is not a sum over its base."""

import math
from functools import cached_property
from typing import Annotated

from pydantic import BaseModel, Field

from corral.basics.documents import validate
from corral.basics.errors import RefusedError
from corral.checkpoints.files import ADAPTER_CONFIG, ADAPTER_WEIGHTS
from corral.checkpoints.patterns import Patterns
from corral.sources.pinned import PinnedSource, abridged
from corral.spec.address import Address, parse_model

MERGE_IT = "merge it with PEFT's merge_and_unload, and submit the result"
NAME_THE_BASE = "name the model that it was trained on as base_model_repo (--base)"

# These shape the training, or say what the tensors show anyway. Any other key may be a variant's.
_HARMLESS = {
    *("auto_mapping", "peft_version", "peft_type", "task_type", "inference_mode", "runtime_config"),
    *("target_modules", "exclude_modules", "layers_to_transform", "layers_pattern", "bias"),
    *("lora_dropout", "fan_in_fan_out", "merge_weights", "ensure_weight_tying", "megatron_core"),
    *("init_lora_weights", "eva_config", "loftq_config", "corda_config", "qalora_group_size"),
    *("astra_config", "lora_ga_config"),
}
# The others, such as pissa, take what they start from out of the base's weights.
_PLAIN_STARTS = (None, True, False, "gaussian", "eva", "orthogonal", "mica")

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


class Adapter:
    def __init__(self, source: PinnedSource) -> None:
        self.source = source
        self.repo = source.repo
        # PEFT writes null for what is unset, but never for these two, where a guess would be wrong.
        document = source.document(ADAPTER_CONFIG)
        given = {k: v for k, v in document.items() if v is not None or k in ("r", "lora_alpha")}
        unknown = given.keys() - _HARMLESS - AdapterConfig.model_fields.keys()
        if (kind := given.get("peft_type")) != "LORA":
            found = f"is {abridged([str(kind)])}" if kind else "is missing"
            raise self._unmergeable(f"is not a LoRA adapter: its peft_type {found}")
        if (start := given.get("init_lora_weights")) not in _PLAIN_STARTS:
            how = f"init_lora_weights {abridged([str(start)])}"
            raise self._unmergeable(f"was trained with {how}, which rewrites the base")
        if variants := sorted(key for key in unknown if given[key]):
            raise self._unmergeable(f"uses {abridged(variants)}, which Corral cannot merge")
        if ADAPTER_WEIGHTS not in source.files:
            raise RefusedError(
                f"{self.repo} is a LoRA adapter without {ADAPTER_WEIGHTS}.",
                "Save it with save_pretrained. A pickled adapter_model.bin is never loaded.",
            )
        self.config = validate(AdapterConfig, given, f"{ADAPTER_CONFIG} in {self.repo}")
        self._ranks = Patterns(self.config.rank_pattern, f"rank_pattern in {self.repo}")
        self._alphas = Patterns(self.config.alpha_pattern, f"alpha_pattern in {self.repo}")

    @cached_property
    def named_base(self) -> Address | None:
        """None unless the config names a place. Often it is one that only the trainer had."""
        try:
            repo, revision = parse_model(self.config.base_model_name_or_path)
        except ValueError:
            return None
        return Address(repo, self.config.revision or revision)

    def rank_and_scale(self, module: str) -> tuple[int, float]:
        config = self.config
        rank, alpha = self._ranks.get(module, config.r), self._alphas.get(module, config.lora_alpha)
        return rank, alpha / (math.sqrt(rank) if config.use_rslora else rank)

    def saves_apart(self, module: str) -> bool:
        """Whether it trained a copy of the module, which no longer shares the base's weights."""
        return module.endswith(tuple(self.config.modules_to_save))

    def _unmergeable(self, problem: str) -> RefusedError:
        return RefusedError(f"{self.repo} {problem}.", f"Instead, {MERGE_IT}.")
