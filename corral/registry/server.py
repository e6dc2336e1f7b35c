"""A running engine, which the variants of one model share."""

from collections.abc import Mapping
from datetime import datetime
from typing import Literal

from pydantic import Field, computed_field

from corral.basics.errors import Failure
from corral.basics.values import Value
from corral.clusters.factory import open_cluster
from corral.clusters.local.machine import this_machine
from corral.engines.engine import Endpoint
from corral.registry.attempt import SettingsSnapshot
from corral.spec.placement import Need, Slot
from corral.spec.plan import AttemptRef, Plan
from corral.spec.settings.cluster import ClusterSettings
from corral.spec.status import Status

State = Literal["wanted", "starting", "ready", "asleep", "stopped"]

CHANGES: dict[State, tuple[State, ...]] = {
    "wanted": ("starting", "asleep", "stopped"),  # It has room, or nobody waits for it any longer.
    "starting": ("ready", "asleep", "stopped"),  # It has given a completion, or its wake failed.
    "ready": ("starting", "asleep", "stopped"),  # Its last replica has died or is being replaced.
    "asleep": ("wanted", "stopped"),
    "stopped": (),  # The cleanup of its last user is confirmed.
}


class Health(Value):
    state: Literal["unchecked", "healthy", "busy", "starting", "unreachable", "failing", "down"] = (
        "unchecked"
    )
    message: str = ""
    checked_at: datetime | None = None
    failures: int = 0
    """In a row, since its last completion or restart."""
    was_restarted: bool = False
    """Since its last completion."""
    frozen: tuple[str, ...] = ()
    """The replicas that failed the last probe."""


class Trouble(Value):
    """A server's failures to start or to stay up, since it last ran steadily."""

    failures: int = 0
    deaths: int = 0
    """Those in which a process of this machine ended by itself."""
    cause: Failure | None = None
    retry_at: datetime | None = None
    up_at: datetime | None = None
    """When it last had all its replicas again."""


class Server(Value):
    server_id: str
    cluster: str
    state: State
    replicas: int
    """How many it is to have now."""
    min_replicas: int | None
    """Null unless `scale` has set it. Then it sleeps if it is on no route and is not pinned."""
    max_replicas: int
    slots: tuple[Slot, ...]
    """What it holds: room for each replica, and for any that is on its way out."""
    need: Need
    dedicated: bool
    health: Health
    trouble: Trouble
    is_down: bool = Field(exclude=True)
    """It lost its last replica, and has none again yet."""
    machine: str | None = Field(exclude=True)
    """Empty in Kubernetes. None if an earlier release started it, until it has been found."""
    serving: tuple[Endpoint, ...] = Field(exclude=True)
    """The replicas that gateways may use. While there is none, they use its address."""
    retiring: tuple[str, ...] = Field(exclude=True)
    """The replicas that are to be replaced."""
    changed_at: datetime = Field(exclude=True)
    users: Mapping[str, Status] = Field(exclude=True)
    """The pending and deployed submissions that use it. Once there is none, there never will be."""
    plan: Plan = Field(exclude=True)
    """Its `owner` is what its labels say, whether or not that attempt still uses it."""
    snapshot: SettingsSnapshot = Field(exclude=True)
    specification: str | None = Field(exclude=True)
    address: Endpoint | None = Field(exclude=True)
    """None until it has been ready once. From then on the controller looks after it."""
    used_at: datetime | None = Field(exclude=True)

    @property
    def owner(self) -> AttemptRef:
        return self.plan.owner

    @property
    def is_within_reach(self) -> bool:
        """Whether this process can see and act on it."""
        return self.machine in ("", this_machine())

    @property
    def is_settled(self) -> bool:
        """Whether it has just the replicas that it is to have."""
        return len(self.serving) == len(self.slots) == self.replicas and not self.retiring

    @computed_field  # type: ignore[prop-decorator]
    @property
    def submission_ids(self) -> list[str]:
        return list(self.users)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def engine(self) -> str:
        return open_cluster(self.snapshot.settings).engine.name

    @computed_field  # type: ignore[prop-decorator]
    @property
    def gpus(self) -> int:
        """Of all replicas together."""
        return self.plan.fit.gpus * self.replicas

    @computed_field  # type: ignore[prop-decorator]
    @property
    def endpoint(self) -> str | None:
        return self.address.url if self.address else None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def served_model_name(self) -> str | None:
        return self.address.model if self.address else None

    def is_open_to(self, settings: ClusterSettings) -> bool:
        """Whether a submission under these settings would have started just such an engine."""
        own = self.snapshot.settings
        is_alike = open_cluster(own).engine_settings == open_cluster(settings).engine_settings
        return is_alike and not (self.dedicated or self.health.failures or self.trouble.cause)

    def suits(self, plan: Plan) -> bool:
        """More GPUs than the plan needs will do, unless its submission names the count."""
        spare_gpus = self.plan.fit.gpus - plan.fit.gpus
        has_gpus = spare_gpus == 0 or (spare_gpus > 0 and not plan.submission.gpus)
        has_context = self.plan.fit.max_model_len >= plan.fit.max_model_len
        is_alike = self.plan.can_serve(plan.submission, plan.weights, plan.chat)
        return has_gpus and has_context and is_alike
