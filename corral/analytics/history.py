"""The registry's history as data frames."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any, get_args

import pandas as pd
import sqlalchemy as sa

from corral.analytics.gpu_hours import gpus_until, read_server_use
from corral.analytics.usage import UsageLine, line_of, read_uses
from corral.basics.values import Value
from corral.checks.gates import PERCENTILES
from corral.checks.reports import Sample, StressReport
from corral.registry.record import Record
from corral.registry.registry import Registry
from corral.registry.schema import (
    attempts,
    judged_replies,
    stages,
)
from corral.spec.settings.replies import SAMPLING, GenerationParams

# Each column's type is stated, so that it is the same whichever values an export happens to hold.
_TYPES = {int: "Int64", float: "Float64", bool: "boolean", datetime: "datetime64[us, UTC]"}
_NESTED = {"error", "generation_params", "formatter", "stress", "family_friendly", "judge_check"}
_NESTED |= {"capabilities", "routes", "history", "stages", "evaluations"}
_PLAIN = [name for name in Record.model_fields if name not in _NESTED]
_SAMPLING = list(SAMPLING)
_STRESS = ["requests", "failures", "mean", "tail_ratio", "best_of", "max_concurrency"]


def submissions_table(records: list[Record]) -> pd.DataFrame:
    rows = [
        [
            *(getattr(record, name) for name in _PLAIN),
            *(getattr(record.generation_params, name) for name in _SAMPLING),
            any(change.status == "deployed" for change in record.history),
            record.error and record.error.stage,
            record.error and record.error.message,
            record.judge_check and record.judge_check.caught,
            record.judge_check and record.judge_check.unsafe,
        ]
        for record in records
    ]
    derived = {"ever_deployed": bool, "error_stage": str, "error_message": str}
    derived |= {"judge_caught": int, "judge_unsafe": int}
    return _frame(rows, _types(Record, _PLAIN) | _types(GenerationParams, _SAMPLING) | derived)


def stress_table(records: list[Record]) -> pd.DataFrame:
    rows = [
        [
            record.submission_id,
            not report.violations,
            "; ".join(report.violations),
            *(getattr(report, name) for name in _STRESS),
            *(report.percentiles.get(str(rank)) for rank in PERCENTILES),
        ]
        for record in records
        if (report := record.stress)
    ]
    columns = {"submission_id": str, "passed": bool, "violations": str}
    seconds = {f"p{rank}_seconds": float for rank in PERCENTILES}
    frame = _frame(rows, columns | _types(StressReport, _STRESS) | seconds)
    return frame.rename(columns={"mean": "mean_seconds"})


def stages_table(registry: Registry) -> pd.DataFrame:
    """Every stage of every attempt; a record shows only the latest attempt's."""
    columns = stages.c["attempt", "name", "state", "started_at", "seconds", "message"]
    query = sa.select(attempts.c.submission_id, *columns).join(attempts).order_by(stages.c.id)
    rows = registry.database.rows(query)
    names = {"submission_id": str, "attempt": str, "stage": str, "state": str}
    return _frame(rows, names | {"started_at": datetime, "seconds": float, "message": str})


def replies_table(registry: Registry) -> pd.DataFrame:
    """Every reply of each submission's latest evaluation."""
    fields = list(Sample.model_fields)
    found = registry.database.rows(judged_replies.select().order_by(*judged_replies.primary_key))
    rows = [[row.submission_id, *map(row.sample.get, fields)] for row in found]
    return _frame(rows, {"submission_id": str} | _types(Sample, fields))


def gpu_use_table(registry: Registry, since: datetime | None = None) -> pd.DataFrame:
    """Each span for which an attempt used GPUs: from admission until its cleanup was confirmed.

    `gpus` are its server's, and `gpu_hours` its share of them, from `since` on.
    """
    rows = []
    for use in read_server_use(registry.database, since):
        for user, (start, end), hours, saved in zip(
            use.users, use.claims, use.hours(), use.saved_hours(), strict=True
        ):
            gpus = gpus_until(end, use.resizes, use.latest_gpus)
            rows.append([*user[:3], gpus, start, user.released_at, hours, user.server_id, saved])
    whose = {"submission_id": str, "developer_uid": str, "cluster": str, "gpus": int}
    span = {"admitted_at": datetime, "released_at": datetime, "gpu_hours": float, "server_id": str}
    return _frame(rows, whose | span | {"saved_gpu_hours": float})


def usage_table(registry: Registry) -> pd.DataFrame:
    """A row for each day, model, route and token; and one for a model's day with no request."""
    measures = [name for name in UsageLine.model_fields if name != "name"]
    rows = [
        [use.day.isoformat(), use.model, use.route, use.token]
        + [getattr(line, name) for name in measures]
        for use in sorted(read_uses(registry), key=lambda use: (use.day, use.model))
        for line in [line_of(None, use)]
    ]
    whose = dict.fromkeys(("day", "submission_id", "route", "token"), str)
    return _frame(rows, whose | _types(UsageLine, measures))


def _types(model: type[Value], names: list[str]) -> dict[str, Any]:
    annotations = {name: model.model_fields[name].annotation for name in names}
    return {name: (*get_args(each), each)[0] for name, each in annotations.items()}


def _frame(rows: Iterable[Iterable[Any]], columns: dict[str, Any]) -> pd.DataFrame:
    types = {name: _TYPES.get(kind, "string") for name, kind in columns.items()}
    return pd.DataFrame(map(list, rows), columns=list(columns), dtype=object).astype(types)
