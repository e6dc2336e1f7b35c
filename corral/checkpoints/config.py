"""Reading config.json, whose keys differ from one family of models to the next."""

from typing import Annotated, Any

from pydantic import AliasChoices, BaseModel, Field

from corral.basics.documents import validate
from corral.basics.errors import RefusedError
from corral.sources.source import Source, mapping
from corral.spec.plan import Shape

# These ship their own code, but transformers and vLLM have it built in and do not need theirs.
_BUILT_IN = ("deepseek_v2", "deepseek_v3", "phi3", "phimoe")
# A nested config leaves out what equals its class's defaults.
_NESTED_DEFAULTS = {
    "gemma3_text": {"num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256},
    "llama": {"num_hidden_layers": 32, "num_attention_heads": 32, "hidden_size": 4096},
}

Size = Annotated[int, Field(strict=True, ge=0, lt=2**31)]


def _named(*names: str, **options: Any) -> Any:
    return Field(validation_alias=AliasChoices(*names), **options)


class _Rope(BaseModel):
    kind: str = _named("rope_type", "type", default="")
    factor: float = Field(1, gt=0, lt=2**20)
    original_max_position_embeddings: Size | None = None


class _TextConfig(BaseModel):
    model_type: str = ""
    layers: Size = _named("num_hidden_layers", "n_layer", "n_layers", "num_layers", gt=0)
    heads: Size = _named("num_attention_heads", "n_head", "n_heads", "num_heads", gt=0)
    hidden: Size = _named("hidden_size", "n_embd", "d_model", "n_embed", gt=0)
    kv_heads: Size = _named(
        "num_key_value_heads", "num_kv_heads", "multi_query_group_num", default=0
    )
    head_dim: Size = _named("head_dim", "kv_channels", default=0)
    multi_query: bool = False
    new_decoder_architecture: bool = False
    kv_lora_rank: Size = 0
    qk_rope_head_dim: Size = 0
    # A few models give a list, with a width for each layer.
    intermediate_size: Size | list[Size] = 0
    moe_intermediate_size: Size | list[Size] = 0
    positions: Size = _named(
        "max_position_embeddings", "n_positions", "max_seq_len", "seq_length", default=0
    )
    rope: _Rope = _named("rope_scaling", "rope_parameters", default_factory=_Rope)


def text_config(config: dict[str, Any]) -> dict[str, Any]:
    """The language model's part of a config, which a multimodal model nests."""
    for key in ("text_config", "llm_config", "language_config"):
        if nested := mapping(config.get(key)):
            return _NESTED_DEFAULTS.get(str(nested.get("model_type")), {}) | nested
    return config


def read_architecture(source: Source) -> str:
    """The model's class. Refuses one that does not continue text."""
    config = source.config
    if "config.json" not in source.files:
        raise source.broken("config.json", "is missing")
    match config.get("architectures"):
        case [str(name), *_] if name.isidentifier() and len(name) <= 100:
            pass
        case _:
            raise source.broken("config.json", "names no class under `architectures`")
    is_multimodal = text_config(config) is not config or "vision_config" in config
    generates = (
        name.endswith(("ForCausalLM", "LMHeadModel"))
        or (name.endswith("ForConditionalGeneration") and is_multimodal)
        or name == str(mapping(config.get("auto_map")).get("AutoModelForCausalLM")).split(".")[-1]
    )
    if not generates or config.get("is_encoder_decoder"):
        raise RefusedError(
            f"{source.repo} is a {name}, not a generative model that continues text.",
            "Submit a causal language model; its architecture usually ends in ForCausalLM.",
        )
    return name


def read_shape(source: Source) -> Shape:
    given = {key: value for key, value in text_config(source.config).items() if value is not None}
    text = validate(_TextConfig, given, f"config.json in {source.repo}")
    shares_one_head = text.multi_query and not text.new_decoder_architecture
    return Shape(
        layers=text.layers,
        heads=text.heads,
        kv_heads=1 if shares_one_head else text.kv_heads or text.heads,
        head_dim=text.head_dim or max(1, text.hidden // text.heads),
        latent_dim=text.kv_lora_rank and text.kv_lora_rank + text.qk_rope_head_dim,
        ffn_width=_narrowest(text.intermediate_size),
        expert_width=_narrowest(text.moe_intermediate_size),
        context_tokens=_context_tokens(text) or None,
    )


def remote_classes(source: Source) -> list[str]:
    """The classes, as `module.Class`, that loading this model would take from the Hub."""
    maps = [config.get("auto_map") for config in source.input_configs]
    # Trust is all or nothing: once the tokenizer needs it, the model's own code runs as well.
    if any(maps) or source.config.get("model_type") not in _BUILT_IN:
        maps.append(source.config.get("auto_map"))
    classes: set[str] = set()
    for auto_map in maps:
        # A tokenizer gives a pair of classes, slow and fast, and old ones give only that pair.
        for entry in mapping(auto_map).values() or [auto_map]:
            classes.update(str(c) for c in (entry if isinstance(entry, list) else [entry]) if c)
    return sorted(classes)


def _narrowest(width: int | list[int]) -> int:
    return min(width, default=0) if isinstance(width, list) else width


def _context_tokens(text: _TextConfig) -> int:
    """Gemma 3, and other kinds of scaling, already count it in the number of positions."""
    if text.rope.kind not in ("linear", "dynamic", "yarn") or text.model_type.startswith("gemma3"):
        return text.positions
    unscaled = text.rope.original_max_position_embeddings or text.positions
    return max(text.positions, int(unscaled * text.rope.factor))
