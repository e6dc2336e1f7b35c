"""What Preflight settles and every later stage follows."""

from corral.serving.fit import Fit
from corral.submissions.spec import Submission
from corral.values import Value
from corral.weights.checkpoint import Checkpoint
from corral.weights.sets import WeightSet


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
