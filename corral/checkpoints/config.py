"""Reading config.json, whose keys differ from one family of models to the next."""

from typing import Annotated, Any

from pydantic import AliasChoices, BaseModel, Field

from corral.basics.documents import validate
from corral.basics.errors import RefusedError
from corral.engines.transformers.support import class_defaults
from corral.engines.vllm.loading import is_prescaled
from corral.engines.vllm.support import is_generative
from corral.sources.pinned import PinnedSource, mapping

Size = Annotated[int, Field(strict=True, ge=0, lt=2**31)]
Sizes = Size | list[Size]
"""A few models give a list, with a value for each layer."""

MAX_LAYERS = 10_000
_TIED = "tie_word_embeddings"
_POSITIONS = (
    *("max_position_embeddings", "n_positions", "max_seq_len", "seq_length"),
    *("max_target_positions", "max_sequence_length", "max_seq_length", "seq_len"),
)

_KIND_LISTS = ("layer_types", "layers_block_type", "hybrid_override_pattern")


def _named(*names: str, **options: Any) -> Any:
    return Field(validation_alias=AliasChoices(*names), **options)


class _Rope(BaseModel):
    kind: str = _named("rope_type", "type", default="")
    factor: float | None = Field(None, gt=0, lt=2**20)
    full_attention: "_Rope | None" = None
    """Where each kind of layer has a rope of its own."""


class TextConfig(BaseModel):
    """The language model's dimensions, under any of their spellings. 0 means not given."""

    model_type: str = ""
    layers: Size = _named(
        "num_hidden_layers", "n_layer", "n_layers", "num_layers", gt=0, le=MAX_LAYERS
    )
    heads: Size = _named(
        "num_attention_heads", "n_head", "n_heads", "num_heads", "attention_heads", gt=0
    )
    hidden: Size = _named("hidden_size", "n_embd", "d_model", "n_embed", gt=0)
    vocabulary: Size = _named("padded_vocab_size", "vocab_size", default=0)
    embedding_size: Size = 0
    additional_vocab_size: Size = 0
    kv_heads: Sizes = _named(
        *("num_key_value_heads", "num_kv_heads", "n_head_kv", "n_kv_heads"),
        *("multi_query_group_num", "num_attention_groups"),
        default=0,
    )
    head_dim: Size = _named("head_dim", "attention_head_dim", "kv_channels", default=0)
    global_head_dim: Size = 0
    multi_query: bool = False
    new_decoder_architecture: bool = False
    kv_lora_rank: Size = 0
    qk_rope_head_dim: Size = 0
    num_kv_shared_layers: Size = 0
    ffn_width: Sizes = _named("intermediate_size", "ffn_hidden_size", "ffn_dim", default=0)
    experts: Sizes = _named(
        "num_experts", "n_routed_experts", "num_local_experts", "moe_num_experts", default=0
    )
    expert_width: Sizes = _named("moe_intermediate_size", "expert_ffn_hidden_size", default=0)
    shared_experts: Sizes = _named(
        "n_shared_experts", "num_shared_experts", "moe_num_shared_experts", default=0
    )
    shared_expert_width: Size = _named(
        *("shared_expert_intermediate_size", "moe_shared_expert_intermediate_size"),
        "shared_intermediate_size",
        default=0,
    )
    state_heads: Size = _named(
        "mamba_num_heads", "mamba_n_heads", "linear_num_value_heads", default=0
    )
    state_head_dim: Size = _named(
        "mamba_head_dim", "mamba_d_head", "linear_value_head_dim", default=0
    )
    state_size: Size = _named(
        "ssm_state_size", "mamba_d_state", "state_size", "linear_key_head_dim", default=0
    )
    positions: Size = _named(*_POSITIONS, default=0)
    model_max_length: float = Field(0, ge=0, allow_inf_nan=False)
    rope: _Rope = _named("rope_scaling", "rope_parameters", default_factory=_Rope)

    @property
    def context_tokens(self) -> int | None:
        rope = self.rope.full_attention or self.rope
        factor = 1 if is_prescaled(rope.kind, self.model_type) else rope.factor or 1
        return int(min(self.model_max_length or self.positions, 2**31) * factor) or None


_SPELLINGS = [
    tuple(map(str, alias.choices)) if isinstance(alias, AliasChoices) else (name,)
    for name, field in TextConfig.model_fields.items()
    for alias in [field.validation_alias]
]
DEFAULTED_KEYS = {_TIED, *(key for keys in _SPELLINGS for key in keys)}


def text_config(config: dict[str, Any]) -> dict[str, Any]:
    """The language model's part of a config, which a multimodal model nests."""
    for key in ("text_config", "llm_config", "language_config", "thinker_config"):
        if nested := mapping(config.get(key)):
            return mapping(nested.get("text_config")) or nested
    return config


def is_multimodal(config: dict[str, Any]) -> bool:
    return text_config(config) is not config or "vision_config" in config


def read_architecture(source: PinnedSource) -> str:
    """The model's class. Refuses one that does not continue text."""
    config = source.config
    if "config.json" not in source.files:
        raise source.broken("config.json", "is missing")
    match config.get("architectures"):
        case [str(name), *_] if name.isidentifier() and len(name) <= 100:
            pass
        case _:
            raise source.broken("config.json", "names no class under `architectures`")
    generates = (
        name.endswith(("ForCausalLM", "LMHeadModel"))
        or (name.endswith("ForConditionalGeneration") and is_multimodal(config))
        or name == str(mapping(config.get("auto_map")).get("AutoModelForCausalLM")).split(".")[-1]
        or is_generative(name)
    )
    if not generates or config.get("is_encoder_decoder"):
        raise RefusedError(
            f"{source.repo} is a {name}, not a generative model that continues text.",
            "Submit a causal language model; its architecture usually ends in ForCausalLM.",
        )
    return name


def read_text_config(source: PinnedSource) -> TextConfig:
    section = text_config(source.config)
    given = {key: value for key, value in section.items() if value is not None}
    if kinds := _listed_kinds(section):
        given.setdefault("num_hidden_layers", len(kinds))
    if given.get("model_type") == "longcat_flash" and "num_layers" in given:
        given["num_hidden_layers"] = given["num_layers"]  # The former counts its attentions.
    if limits := [given[key] for key in _POSITIONS if type(given.get(key)) is int]:
        given[_POSITIONS[0]] = min(limits)
    spelt = {key for keys in _SPELLINGS if not section.keys().isdisjoint(keys) for key in keys}
    defaults = class_defaults(given.get("model_type"))
    unsaid = {key: value for key, value in defaults.items() if key not in spelt}
    return validate(TextConfig, unsaid | given, f"config.json in {source.repo}")


def ties_embeddings(config: dict[str, Any]) -> bool | None:
    """Whether the head is the embedding. None if the config is silent and its class unknown."""
    text = text_config(config)
    if config.get(_TIED) is True:
        return True
    for said in (text, class_defaults(text.get("model_type")), config):
        if isinstance(said.get(_TIED), bool):
            return bool(said[_TIED])
    return False if class_defaults(config.get("model_type")) else None


def layer_kinds(config: dict[str, Any], layers: int) -> list[str]:
    """Each layer's kind, such as `full_attention` or `mamba`; empty if the config does not say."""
    kinds = _listed_kinds(text_config(config))
    return [*kinds, *[""] * layers][:layers]


def layer_settings(config: dict[str, Any], text: TextConfig) -> list[str]:
    """All that the config says of each layer alone. Layers that agree in it are built alike."""
    section, first_shared = text_config(config), text.layers - text.num_kv_shared_layers
    lists = [each for each in section.values() if isinstance(each, list)]
    columns = [each for each in lists if len(each) >= text.layers]
    members = [each for each in lists if len(each) < text.layers]  # Such as attn_layer_indices.
    own, kinds = overrides_by_layer(config), layer_kinds(config, text.layers)
    columns += [[layer in each for layer in range(text.layers)] for each in members]
    return [
        repr([kind, own.get(layer), layer >= first_shared, *(each[layer] for each in columns)])
        for layer, kind in enumerate(kinds)
    ]


def overrides_by_layer(config: dict[str, Any]) -> dict[int, dict[str, Any]]:
    own = mapping(text_config(config).get("per_layer_config"))
    return {int(key): mapping(own[key]) for key in own if key.isdecimal() and len(key) < 9}


def _listed_kinds(section: dict[str, Any]) -> list[str]:
    lists = (section.get(key) for key in _KIND_LISTS)
    return next((list(map(str, each)) for each in lists if isinstance(each, list | str)), [])
