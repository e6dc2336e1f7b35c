"""The registry's history as data frames."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime
from typing import Any, get_args

import pandas as pd
import sqlalchemy as sa

from corral.analytics.gpu_hours import gpus_until, split_hours
from corral.basics.values import Value
from corral.checks.gates import PERCENTILES
from corral.checks.reports import Sample, StressReport
from corral.registry.record import Record
from corral.registry.registry import Registry
from corral.registry.schema import (
    attempts,
    judged_replies,
    now,
    resizes,
    servers,
    stages,
    submissions,
)
from corral.spec.settings.replies import SAMPLING, GenerationParams

# Each column's type is stated, so that it is the same whichever values an export happens to hold.
_TYPES = {int: "Int64", float: "Float64", bool: "boolean", datetime: "datetime64[us, UTC]"}
_NESTED = {"error", "generation_params", "formatter", "stress", "family_friendly", "judge_check"}
_NESTED |= {"capabilities", "routes", "history", "stages", "evaluations"}
_PLAIN = [name for name in Record.model_fields if name not in _NESTED]
_SAMPLING = list(SAMPLING)
_STRESS = ["requests", "failures", "mean", "tail_ratio", "best_of", "max_concurrency"]

_GPU_USERS = (
    sa.select(
        attempts.c.submission_id,
        submissions.c.spec["developer_uid"].as_string(),
        *servers.c["cluster", "claimed_gpus", "admitted_at"],
        *attempts.c["server_id", "joined_at", "released_at"],
    )
    .join_from(attempts, submissions)
    .join(servers, servers.c.id == attempts.c.server_id)
    .where(servers.c.admitted_at <= sa.func.coalesce(attempts.c.released_at, servers.c.admitted_at))
    .order_by(attempts.c.created_at)
)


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
    users, changes, rows = defaultdict(list), defaultdict(list), []
    with registry.database.reading() as connection:
        for user in connection.execute(_GPU_USERS):
            users[user.server_id].append(user)
        for change in connection.execute(resizes.select().order_by(resizes.c.id)):
            changes[change.server_id].append((change.at, change.gpus_before))
    present = now()
    for server_id, found in users.items():
        sizes = changes[server_id], found[0].claimed_gpus
        starts = [max(user.admitted_at, user.joined_at) for user in found]
        ends = [user.released_at or present for user in found]
        claims = list(zip((max(start, since or start) for start in starts), ends, strict=True))
        shares = split_hours(claims, *sizes)
        for user, start, end, hours in zip(found, starts, ends, shares, strict=True):
            gpus = gpus_until(end, *sizes)
            rows.append([*user[:3], gpus, start, user.released_at, hours, server_id])
    whose = {"submission_id": str, "developer_uid": str, "cluster": str, "gpus": int}
    span = {"admitted_at": datetime, "released_at": datetime, "gpu_hours": float, "server_id": str}
    return _frame(rows, whose | span)


def _types(model: type[Value], names: list[str]) -> dict[str, Any]:
    annotations = {name: model.model_fields[name].annotation for name in names}
    return {name: (*get_args(each), each)[0] for name, each in annotations.items()}


def _frame(rows: Iterable[Iterable[Any]], columns: dict[str, Any]) -> pd.DataFrame:
    types = {name: _TYPES.get(kind, "string") for name, kind in columns.items()}
    return pd.DataFrame(map(list, rows), columns=list(columns), dtype=object).astype(types)
