"""The fleet report: how the last days went."""

from datetime import timedelta

import pandas as pd

from corral.analytics.history import gpu_use_table, stages_table, submissions_table
from corral.analytics.outages import Outage, read_outages
from corral.analytics.usage import Grouping, UsageLine, last_days, lines_by, read_uses
from corral.basics.text_tables import Row, Section, bar_chart
from corral.checks.presentation import in_seconds
from corral.registry.presentation import in_utc
from corral.registry.registry import Registry
from corral.registry.schema import now

MOST_ROWS = 20
_UNNAMED = {"route": "(by a model's id)", "token": "(CORRAL_API_TOKEN)"}


def fleet_report(registry: Registry, days: int) -> list[Section]:
    since = pd.Timestamp(now() - timedelta(days=days))
    submitted = submissions_table(registry.records())
    submitted = submitted.query("timestamp >= @since and submission_type != 'judge'")
    stages = stages_table(registry).query("started_at >= @since")
    uses = list(read_uses(registry, last_days(days)[0]))
    gpu_use = gpu_use_table(registry, since)
    sections = [
        _outcomes(submitted, days),
        _failure_causes(submitted),
        _stage_times(stages),
        _gpu_hours(gpu_use, "developer_uid", "developer"),
        _gpu_hours(gpu_use, "submission_id", "model"),
        _outages(read_outages(registry.database, since)),
        *(_usage(lines_by(uses, by), by) for by in ("model", "route", "token")),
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


def _gpu_hours(use: pd.DataFrame, column: str, by: str) -> Section:
    sums = use.groupby(column)[["gpu_hours", "saved_gpu_hours"]].sum()
    top = sums[sums.any(axis=1)].nlargest(MOST_ROWS, "gpu_hours")
    lines = [*top.itertuples(name=None), ("All together", *sums.sum())] if len(top) else []
    rows: list[Row] = [(name, f"{used:,.2f}", f"{saved:,.2f}") for name, used, saved in lines]
    chart = bar_chart({name[-24:]: used for name, used, _ in lines[:-1]}, "h")
    headers = (by.capitalize(), "GPU-hours", "Saved by sleep")
    return Section(f"GPU-hours by {by}", headers, rows, chart=chart)


def _outages(outages: list[Outage]) -> Section:
    rows: list[Row] = [
        (
            in_utc(each.began_at),
            f"{each.seconds:,.0f} s{'' if each.is_over else ' so far'}",
            ", ".join(each.submission_ids),
            each.cause,
        )
        for each in sorted(outages, key=lambda each: -each.seconds)[:MOST_ROWS]
    ]
    title = f"Outages: {len(outages):,}, longest first"
    return Section(title, ("Began (UTC)", "Lasted", "Models", "Cause"), rows)


def _usage(lines: list[UsageLine], by: Grouping) -> Section:
    rows: list[Row] = [
        (
            line.name or _UNNAMED[by],
            *(f"{count:,}" for count in (line.requests, line.errors)),
            *(f"{count:,}" for count in (line.input_tokens, line.output_tokens)),
            in_seconds(line.p95_seconds),
            f"{line.gpu_hours:,.2f}",
            "-" if line.cost is None else f"{line.cost:,.2f}",
        )
        for line in lines[:MOST_ROWS]
        if line.requests
    ]
    headers = ("Requests", "Errors", "Tokens in", "Tokens out", "p95", "GPU-hours", "Cost")
    return Section(f"Usage by {by}", (by.capitalize(), *headers), rows)
