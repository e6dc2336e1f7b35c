"""The policy for sleep, waking and replicas."""

from pydantic import Field

from corral.basics.values import Value


class ScalingPolicy(Value):
    """When servers sleep, and how many replicas they have."""

    idle_seconds: float = Field(1800, ge=0)
    """How long a server may be unused before it sleeps. 0 means that it never sleeps."""
    wake_timeout_seconds: float = Field(600, gt=0)
    """How long a request is held while its server wakes."""
    max_held_requests: int = Field(1024, ge=1)
    """The most that one gateway process holds for one server. More get a 503."""
    min_awake_seconds: float = Field(60, ge=0)
    """A server that has started is not put to sleep for another's sake until this has passed, nor
    until it has been up for as long as its start took."""
    requests_per_replica: int = Field(8, ge=1)
    """The requests in flight at each replica above which a server gets another, up to its most."""
    scale_down_seconds: float = Field(300, ge=0)
    """How long a replica must have been needless before it goes."""
