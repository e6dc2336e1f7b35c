"""Ratings, and retiring models by them."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from corral.basics.errors import RefusedError
from corral.basics.text_tables import Section
from corral.registry.registry import Registry
from corral_app.commands.options import DryRun, Json
from corral_app.hosting.prefect_server import connect
from corral_app.terminal import print_result

if TYPE_CHECKING:
    from corral.arena.comparison import Comparison


def leaderboard(
    *,
    battles: Annotated[
        Path | None,
        Parameter(help="Rate this CSV, JSONL or Parquet file instead, and store nothing."),
    ] = None,
    anchor: Annotated[
        str,
        Parameter(help="With --battles: rate this model 1000, not the mean.", show_default=False),
    ] = "",
    as_json: Json = False,
    registry: Registry,
) -> None:
    """Rate the models by their battles, with 95% intervals."""
    from corral.arena.leaderboard import leaderboard_of_file, refresh_leaderboard
    from corral.arena.report import leaderboard_section

    if anchor and not battles:
        raise RefusedError(
            "--anchor goes with --battles.", "For the registry, set arena.anchor in the policy."
        )
    standings = leaderboard_of_file(battles, anchor) if battles else refresh_leaderboard(registry)
    empty = "No battles yet. Deploy two models and run `corral battle`."
    print_result(as_json, standings, leaderboard_section(standings) if standings else empty)


def compare(
    a: Annotated[str, Parameter(help="A submission id.")],
    b: Annotated[str, Parameter(help="Another.")],
    /,
    *,
    as_json: Json = False,
    registry: Registry,
) -> None:
    """Show the difference between two models' ratings, and the settings that differ."""
    from corral.arena import comparison

    result = comparison.compare(registry, a, b)
    rows = [
        (name, *(json.dumps(value, ensure_ascii=False) for value in values))
        for name, values in result.settings.items()
    ]
    print_result(
        as_json,
        result,
        _summary(result),
        *(
            f"{model} is {flag}, so take its rating as a rough guide."
            for model, flag in result.flags.items()
        ),
        f"Head to head: {result.wins_a} won, {result.wins_b} lost, {result.ties} tied.",
        Section("Settings", ("Setting", a, b), rows) if rows else "Their settings are the same.",
    )


def auto_deactivate(*, dry_run: DryRun = False, as_json: Json = False) -> None:
    """Retire models that are shown worse, idle or past their quota. `corral up` schedules this."""
    connect()
    from blocks.server import prefect_errors
    from corral.arena.report import verdicts_section
    from flows import auto_deactivate

    with prefect_errors():
        verdicts = auto_deactivate.auto_deactivate(dry_run)
    print_result(as_json, verdicts, *[verdicts_section(verdicts, dry_run)] if verdicts else ())


def _summary(result: "Comparison") -> str:
    points, lower, upper = result.difference, result.difference_lower, result.difference_upper
    if points is None or lower is None or upper is None:
        return f"No chain of battles links {result.a} and {result.b} yet."
    verdict = "better" if lower > 0 else "worse" if upper < 0 else "too close to call"
    return (
        f"{result.a} against {result.b}: {points:+.0f} points "
        f"(95% interval {lower:+.0f} to {upper:+.0f}), {verdict}."
    )
