"""What a checkpoint's config and tensor headers say about it."""

from corral.values import Value


class Checkpoint(Value):
    architecture: str
    num_parameters: int
    weights_bytes: int
    quantization: str = "none"
    """The format that it already has on the Hub."""
    needs_remote_code: bool = False
