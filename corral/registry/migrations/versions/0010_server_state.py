"""A server owns its specification, address, claim and state, which its attempts had copies of.

Older rows are also brought up to date, so that no reader has to allow for them.
"""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from itertools import accumulate
from typing import Any

import sqlalchemy as sa
from alembic import op
from sqlalchemy import JSON, Boolean, Column, DateTime, Integer, Text

from corral.basics.documents import merged
from corral.checkpoints.shape import usual_cache
from corral.checks.reports import Provenance
from corral.spec.plan import Plan, Shape
from corral.spec.settings.checks import FamilyFriendlyPolicy
from corral.spec.settings.migration import changes_for_format_2

revision = "0010"
down_revision = "0007"

_OF_A_RESIZE = "server_id", "at", "gpus_before"
_UPLOADING = "Preflight", "VLLMUploader", "VLLMUploaderAMD"
_OUTCOMES = {"Completed": "scored", "Failed": "failed"}
_GENERATION_PARAMS = (
    ("submissions", "id", "spec", ("generation_params",)),
    ("submissions", "id", "stress", ("produced_by", "sampling")),
    ("submissions", "id", "family_friendly", ("produced_by", "sampling")),
    ("attempts", "token", "plan", ("submission", "generation_params")),
)


def upgrade() -> None:
    op.add_column("attempts", Column("capabilities", JSON))
    op.add_column("attempts", Column("joined_at", DateTime))
    op.add_column("attempts", Column("evaluations", JSON, nullable=False, server_default="[]"))
    op.add_column("attempts", Column("evaluated_at", DateTime))
    for table, key, column, path in _GENERATION_PARAMS:
        _rewrite(table, key, column, partial(_keep_repetition_penalty_off, path))
    _rewrite("attempts", "token", "settings", _drop_old_defaults)
    _rewrite("clusters", "name", "settings", _drop_old_defaults)
    _rewrite("attempts", "token", "plan", _list_caches)
    _rewrite("servers", "id", "plan", _list_caches)
    submissions = {row.id: row for row in _rows("submissions", "id")}
    attempts = {row.token: row for row in _rows("attempts", "created_at")}
    _move_to_servers(attempts, submissions)
    _tidy_stages()
    _name_the_judges(attempts, submissions)
    for name in ("specification", "endpoint", "gpus", "admitted_at"):
        op.drop_column("attempts", name)
    op.alter_column("attempts", "token", new_column_name="attempt_id")


def _keep_repetition_penalty_off(path: tuple[str, ...], params: Any) -> None:
    """It could not be set and was never applied. Left unset, it would now be the model's own."""
    for step in path:
        params = (params or {}).get(step)
    if params:
        params["repetition_penalty"] = 1.0


def _drop_old_defaults(snapshot: Any) -> None:
    """Those are the first default image, the first lists of formats, and `initializer`."""
    cluster = snapshot["settings"]
    changes = changes_for_format_2(cluster) | {"policy": changes_for_format_2(cluster["policy"])}
    snapshot["settings"] = merged(cluster, changes)


def _list_caches(plan: Any) -> None:
    """A plan that lists none has the usual one."""
    shape = plan["checkpoint"].setdefault("shape", {})
    if shape.get("caches") is None:
        shape["caches"] = [usual_cache(Shape.read(shape | {"caches": ()})).model_dump()]


def _move_to_servers(attempts: dict[str, Any], submissions: dict[str, Any]) -> None:
    """An attempt that ended before servers had a table gets a stopped one of its own."""
    known = {row.id: row._asdict() for row in _rows("servers", "id")}
    users, joins = defaultdict(list), {}
    for token, attempt in attempts.items():
        server_id = attempt.server_id
        if not server_id and attempt.plan and (attempt.specification or attempt.admitted_at):
            server_id = f"server-{token[:10]}"
            own = {"plan": attempt.plan, "replicas": 1, "is_dedicated": False, "health": None}
            known[server_id] = {"id": server_id, "first_attempt": token, **own}
        if server_id:
            users[server_id].append(attempt)
            joined_at = attempt.admitted_at or attempt.created_at
            joins[token] = {"server_id": server_id, "joined_at": joined_at}
    _update("attempts", "token", joins)
    for server_id, server in known.items():
        first = attempts[server.pop("first_attempt")]
        submission = submissions[first.submission_id]
        server |= _state_and_claim(users[server_id], is_answering=bool(first.endpoint))
        server |= {"cluster": submission.cluster, "is_judge": submission.is_judge}
        server |= {"created_at": first.created_at, "settings": first.settings}
        server |= {"specification": first.specification, "address": first.endpoint}
    _replace_servers(list(known.values()))


def _state_and_claim(users: list[Any], *, is_answering: bool) -> dict[str, object]:
    """The last user to leave has the claim's latest size."""
    admitted_at = min((each.admitted_at for each in users if each.admitted_at), default=None)
    claimants = [each for each in users if (each.admitted_at if admitted_at else each.gpus)]
    last = max(claimants, key=lambda each: (not each.released_at, each.released_at), default=None)
    state = "ready" if is_answering else "starting" if admitted_at else "wanted"
    if all(each.released_at for each in users):
        state = "stopped"
    return {"state": state, "claimed_gpus": last and last.gpus, "admitted_at": admitted_at}


def _replace_servers(rows: list[dict[str, Any]]) -> None:
    """SQLite cannot drop a column that has a foreign key, so both tables are made anew."""
    resizes = _table("resizes")
    changes = [{key: row._mapping[key] for key in _OF_A_RESIZE} for row in _rows("resizes", "id")]
    op.drop_table("resizes")
    op.drop_table("servers")
    servers = op.create_table(
        "servers",
        Column("id", Text, primary_key=True),
        Column("created_at", DateTime, nullable=False),
        Column("cluster", Text, nullable=False),
        Column("settings", JSON, nullable=False),
        Column("plan", JSON, nullable=False),
        Column("is_dedicated", Boolean, nullable=False),
        Column("is_judge", Boolean, nullable=False),
        Column("state", Text, nullable=False, index=True),
        Column("replicas", Integer, nullable=False),
        Column("claimed_gpus", Integer),
        Column("admitted_at", DateTime),
        Column("specification", Text),
        Column("address", JSON(none_as_null=True)),
        Column("health", JSON(none_as_null=True)),
    )
    resizes.create(op.get_bind())
    op.bulk_insert(servers, rows)
    op.bulk_insert(resizes, changes)


def _tidy_stages() -> None:
    """Note each attempt's evaluations, and move an early start's stages behind the uploaders'."""
    by_attempt, moved, evaluated = defaultdict(list), {}, {}
    for stage in _rows("stages", "id"):
        by_attempt[stage.attempt].append(stage)
    for token, stages in by_attempt.items():
        passes = accumulate(int(each.name == "Preflight") for each in stages)
        places = {it: (n, it.name not in _UPLOADING) for it, n in zip(stages, passes, strict=True)}
        for old, new in zip(stages, sorted(stages, key=places.__getitem__), strict=True):
            if old is not new:
                moved[old.id] = new._asdict() | {"id": old.id}
        if tries := [each for each in stages if each.name == "FamilyFriendlyScorer"]:
            outcomes = [_OUTCOMES.get(each.state, "unfinished") for each in tries]
            evaluated[token] = {"evaluations": outcomes, "evaluated_at": tries[-1].started_at}
    _update("stages", "id", moved)
    _update("attempts", "token", evaluated)


def _name_the_judges(attempts: dict[str, Any], submissions: dict[str, Any]) -> None:
    """A redeployed model's score may be an earlier attempt's, so its judge stays unknown."""
    named = {}
    for name, submission in submissions.items():
        report, attempt = submission.family_friendly, attempts[submission.attempt]
        if report and not report.get("produced_by"):
            report["produced_by"] = None
            if attempt.plan and not attempt.is_redeploy:
                policy = attempt.settings["settings"]["policy"]["family_friendly"]
                origin = Provenance.of(
                    Plan.read(attempt.plan), FamilyFriendlyPolicy.read(policy).judges
                )
                report["produced_by"] = origin.model_dump(mode="json")
            named[name] = {"family_friendly": report}
    _update("submissions", "id", named)


def _table(name: str) -> sa.Table:
    return sa.Table(name, sa.MetaData(), autoload_with=op.get_bind())


def _rows(name: str, order: str) -> list[Any]:
    return list(op.get_bind().execute(_table(name).select().order_by(order)))


def _update(name: str, key: str, changes: dict[Any, dict[str, Any]]) -> None:
    if rows := [{"row_key": row_key, **values} for row_key, values in changes.items()]:
        table = _table(name)
        op.get_bind().execute(table.update().where(table.c[key] == sa.bindparam("row_key")), rows)


def _rewrite(name: str, key: str, column: str, change: Callable[[Any], None]) -> None:
    """Change each document of a column in place."""
    documents = {getattr(row, key): it for row in _rows(name, key) if (it := getattr(row, column))}
    for document in documents.values():
        change(document)
    _update(name, key, {row_key: {column: document} for row_key, document in documents.items()})
