"""One try at deploying a submission, with the settings that it began with."""

from collections.abc import Callable
from datetime import datetime
from functools import reduce
from operator import getitem
from typing import Any, Literal, Self

from corral.basics.documents import validate
from corral.basics.values import Value
from corral.engines.engine import Endpoint
from corral.spec.plan import AttemptRef, Capabilities, Plan
from corral.spec.settings.cluster import ClusterSettings, secrets_in
from corral.spec.settings.policy import Policy
from corral.spec.status import LIVE, Status
from corral.spec.submission import Submission


class SettingsSnapshot(Value):
    """Settings without their secrets. Cleanup follows it even after a block has been edited."""

    version: Literal[1] = 1
    settings: ClusterSettings
    from_blocks: bool
    """False for a cluster file."""
    secrets: tuple[tuple[str, ...], ...] = ()
    """Where the blocks held a secret, which has to be read from them again."""

    @classmethod
    def of(cls, settings: ClusterSettings, *, from_blocks: bool) -> Self:
        fields: dict[str, Any] = settings.model_dump()
        secrets = tuple(location for location, _ in secrets_in(settings))
        for *parents, key in secrets:
            del reduce(getitem, parents, fields)[key]
        return cls(settings=fields, from_blocks=from_blocks, secrets=secrets)

    def needing(self, *sections: str) -> Self:
        """Listing only the secrets of these sections."""
        secrets = tuple(each for each in self.secrets if not set(each).isdisjoint(sections))
        return self.replace(secrets=secrets)

    def with_store_of(self, earlier: Self) -> Self:
        fields = dict(self.settings, store=earlier.settings.store)
        settings = validate(ClusterSettings, fields, "The cluster, with the model's old store,")
        return self.replace(settings=settings)

    def with_one_replica(self) -> Self:
        kserve = self.settings.kserve.replace(replicas=1)
        return self.replace(settings=self.settings.replace(kserve=kserve))

    def under_policy_of(self, cluster: Self) -> Self:
        """What shaped the server and its replies stays, since the evidence is about those."""
        kept = {name: getattr(self.settings.policy, name) for name in ("preflight", "reward")}
        settings = self.settings.replace(policy=cluster.settings.policy.replace(**kept))
        return self.replace(settings=settings, secrets=self.secrets + cluster.secrets)


Evaluation = Literal["unfinished", "scored", "failed"]
"""What came of one try at scoring a model. An `unfinished` one is running, or has died."""


class Attempt(Value):
    owner: AttemptRef
    submission: Submission
    initial_settings: SettingsSnapshot
    """What it began with, which says how to reach and clean up what it made."""
    current_settings: SettingsSnapshot
    """Its cluster as that is now."""
    created_at: datetime
    is_redeploy: bool
    is_judge: bool
    """A guard that Corral serves for its evaluations. It gets no traffic."""
    is_by_developer: bool
    """Whether it is held to its developer's quota and grants."""
    has_hub_token: bool
    """Whether one was sent with it, and is still kept."""
    is_current: bool
    """False once a redeploy has begun a newer attempt."""
    status: Status
    """The submission's status when this was read."""
    run_id: str | None
    heartbeat_at: datetime | None
    plan: Plan | None
    server_id: str | None
    specification: str | None
    endpoint: Endpoint | None
    """Both are its server's, but the endpoint leads to its own adapter if that is live."""
    capabilities: Capabilities | None
    """None until the stress check has probed them."""
    evaluations: tuple[Evaluation, ...]
    evaluated_at: datetime | None
    """When the last of them began."""

    @property
    def cluster_name(self) -> str:
        return self.initial_settings.settings.name

    @property
    def effective_settings(self) -> SettingsSnapshot:
        """Its own place, under the policy that checks it: its file's, or else its cluster's now."""
        initial, current = self.initial_settings, self.current_settings
        follows = initial.from_blocks and current.from_blocks
        return initial.under_policy_of(current) if follows else initial

    @property
    def policy(self) -> Policy:
        return self.effective_settings.settings.policy

    @property
    def for_replies(self) -> SettingsSnapshot:
        for_best_of = ("hub", "reward") if self.submission.generation_params.choices > 1 else ()
        return self.effective_settings.needing("store", *for_best_of)

    @property
    def developer(self) -> str | None:
        """Whose grants it is held to."""
        return self.submission.developer_uid if self.is_by_developer else None

    @property
    def is_live(self) -> bool:
        return self.is_current and self.status in LIVE


AddSecrets = Callable[[SettingsSnapshot], ClusterSettings]
"""Reads the secrets that a snapshot lists from the blocks. With none, it needs no Prefect."""
