"""Ratings, and retiring models by them."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from corral.basics.errors import RefusedError
from corral_app.terminal import (
    ARENA,
    Json,
    Registry,
    app,
    out,
    print_json,
    print_sections,
    printable,
    table,
)

if TYPE_CHECKING:
    from corral.arena.comparison import Comparison


@app.command(group=ARENA)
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
    if as_json:
        return print_json(standings)
    if not standings:
        return out.print("No battles yet. Deploy two models and run `corral battle`.")
    return print_sections([leaderboard_section(standings)])


@app.command(group=ARENA)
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
    if as_json:
        return print_json(result)
    out.print(_summary(result), soft_wrap=True)
    for model, flag in result.flags.items():
        out.print(f"{model} is {flag}, so take its rating as a rough guide.", soft_wrap=True)
    out.print(f"Head to head: {result.wins_a} won, {result.wins_b} lost, {result.ties} tied.\n")
    settings = table("Setting", a, b)
    for name, values in result.settings.items():
        settings.add_row(name, *(printable(json.dumps(v, ensure_ascii=False)) for v in values))
    return out.print(settings if result.settings else "Their settings are the same.")


@app.command(group=ARENA)
def auto_deactivate(
    *,
    dry_run: Annotated[
        bool, Parameter(help="Show the verdicts and retire nothing.", show_default=False)
    ] = False,
    as_json: Json = False,
) -> None:
    """Retire models that are shown worse, idle or past their quota. `corral up` schedules this."""
    from corral_app.hosting.prefect_server import connect

    connect()
    from blocks.server import prefect_errors
    from corral.arena.report import verdicts_section
    from flows import auto_deactivate

    with prefect_errors():
        verdicts = auto_deactivate.auto_deactivate(dry_run)
    if as_json:
        print_json(verdicts)
    elif verdicts:
        print_sections([verdicts_section(verdicts, dry_run)])


def _summary(result: "Comparison") -> str:
    points, lower, upper = result.difference, result.difference_lower, result.difference_upper
    if points is None or lower is None or upper is None:
        return f"No chain of battles links {result.a} and {result.b} yet."
    verdict = "better" if lower > 0 else "worse" if upper < 0 else "too close to call"
    return (
        f"{result.a} against {result.b}: {points:+.0f} points "
        f"(95% interval {lower:+.0f} to {upper:+.0f}), {verdict}."
    )
