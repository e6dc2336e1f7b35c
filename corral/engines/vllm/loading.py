"""vLLM's own ways with a checkpoint, which reading, merging and quantizing must allow for."""

ALWAYS_TIED = ("gemma2", "gemma3n_text", "cohere", "cohere2", "cohere2_moe")
"""It gives these no head, whatever their config says, and would drop a stored one in silence."""
INDEXER = r".*\.indexer\..*"
"""The modules of sparse attention that it cannot load quantized."""
_PRESCALED = ("su", "longrope", "llama3", "yarn", "deepseek_yarn", "deepseek_llama_scaling")


def is_prescaled(rope_kind: str, model_type: str) -> bool:
    """Whether it takes the number of positions as already scaled. Gemma 3's always is."""
    return rope_kind in _PRESCALED or "gemma3" in model_type


def breaks_indexer(name: str, dtype: str) -> bool:
    """It fuses these two modules of the indexer, and can expand only an FP8 `wk` for that."""
    is_fp8 = dtype.startswith("F8")
    return ".indexer.weights_proj." in name or (".indexer.wk." in name and not is_fp8)
