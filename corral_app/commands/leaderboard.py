"""Ratings, and retiring models by them."""

from pathlib import Path

from corral.basics.errors import RefusedError
from corral.registry.registry import Registry
from corral_app.commands.options import DryRun, Json, Rival
from corral_app.hosting.prefect_server import connect
from corral_app.terminal import print_result


def leaderboard(
    *, battles: Path | None = None, anchor: str = "", json: Json = False, registry: Registry
) -> None:
    """Rate the models by their battles, with 95% intervals.

    Args:
        battles: Rate this CSV, JSONL or Parquet file instead, and store nothing.
        anchor: With --battles: rate this model 1000, not the mean.
    """
    from corral.arena.leaderboard import leaderboard_of_file, refresh_leaderboard
    from corral.arena.report import leaderboard_section

    if anchor and not battles:
        raise RefusedError(
            "--anchor goes with --battles.", "For the registry, set arena.anchor in the policy."
        )
    standings = leaderboard_of_file(battles, anchor) if battles else refresh_leaderboard(registry)
    empty = "No battles yet. Deploy two models and run `corral battle`."
    print_result(json, standings, leaderboard_section(standings) if standings else empty)


def compare(a: Rival, b: Rival, /, *, json: Json = False, registry: Registry) -> None:
    """Show the difference between two models' ratings, and the settings that differ."""
    from corral.arena import comparison

    result = comparison.compare(registry, a, b)
    print_result(json, result, *comparison.describe(result))


def auto_deactivate(*, dry_run: DryRun = False, json: Json = False) -> None:
    """Retire models that are shown worse, idle or past their quota. `corral up` schedules this."""
    connect()
    from blocks.server import prefect_errors
    from corral.arena.report import verdicts_section
    from flows import auto_deactivate

    with prefect_errors():
        verdicts = auto_deactivate.auto_deactivate(dry_run)
    print_result(json, verdicts, *[verdicts_section(verdicts, dry_run)] if verdicts else ())
