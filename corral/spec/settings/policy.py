"""Every limit that an operator may change."""

from collections import Counter
from collections.abc import Sequence
from typing import Annotated

from pydantic import BeforeValidator, Field, field_validator

from corral.basics.values import Value
from corral.spec.ids import SubmissionId
from corral.spec.settings.checks import FamilyFriendlyPolicy, StressPolicy
from corral.spec.settings.hardware import PreflightPolicy
from corral.spec.settings.qualification import QualificationPolicy
from corral.spec.settings.replies import RewardPolicy
from corral.spec.settings.routes import ROUTE_NAME, CanaryPolicy, GatewayPolicy
from corral.spec.settings.scaling import ScalingPolicy
from corral.spec.settings.team import ANYONE, Grant, Quota, Root
from corral.spec.submission import Submission, from_form


class RetirementPolicy(Value):
    """When `auto-deactivate` takes a cluster's models out of service."""

    battle_quota: int = Field(5000, ge=0)
    """Deactivate a model once it has had this many battles, imported ones too. 0 means never."""
    idle_hours: float = Field(168, ge=0)
    """Deactivate a model after this long with no request or vote through Corral. 0 means never."""
    bar_points: float = Field(0, ge=-1000, le=1000)
    """Deactivate a model shown to be rated below the anchor plus this. Needs an anchor."""
    false_retirement_rate: float = Field(0.05, gt=0, le=0.2)
    """The most often that a model as good as the bar is ever retired as worse."""
    pinned: tuple[SubmissionId, ...] = ()
    """Submission ids that `auto-deactivate` spares. They must still meet the safety minimum."""
    keep_deployed: int = Field(2, ge=0)
    """Never leave the cluster with fewer deployed models than this."""
    max_per_run: int = Field(5, ge=0)
    """The most deactivations, and the most teardowns, in one run. 0 turns both off."""
    retention_days: float = Field(30, ge=0)
    """Tear a model down, weights and all, after this long inactive. 0 means never."""


class ArenaPolicy(Value):
    min_battles: int = Field(1000, ge=0)
    """A rating is hidden until the model has had this many battles."""
    standard_output_tokens: int = Field(64, ge=1)
    """The length of reply that battles ask for. A model that sets another `max_output_tokens` is
    ineligible for a rank."""
    reply_timeout_seconds: float = Field(30, gt=0, le=3600)
    """How long a voter waits for a model's whole reply, before another pair is tried."""
    anchor: SubmissionId = Field("", max_length=200)
    """The submission id that fixes the scale and the bar. If empty, the mean fixes the scale."""
    anchor_rating: float = Field(1000, ge=0, le=10_000)
    """The rating of the anchor, or the mean rating if there is none."""
    wait_for_evaluation: bool = True
    """A model gets no battles until its family-friendly evaluation has ended."""
    keep_conversations_days: float = Field(0, ge=0, le=3650)
    """How long battles' conversations and replies are kept, for export. 0 means not at all."""
    retirement: RetirementPolicy = RetirementPolicy()


class ReconcilePolicy(Value):
    """Clusters can share a store or a namespace, so the most cautious grace and cap apply."""

    grace_seconds: float = Field(600, ge=0, le=30 * 86400)
    """How long a run must have been silent, or something unaccounted for, before it is ended."""
    max_deletions: int = Field(20, ge=0)
    """The most submissions ended and orphans removed in one run. 0 only reports them."""
    probe_seconds: float = Field(30, gt=0, le=240)
    """How long a server may take over the completion that shows it to be alive."""
    failures_before_restart: int = Field(3, ge=1)
    """Failed probes in a row. As many again after the restart deactivate its submissions."""


def most_cautious(policies: Sequence[ReconcilePolicy]) -> ReconcilePolicy:
    policies = policies or [ReconcilePolicy()]
    return ReconcilePolicy(
        grace_seconds=max(policy.grace_seconds for policy in policies),
        max_deletions=min(policy.max_deletions for policy in policies),
    )


def _as_watched(entry: object) -> object:
    if isinstance(entry, str):
        return {"model_repo": entry}
    return from_form(entry) if isinstance(entry, dict) else entry


class WatchEntry(Submission):
    route: str = Field("", pattern=f"^({ROUTE_NAME})?$")
    """Once a commit is deployed and scored, it becomes a canary on this route."""


Watched = Annotated[WatchEntry, BeforeValidator(_as_watched)]


class Deadlines(Value):
    """How long each stage may take, retries included."""

    preflight_seconds: float = Field(300, gt=0)
    upload_seconds: float = Field(2 * 3600, gt=0)
    template_seconds: float = Field(60, gt=0)
    queue_seconds: float = Field(24 * 3600, gt=0)
    """The wait for room in the cluster's GPU budget."""
    deploy_seconds: float = Field(3600, gt=0)
    stress_seconds: float = Field(1800, gt=0)
    family_friendly_seconds: float = Field(3600, gt=0)
    qualification_seconds: float = Field(2 * 3600, gt=0)
    cleanup_seconds: float = Field(900, gt=0)


class Policy(Value):
    deadlines: Deadlines = Deadlines()
    retry_delay_seconds: float = Field(5, ge=0)
    """The wait before a stage's first retry. It doubles with each further one."""
    internal_developers: tuple[str, ...] = ()
    """The developer_uids whose records say `is_internal_developer`."""
    watch: tuple[Watched, ...] = Field((), max_length=1000)
    """Each new commit of these is deployed once. `model_revision` is the branch to follow."""
    source_roots: tuple[Root, ...] = ()
    """The folders and s3:// prefixes from which operators may submit over HTTP, and `watch`."""
    gpu_hour_price: float = Field(0, ge=0, le=1e9)
    """What one GPU costs for an hour, in your currency. With 0, usage shows no cost."""
    quotas: tuple[Quota, ...] = ()
    grants: tuple[Grant, ...] = ()
    preflight: PreflightPolicy = PreflightPolicy()
    reward: RewardPolicy = RewardPolicy()
    stress: StressPolicy = StressPolicy()
    family_friendly: FamilyFriendlyPolicy = FamilyFriendlyPolicy()
    arena: ArenaPolicy = ArenaPolicy()
    gateway: GatewayPolicy = GatewayPolicy()
    qualification: QualificationPolicy = QualificationPolicy()
    canary: CanaryPolicy = CanaryPolicy()
    scaling: ScalingPolicy = ScalingPolicy()
    reconcile: ReconcilePolicy = ReconcilePolicy()

    def quota_of(self, name: str) -> Quota:
        by_name = {quota.name.casefold(): quota for quota in self.quotas}
        return by_name.get(name.casefold()) or by_name.get(ANYONE) or Quota()

    def grant_of(self, name: str) -> Grant:
        grants = [each for each in self.grants if each.name.casefold() in (name.casefold(), ANYONE)]
        return Grant(
            name=name,
            source_roots=tuple(root for each in grants for root in each.source_roots),
            cluster_hub_token=any(each.cluster_hub_token for each in grants),
        )

    @field_validator("quotas")
    @classmethod
    def _one_quota_each(cls, quotas: tuple[Quota, ...]) -> tuple[Quota, ...]:
        counts = Counter(each.name.casefold() for each in quotas)
        if repeated := [name for name, count in counts.items() if count > 1]:
            raise ValueError(f"{repeated[0]} has two entries; merge them")
        return quotas

    @field_validator("watch")
    @classmethod
    def _watch_each_once(cls, entries: tuple[WatchEntry, ...]) -> tuple[WatchEntry, ...]:
        counts = Counter(f"{each.model_repo.lower()} at {each.model_revision}" for each in entries)
        if repeated := [branch for branch, count in counts.items() if count > 1]:
            raise ValueError(f"{repeated[0]} is listed twice, but a commit is deployed only once")
        return entries
