"""Changing some of a submission's settings, to submit it again."""

import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import reduce
from itertools import product
from typing import TYPE_CHECKING, Any, Literal

from pydantic_core import from_json

from corral.basics.documents import merged, validate
from corral.basics.errors import ConflictError, RefusedError
from corral.basics.remedies import Option, Remedy
from corral.basics.values import Value
from corral.spec.address import parse_model
from corral.spec.plan import Plan
from corral.spec.settings.replies import Formatter, GenerationParams
from corral.spec.submission import REVISION_OF, Submission

MAX_VARIANTS = 64
SETTINGS = (
    *(name for name in Submission.model_fields if name not in ("generation_params", "formatter")),
    *(f"generation_params.{name}" for name in GenerationParams.model_fields),
    *(f"formatter.{name}" for name in Formatter.model_fields),
)
_OPTIONAL = ("gpus", "amd_model_repo", "base_model_repo")
if TYPE_CHECKING:
    Setting = str
else:
    Setting = Literal[SETTINGS]  # A drop-down list in the UI.


class Change(Value):
    setting: Setting
    value: str
    """The new value; an empty one unsets it. For stopping_words: one word, or a list such as
    ["###", "User:"]."""


def parse_change(text: str) -> Change:
    setting, equals, value = text.partition("=")
    setting = setting.strip()
    if setting in GenerationParams.model_fields:
        setting = f"generation_params.{setting}"
    if not equals or setting not in SETTINGS:
        raise RefusedError(
            f"{text!r} is not SETTING=VALUE for a setting of a submission.",
            f"Use one of: {', '.join(SETTINGS)}.",
        )
    return Change(setting=setting, value=value)


def parse_sweep(texts: Sequence[str]) -> list[tuple[Change, ...]]:
    """Every combination of each `SETTING=A,B,C`."""
    axes = {}
    for change in map(parse_change, texts):
        values = [value.strip() for value in change.value.split(",")]
        if change.setting in axes or "" in values or len(set(values)) < len(values):
            raise RefusedError(
                f"The sweep over {change.setting} has an empty value, or repeats itself.",
                "Give each setting once, with its values apart by commas: temperature=0.7,1",
            )
        axes[change.setting] = [Change(setting=change.setting, value=value) for value in values]
    if (count := math.prod(map(len, axes.values()))) > MAX_VARIANTS:
        raise RefusedError(
            f"The sweep has {count:,} variants; the limit is {MAX_VARIANTS}.", "Give fewer values."
        )
    return list(product(*axes.values()))


def nested(changes: Iterable[Change]) -> dict[str, Any]:
    return reduce(merged, map(_as_mapping, changes), {})


def changed(
    submission: Submission, changes: Mapping[str, Any], source: str = "The resubmission"
) -> Submission:
    fields = submission.model_dump()
    with suppress(ValueError):  # Validation reports it.
        if parse_model(str(changes.get("model_repo"))).revision:
            del fields["model_revision"]
    if changes.get("base_model_repo", submission.base_model_repo) != submission.base_model_repo:
        del fields["base_model_revision"]
    return validate(Submission, merged(fields, changes), source)


def at_same_commit(submission: Submission, original: Plan | None) -> Submission:
    """A resubmission, held to the commits that the original was served from."""
    remedy = Remedy("Leave out ", Option("keep_commit"), ".")
    if original is None:
        raise ConflictError("The original never passed Preflight, so it has no commit.", remedy)
    if original.weights.repo != original.submission.model_repo:
        raise ConflictError("The original served amd_model_repo, which is always at main.", remedy)
    before, weights = original.submission, original.weights
    names = (*REVISION_OF, *REVISION_OF.values())
    if any(getattr(submission, name) != getattr(before, name) for name in names):
        raise RefusedError("Another model, base or revision cannot keep the commit.", remedy)
    pins = {"model_revision": weights.commit}
    if merge := weights.merge:
        pins |= {"base_model_repo": merge.base_repo, "base_model_revision": merge.base_commit}
    return submission.replace(**pins)


def _as_mapping(change: Change) -> dict[str, Any]:
    section, _, key = change.setting.rpartition(".")
    value: object = change.value
    if not change.value and (key in _OPTIONAL or section == "generation_params"):
        value = None
    elif key == "stopping_words":
        value = [change.value]
        if change.value.startswith("["):
            with suppress(ValueError):
                value = from_json(change.value)
    return {section: {key: value}} if section else {key: value}
