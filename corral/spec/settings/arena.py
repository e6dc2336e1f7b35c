"""The policy of battles, ratings and retirement."""

from pydantic import Field

from corral.basics.values import Value


class RetirementPolicy(Value):
    """When `auto-deactivate` takes a cluster's models out of service."""

    battle_quota: int = Field(5000, ge=0)
    """Deactivate a model once it has had this many battles, imported ones too. 0 means never."""
    idle_hours: float = Field(168, ge=0)
    """Deactivate a model after this long with no chat or battle through Corral. 0 means never."""
    bar_points: float = Field(0, ge=-1000, le=1000)
    """Deactivate a model shown to be rated below the anchor plus this. Needs an anchor."""
    false_retirement_rate: float = Field(0.05, gt=0, le=0.2)
    """The most often that a model as good as the bar is ever retired as worse."""
    pinned: tuple[str, ...] = ()
    """Submission ids that are never deactivated or torn down automatically."""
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
    """A model with another `max_output_tokens` is ineligible for a rank."""
    anchor: str = Field("", max_length=200)
    """The submission id that fixes the scale and the bar. If empty, the mean fixes the scale."""
    anchor_rating: float = Field(1000, ge=0, le=10_000)
    """The rating of the anchor, or the mean rating if there is none."""
    retirement: RetirementPolicy = RetirementPolicy()
