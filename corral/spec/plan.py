"""What Preflight settles and every later stage follows."""

from corral.basics.values import Value
from corral.spec.checkpoint import Checkpoint
from corral.spec.submission import Submission
from corral.spec.weight_sets import WeightSet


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


class Owner(Value):
    """Whose a Job, service or process is. Corral deletes nothing that does not carry all three."""

    installation: str
    submission_id: str
    attempt: str

    @property
    def name(self) -> str:
        """The submission's name in Kubernetes."""
        return self.submission_id.replace("_", "-")


class Plan(Value):
    """The registry stores it, so a new field at any depth needs a default."""

    owner: Owner
    submission: Submission
    checkpoint: Checkpoint
    weights: WeightSet
    fit: Fit
