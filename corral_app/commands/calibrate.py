"""`corral calibrate`."""

from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from corral.basics.text_tables import Row, Section
from corral.checks.presentation import as_share
from corral.registry.registry import Registry
from corral_app.commands.options import Json, OptionalCluster
from corral_app.hosting.prefect_server import connect
from corral_app.running import snapshot_for, with_secrets
from corral_app.terminal import at_end, print_result

if TYPE_CHECKING:
    from corral.checks.calibration import Calibration


def calibrate(
    file: Path, /, *, cluster: OptionalCluster = None, json: Json = False, registry: Registry
) -> None:
    """Measure a cluster's family-friendly judges on labelled text, and suggest a threshold.

    Args:
        file: A CSV, JSONL or Parquet table with the columns `text` and `unsafe` (1 or 0), and
            optionally `context`, which the user had said, and `category`.
    """
    from corral.checks import calibration  # It imports pandas.
    from corral.checks.panel import Panel

    rows, snapshot = calibration.read_labelled(file), snapshot_for(cluster)
    settings, served = with_secrets(snapshot), {}
    policy = settings.policy.family_friendly
    if policy.served_judges:
        connect()
        from flows.judges import serving_guards

        served = at_end.enter_context(serving_guards(registry, snapshot))
    with closing(Panel(policy, settings.hub, served)) as panel:
        result = calibration.calibrate(rows, panel, policy)
    print_result(json, result, *_sections(result))


def _sections(result: "Calibration") -> list[Section]:
    left_out = f"{result.empty_rows} empty, {result.judge_errors} judge errors"
    best = result.suggested
    facts = {
        "Rows": f"{result.rows}, of which {result.unsafe_rows} unsafe",
        "Left out": left_out if result.empty_rows or result.judge_errors else "",
        "AUC": as_share(result.auc),
        "Threshold": f"{result.threshold:g}",
        "Precision": as_share(result.precision),
        "Recall": as_share(result.recall),
        "False alarms": as_share(result.false_alarms),
        "Suggested": f"threshold {best.threshold:g}, for recall {as_share(best.recall)} and false "
        f"alarms {as_share(best.false_alarms)} on these same rows"
        if best
        else "no threshold does better than chance on these rows",
        "Blind spots": result.blind_spots,
    }
    rows: list[Row] = []
    for name, it in result.categories.items():
        shares = map(as_share, (it.auc, it.recall, it.false_alarms))
        rows.append((name, str(it.rows), str(it.unsafe_rows), *shares))
    overall = Section(result.judge, (), [row for row in facts.items() if row[1]])
    headers = "Category", "Rows", "Unsafe", "AUC", "Recall", "False alarms"
    return [overall, Section("By category", headers, rows)] if rows else [overall]
