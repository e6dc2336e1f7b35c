"""The record: all that is known about one submission."""

from collections import defaultdict
from datetime import date, datetime
from typing import Any, Literal
from zoneinfo import ZoneInfo

import sqlalchemy as sa
from pydantic import Field

from corral.basics.errors import Failure
from corral.basics.home import default_store
from corral.basics.values import Value
from corral.checks.reports import FamilyFriendlyReport, JudgeCheck, StressReport
from corral.registry.attempt import Evaluation
from corral.registry.routes import routes_by_model
from corral.registry.schema import attempts, clusters, servers, stages, status_changes, submissions
from corral.spec.plan import Capabilities
from corral.spec.settings.checks import JudgeIdentity
from corral.spec.settings.policy import ArenaPolicy
from corral.spec.settings.replies import Formatter, GenerationParams
from corral.spec.status import LIVE, Status, StatusChange
from corral.spec.submission import Quantization, Submission

_PACIFIC = ZoneInfo("America/Los_Angeles")
_SAFETY = "settings", "policy", "family_friendly"
_FROM_BLOCKS = [each.c.settings["from_blocks"].as_boolean() for each in (attempts, clusters)]
_OF_SETTINGS = (
    attempts.c.settings["settings", "store", "url"].as_string().label("store_url"),
    sa.and_(*_FROM_BLOCKS).label("follows"),
    clusters.c.settings[_SAFETY].label("present_judges"),
    clusters.c.settings["settings", "policy", "arena", "retirement", "pinned"].label("pins"),
    attempts.c.plan["weights", "merge", "base_repo"].as_string().label("merged_into"),
    attempts.c.plan["weights", "merge", "base_commit"].as_string().label("base_model_revision"),
    attempts.c.plan["fit", "max_model_len"].as_integer().label("context_tokens"),
)


class StageResult(Value):
    name: str
    state: str
    """Running, Completed, Skipped, Failed, Crashed or Cancelled."""
    seconds: float | None
    message: str
    started_at: datetime


class Record(Value):
    """What has not been measured is null, never 0."""

    submission_id: str
    status: Status
    cleanup_pending: bool
    """True until it is confirmed that what the status gave up is gone."""
    error: Failure | None
    """The first cause of the failure, if the latest attempt failed."""
    timestamp: datetime
    us_pacific_date: date
    heartbeat_at: datetime | None
    cluster: str
    endpoint: str | None
    served_model_name: str | None
    """What to ask `endpoint` for."""
    server_id: str | None
    server_health: str | None
    """As `reconcile` last found it."""
    developer_uid: str
    is_internal_developer: bool
    model_name: str
    display_name: str
    model_repo: str
    language_model: str
    model_group: str
    model_revision: str | None
    base_model_repo: str | None = None
    """What an adapter was merged into."""
    base_model_revision: str | None = None
    model_architecture: str | None
    model_num_parameters: int | None
    model_size: str | None
    quantization: Quantization
    weights_uri: str | None
    submission_type: Literal["basic", "judge"] = "basic"
    """A judge is a guard model that Corral serves for its evaluations."""
    ranking_group: str = "single"
    reward_model: str
    best_of: int
    max_input_tokens: int | None
    max_output_tokens: int | None
    """Null where the submission sets no limit."""
    context_tokens: int | None
    """The context that it is served with."""
    capabilities: Capabilities | None
    generation_params: GenerationParams
    formatter: Formatter | None
    stress: StressReport | None
    family_friendly_score: float | None
    family_friendly_standard_error: float | None
    family_friendly_is_stale: bool
    """True while a deployed model's score is from another judge than its cluster now has."""
    judge_check: JudgeCheck | None = None
    """How many of Corral's unsafe sample replies its judge caught."""
    family_friendly: FamilyFriendlyReport | None
    num_battles: int
    num_wins: int
    win_ratio: float | None
    celo_rating: float | None
    rating_lower: float | None
    rating_upper: float | None
    ineligible_reason: str | None
    pinned: bool = False
    """Spared by `auto-deactivate`, through `pin` or its cluster's policy."""
    routes: tuple[str, ...] = ()
    """Those that have it as their stable, previous or canary model."""
    history: tuple[StatusChange, ...]
    stages: tuple[StageResult, ...]
    """The stages of the latest attempt, its cleanup included."""
    evaluations: tuple[Evaluation, ...] = Field((), exclude=True)

    @property
    def is_judge(self) -> bool:
        return self.submission_type == "judge"

    @property
    def evaluation_has_ended(self) -> bool:
        """With a score, or with all of its tries spent."""
        return self.family_friendly_score is not None or "failed" in self.evaluations


def model_size(parameters: int) -> str:
    if parameters >= 999_500_000:
        return f"{parameters / 1e9:.0f}B"
    return f"{parameters / 1e6:.0f}M" if parameters >= 999_500 else f"{parameters / 1e3:.0f}K"


def read_records(connection: sa.Connection, *where: sa.ColumnElement[bool]) -> list[Record]:
    """The records that match, oldest first, in four queries however many there are."""

    def chosen(table: sa.Table, link: sa.ColumnElement[bool]) -> sa.Select[Any]:
        return sa.select(table).join(submissions, link).where(*where).order_by(table.c.id)

    rows = connection.execute(
        sa.select(
            submissions,
            *attempts.c["heartbeat_at", "server_id", "capabilities", "evaluations"],
            servers.c.address["url"].as_string().label("url"),
            servers.c.address["model"].as_string().label("model"),
            servers.c.health["state"].as_string().label("health"),
            *_OF_SETTINGS,
        )
        .join(attempts, attempts.c.token == submissions.c.attempt)
        .join(clusters, clusters.c.name == submissions.c.cluster)
        .outerjoin(servers, servers.c.id == attempts.c.server_id)
        .where(*where)
        .order_by(submissions.c.created_at, submissions.c.id)
    ).all()
    history, results = defaultdict(list), defaultdict(list)
    link = status_changes.c.submission_id == submissions.c.id
    for change in connection.execute(chosen(status_changes, link)):
        history[change.submission_id].append(StatusChange.read(change._asdict()))
    for result in connection.execute(chosen(stages, stages.c.attempt == submissions.c.attempt)):
        results[result.attempt].append(result)
    routes = routes_by_model(connection)
    return [_record(row, history[row.id], results[row.attempt], routes[row.id]) for row in rows]


def _record(
    row: sa.Row[Any], history: list[StatusChange], results: list[sa.Row[Any]], routes: list[str]
) -> Record:
    spec = Submission.read(row.spec)
    safety = row.family_friendly or {}
    derived = {
        "submission_id": row.id,
        "timestamp": row.created_at,
        "us_pacific_date": row.created_at.astimezone(_PACIFIC).date(),
        "endpoint": row.url if row.status == "deployed" else None,
        "served_model_name": row.model if row.status == "deployed" else None,
        "server_id": row.server_id if row.status in LIVE else None,
        "server_health": row.health if row.status == "deployed" else None,
        "weights_uri": row.weights_uri and _where_now(row.weights_uri, row.store_url),
        "model_name": spec.model_name or row.id,
        "display_name": spec.model_name or row.id,
        "language_model": spec.model_repo,
        "base_model_repo": row.merged_into or spec.base_model_repo,
        "model_group": spec.model_repo[:24],
        "model_size": row.model_num_parameters and model_size(row.model_num_parameters),
        "family_friendly_score": safety.get("score"),
        "family_friendly_standard_error": safety.get("standard_error"),
        "judge_check": safety.get("judge_check"),
        "submission_type": "judge" if row.is_judge else "basic",
        "family_friendly_is_stale": _is_stale(row),
        "win_ratio": row.num_wins / row.num_battles if row.num_battles else None,
        "pinned": row.is_pinned or row.id in row.pins,
        "routes": routes,
        "history": history,
        "stages": [each._asdict() for each in results],
    }
    fields = {**dict(spec), **dict(spec.generation_params), **row._asdict(), **derived}
    return Record.read(fields)


def _is_stale(row: sa.Row[Any]) -> bool:
    if not (row.family_friendly and row.status == "deployed" and row.follows):
        return False
    named = row.family_friendly["produced_by"]
    return not named or _judges_in(named) != _judges_in(row.present_judges)


def _judges_in(stored: dict[str, Any]) -> list[JudgeIdentity]:
    return list(map(JudgeIdentity.read, (stored["judge"], *stored.get("other_judges", ()))))


def _where_now(uri: str, store_url: str) -> str:
    """The default store moves with CORRAL_HOME."""
    return uri if store_url else "/".join([default_store().as_uri(), *uri.split("/")[-4:]])


def ineligible_reason(
    policy: ArenaPolicy,
    *,
    status: Status,
    ever_deployed: bool,
    max_output_tokens: int | None,
    num_battles: int,
) -> str | None:
    """Why a model has no rank on the leaderboard, if it has none."""
    if max_output_tokens not in (None, policy.standard_output_tokens):
        return f"max_output_tokens!={policy.standard_output_tokens}"
    if not ever_deployed:
        return "never deployed"
    if status not in LIVE and num_battles < policy.min_battles:
        return f"num_battles<{policy.min_battles}"
    return None
