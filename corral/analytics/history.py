"""The registry's history as data frames."""

from typing import Any

import pandas as pd
import sqlalchemy as sa

from corral.submissions.record import Record
from corral.submissions.registry import Registry
from corral.submissions.schema import attempts, now, stages, submissions

_NESTED = {"error", "generation_params", "formatter", "stress", "family_friendly"}
_PLAIN = [name for name in Record.model_fields if name not in {*_NESTED, "history", "stages"}]
_SAMPLING = ["temperature", "top_p", "min_p", "top_k", "presence_penalty", "frequency_penalty"]
_STRESS = ["requests", "failures", "mean", "tail_ratio", "best_of", "max_concurrency"]
_RANKS = ["5", "10", "20", "30", "40", "50", "60", "70", "80", "90", "95", "99"]


def submissions_table(records: list[Record]) -> pd.DataFrame:
    rows = [
        [
            *(getattr(record, name) for name in _PLAIN),
            *(getattr(record.generation_params, name) for name in _SAMPLING),
            any(change.status == "deployed" for change in record.history),
            record.error and record.error.stage,
            record.error and record.error.message,
        ]
        for record in records
    ]
    return _frame(rows, [*_PLAIN, *_SAMPLING, "ever_deployed", "error_stage", "error_message"])


def stress_table(records: list[Record]) -> pd.DataFrame:
    rows = [
        [
            record.submission_id,
            not report.violations,
            *(getattr(report, name) for name in _STRESS),
            *(report.percentiles.get(rank) for rank in _RANKS),
            "; ".join(report.violations),
        ]
        for record in records
        if (report := record.stress)
    ]
    seconds = [f"p{rank}_seconds" for rank in _RANKS]
    frame = _frame(rows, ["submission_id", "passed", *_STRESS, *seconds, "violations"])
    return frame.rename(columns={"mean": "mean_seconds"})


def stages_table(registry: Registry) -> pd.DataFrame:
    """Every stage of every attempt; a record shows only the latest attempt's."""
    columns = stages.c["attempt", "name", "state", "started_at", "seconds", "message"]
    query = sa.select(attempts.c.submission_id, *columns).join(attempts).order_by(stages.c.id)
    return _read(registry, query).rename(columns={"name": "stage"})


def gpu_use_table(registry: Registry) -> pd.DataFrame:
    """Each span for which an attempt held GPUs: from admission until its cleanup was confirmed."""
    query = sa.select(
        attempts.c.submission_id,
        submissions.c.spec["developer_uid"].as_string().label("developer_uid"),
        submissions.c.cluster,
        *attempts.c["gpus", "admitted_at", "released_at"],
    )
    frame = _read(registry, query.join(submissions).where(attempts.c.admitted_at.is_not(None)))
    for column in ("admitted_at", "released_at"):
        frame[column] = pd.to_datetime(frame[column], utc=True).dt.as_unit("us")
    return frame.assign(gpu_hours=gpu_hours(frame, frame["admitted_at"]))


def gpu_hours(use: pd.DataFrame, start: "pd.Series[Any]") -> "pd.Series[float]":
    held = use["released_at"].fillna(pd.Timestamp(now())) - start
    hours: pd.Series[float] = held.dt.total_seconds().clip(lower=0) / 3600
    return hours * use["gpus"].astype(float)


def _read(registry: Registry, query: sa.Select[Any]) -> pd.DataFrame:
    with registry.database.reading() as connection:
        result = connection.execute(query)
        return _frame([list(row) for row in result.all()], list(result.keys()))


def _frame(rows: list[list[Any]], columns: list[str]) -> pd.DataFrame:
    # Nullable types keep a count with gaps from turning into floats.
    return pd.DataFrame(rows, columns=columns, dtype=object).convert_dtypes()
