"""A running engine, which the variants of one model share."""

from collections.abc import Mapping
from datetime import datetime
from typing import Literal

from pydantic import Field, computed_field

from corral.basics.values import Value
from corral.clusters.factory import open_cluster
from corral.engines.engine import Endpoint
from corral.registry.attempt import SettingsSnapshot
from corral.spec.plan import AttemptRef, Plan
from corral.spec.settings.cluster import ClusterSettings
from corral.spec.status import Status

State = Literal["wanted", "starting", "ready", "stopped"]

CHANGES: dict[State, tuple[State, ...]] = {
    "wanted": ("starting", "stopped"),  # The budget has admitted it, or its users have left.
    "starting": ("ready", "stopped"),  # It has given a completion.
    "ready": ("ready", "stopped"),  # It was restarted, perhaps at another address.
    "stopped": (),  # The cleanup of its last user is confirmed.
}
HOLDS_GPUS: tuple[State, ...] = ("starting", "ready")


class Health(Value):
    state: Literal["unchecked", "healthy", "busy", "starting", "unreachable", "failing"] = (
        "unchecked"
    )
    message: str = ""
    checked_at: datetime | None = None
    failures: int = 0
    """In a row, since its last completion or restart."""
    was_restarted: bool = False
    """Since its last completion."""


class Server(Value):
    server_id: str
    cluster: str
    state: State
    replicas: int
    dedicated: bool
    health: Health
    users: Mapping[str, Status] = Field(exclude=True)
    """The pending and deployed submissions that use it. Once there is none, there never will be."""
    plan: Plan = Field(exclude=True)
    """Its `owner` is what its labels say, whether or not that attempt still uses it."""
    snapshot: SettingsSnapshot = Field(exclude=True)
    specification: str | None = Field(exclude=True)
    address: Endpoint | None = Field(exclude=True)
    """None until it is ready."""
    used_at: datetime | None = Field(exclude=True)

    @property
    def owner(self) -> AttemptRef:
        return self.plan.owner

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
        return is_alike and not (self.dedicated or self.health.failures)

    def suits(self, plan: Plan) -> bool:
        """More GPUs than the plan needs will do, unless its submission names the count."""
        spare_gpus = self.plan.fit.gpus - plan.fit.gpus
        has_gpus = spare_gpus == 0 or (spare_gpus > 0 and not plan.submission.gpus)
        has_context = self.plan.fit.max_model_len >= plan.fit.max_model_len
        is_alike = self.plan.can_serve(plan.submission, plan.weights, plan.chat)
        return has_gpus and has_context and is_alike
