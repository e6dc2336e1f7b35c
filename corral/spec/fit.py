"""How much hardware a model needs."""

from corral.basics.values import Value


class Fit(Value):
    gpus: int
    """The tensor-parallel size of one replica; 0 on a CPU."""
    max_model_len: int
    host_memory_gib: int
    """Shared memory included, since Kubernetes counts it."""
    shared_memory_gib: int
    ephemeral_storage_gib: int
    quantizer_memory_gib: int = 0
    """What the uploader needs in addition when it quantizes."""
    quantizer_storage_gib: int = 0
    arithmetic: tuple[str, ...] = ()
    """How these figures were reached, for people to read."""
