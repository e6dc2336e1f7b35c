"""The fleet report: how the last days went."""

from datetime import timedelta

import pandas as pd

from corral.analytics.history import gpu_use_table, stages_table, submissions_table
from corral.basics.text_tables import Row, Section, bar_chart
from corral.registry.registry import Registry
from corral.registry.schema import now

MOST_ROWS = 20


def fleet_report(registry: Registry, days: int) -> list[Section]:
    since = pd.Timestamp(now() - timedelta(days=days))
    submitted = submissions_table(registry.records())
    submitted = submitted.query("timestamp >= @since and submission_type != 'judge'")
    stages = stages_table(registry).query("started_at >= @since")
    sections = [
        _outcomes(submitted, days),
        _failure_causes(submitted),
        _stage_times(stages),
        _gpu_hours(gpu_use_table(registry, since)),
    ]
    return [section for section in sections if section.rows]


def _failed(submitted: pd.DataFrame) -> pd.DataFrame:
    """Those that an error kept from being deployed, even if they were torn down afterwards."""
    return submitted[submitted["error_message"].notna() & ~submitted["ever_deployed"]]


def _outcomes(submitted: pd.DataFrame, days: int) -> Section:
    deployed, failed = int(submitted["ever_deployed"].sum()), len(_failed(submitted))
    decided = deployed + failed
    rate = f"{deployed / decided:.1%} of {decided}" if decided else "not measured"
    rows: list[Row] = [
        ("Submitted", str(len(submitted))),
        ("Deployed", str(deployed)),
        ("Failed", str(failed)),
        ("Pending or withdrawn", str(len(submitted) - decided)),
        ("Success rate", rate),
    ]
    return Section(f"The last {days} days", (), rows)


def _failure_causes(submitted: pd.DataFrame) -> Section:
    failed = _failed(submitted)
    # Messages name their own repository, pod or figure; without those, like causes fall together.
    kind = failed["error_message"].str.replace(r"\S*[\d/]\S*", "", regex=True)
    groups = failed.groupby([failed["error_stage"].fillna("No stage"), kind])
    ranked = sorted(groups, key=lambda group: -len(group[1]))[:MOST_ROWS]
    rows: list[Row] = [
        (str(len(group)), str(stage), *group.iloc[-1][["submission_id", "error_message"]])
        for (stage, _), group in ranked
    ]
    return Section("Failure causes", ("Count", "Stage", "Latest", "Its cause"), rows)


def _stage_times(stages: pd.DataFrame) -> Section:
    done = stages[stages["state"] == "Completed"]
    weeks = done["started_at"].dt.strftime("%G-W%V")
    columns = sorted(set(weeks))[-8:]
    rows: list[Row] = []
    for stage, runs in done.groupby("stage", sort=False):
        medians = runs.groupby(weeks)["seconds"].median()
        cells = (f"{medians[week]:.1f} s" if week in medians else "-" for week in columns)
        rows.append((str(stage), str(len(runs)), *cells))
    return Section("Median stage time by week", ("Stage", "Runs", *columns), rows)


def _gpu_hours(use: pd.DataFrame) -> Section:
    hours = use["gpu_hours"].groupby(use["developer_uid"]).sum()
    top = {str(name): total for name, total in hours.nlargest(MOST_ROWS).items() if total > 0}
    rows: list[Row] = [(name, f"{total:,.2f}") for name, total in top.items()]
    chart = bar_chart({name[:24]: total for name, total in top.items()}, "h")
    return Section("GPU-hours by developer", ("Developer", "GPU-hours"), rows, chart=chart)
