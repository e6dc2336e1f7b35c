"""What a model must show offline before its canary."""

from typing import Self

from pydantic import Field, SecretStr, model_validator

from corral.basics.values import Value
from corral.spec.settings.replies import ServiceUrl


class LmEvalSettings(Value):
    tasks: tuple[str, ...] = Field((), max_length=100)
    """Names of lm-eval's tasks, or paths of their YAML files. They need the `lm-eval` extra."""
    limit: int = Field(500, ge=1, le=100_000)
    """The most items of each."""


class PreferenceJudge(Value):
    """A chat model that says which of two replies is better."""

    url: ServiceUrl = ""
    """An OpenAI-compatible server. Empty means that there is no such judge."""
    model: str = Field("", max_length=200)
    api_key: SecretStr = SecretStr("")
    """Empty means CORRAL_PREFERENCE_API_KEY."""
    timeout_seconds: float = Field(120, gt=0)

    @model_validator(mode="after")
    def _require_both(self) -> Self:
        if bool(self.url) != bool(self.model):
            raise ValueError("it needs both a url and a model")
        return self


class QualificationPolicy(Value):
    """How a model is tested against a route's stable one, before it gets any traffic."""

    enabled: bool = True
    """Whether `promote` does so. `qualify` works either way."""
    margin: float = Field(0.08, ge=0.02, le=0.5)
    """The largest drop in the share of right answers that may pass."""
    cases: str = ""
    """A JSONL or CSV file of your own tasks, on the machine that runs the flows."""
    lm_eval: LmEvalSettings = LmEvalSettings()
    judge: PreferenceJudge = PreferenceJudge()
