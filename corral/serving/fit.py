"""How much hardware a model needs."""

from corral.values import Value


class Fit(Value):
    gpus: int
    """The tensor-parallel size of one replica; 0 on a CPU."""
    max_model_len: int
    host_memory_gib: int
    shared_memory_gib: int
    ephemeral_storage_gib: int
    arithmetic: tuple[str, ...] = ()
    """How these figures were reached, for people to read."""
