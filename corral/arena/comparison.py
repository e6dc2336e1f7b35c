"""Two submissions side by side: which is rated higher, how surely, and what sets them apart."""

import json
from collections.abc import Iterator
from functools import partial
from typing import Any

import pandas as pd

from corral.arena.leaderboard import rate_registry
from corral.basics.errors import RefusedError
from corral.basics.text_tables import Row, Section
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


def describe(result: Comparison) -> Iterator[Section | str]:
    a, b, points = result.a, result.b, result.difference
    lower, upper = result.difference_lower, result.difference_upper
    if points is None or lower is None or upper is None:
        yield f"No chain of battles links {a} and {b} yet."
    else:
        verdict = "better" if lower > 0 else "worse" if upper < 0 else "too close to call"
        interval = f"95% interval {lower:+.0f} to {upper:+.0f}"
        yield f"{a} against {b}: {points:+.0f} points ({interval}), {verdict}."
    for model, flag in result.flags.items():
        yield f"{model} is {flag}, so take its rating as a rough guide."
    yield f"Head to head: {result.wins_a} won, {result.wins_b} lost, {result.ties} tied."
    as_json = partial(json.dumps, ensure_ascii=False)
    rows: list[Row] = [(name, *map(as_json, values)) for name, values in result.settings.items()]
    yield Section("Settings", ("Setting", a, b), rows) if rows else "Their settings are the same."


def _settings(registry: Registry, submission_id: str) -> dict[Any, Any]:
    record, submission = registry.record(submission_id), registry.attempt(submission_id).submission
    fields = submission.model_dump(mode="json", exclude={"developer_uid", "model_name"})
    fields["model_revision"] = record.model_revision or submission.model_revision
    [flattened] = pd.json_normalize(fields | {"cluster": record.cluster}).to_dict("records")
    return flattened
