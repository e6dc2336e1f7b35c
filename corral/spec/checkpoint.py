"""What a checkpoint's config and tensor headers say about it."""

from corral.basics.values import Value


class Shape(Value):
    """The dimensions that decide a model's KV cache and how it can be split across GPUs."""

    layers: int = 1
    heads: int = 1
    kv_heads: int = 1
    head_dim: int = 1
    latent_dim: int = 0
    """With latent attention, the values that a layer caches for each token."""
    ffn_width: int = 0
    expert_width: int = 0
    context_tokens: int | None = None


class Checkpoint(Value):
    architecture: str
    num_parameters: int
    """Of the served model: tied weights count once; scales, buffers and draft layers do not."""
    weights_bytes: int
    quantization: str = "none"
    """The format that it already has on the Hub."""
    needs_remote_code: bool = False
    shape: Shape = Shape()
    draft_parameters: int = 0
    """In layers for speculative decoding, which are stored but not loaded."""
    loaded_bytes: int = 0
    """What vLLM holds in GPU memory, where every wider float becomes 16 bits."""
    quantizable_parameters: int = 0
    """How many Corral's own quantization would shrink; 0 if it cannot quantize this model."""
    block_size: int = 0
    """The side of the square of weights that shares a scale, in block FP8."""
    group_size: int = 0
    """The run of weights that shares a scale, in integer formats."""
