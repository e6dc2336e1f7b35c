"""Two submissions side by side: which is rated higher, how surely, and what sets them apart."""

from collections.abc import Iterator, Mapping
from typing import Any

from corral.arena.leaderboard import rate_registry
from corral.basics.errors import RefusedError
from corral.basics.values import Value
from corral.registry.registry import Registry


class Comparison(Value):
    a: str
    b: str
    difference: float | None
    """The rating of `a` minus that of `b`, from all battles. Null if no battles link them."""
    difference_lower: float | None
    difference_upper: float | None
    flags: dict[str, str]
    """Of those whose rating the battles alone do not determine."""
    wins_a: int
    """With `wins_b` and `ties`, their battles against each other."""
    wins_b: int
    ties: int
    settings: dict[str, tuple[Any, Any]]
    """Each setting that differs, with its value for `a` and for `b`."""


def compare(registry: Registry, a: str, b: str) -> Comparison:
    of_a, of_b = _settings(registry, a), _settings(registry, b)
    if a == b:
        raise RefusedError(f"Both models are {a}.", "Name two different submissions.")
    arena = rate_registry(registry)
    difference = arena.ratings.difference(a, b)
    met = arena.pairs[arena.pairs["model_a"].isin([a, b]) & arena.pairs["model_b"].isin([a, b])]
    wins = dict(zip(sorted([a, b]), met[["wins_a", "wins_b"]].sum(), strict=True))
    ratings = {model: arena.ratings.by_model.get(model) for model in (a, b)}
    return Comparison(
        a=a,
        b=b,
        difference=difference and difference.points,
        difference_lower=difference and difference.lower,
        difference_upper=difference and difference.upper,
        flags={model: rating.flag for model, rating in ratings.items() if rating and rating.flag},
        wins_a=wins[a],
        wins_b=wins[b],
        ties=met["ties"].sum(),
        settings={
            name: (of_a.get(name), of_b.get(name))
            for name in of_a | of_b
            if of_a.get(name) != of_b.get(name)
        },
    )


def _settings(registry: Registry, submission_id: str) -> dict[str, Any]:
    record, submission = registry.record(submission_id), registry.attempt(submission_id).submission
    fields = submission.model_dump(mode="json", exclude={"developer_uid", "model_name"})
    fields["model_revision"] = record.model_revision or submission.model_revision
    return dict(_flattened(fields | {"cluster": record.cluster}))


def _flattened(fields: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in fields.items():
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value
