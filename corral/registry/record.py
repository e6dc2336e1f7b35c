"""The record: all that is known about one submission."""

from collections import defaultdict
from dataclasses import dataclass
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
from corral.registry.visibility import Visibility
from corral.spec.plan import Capabilities
from corral.spec.settings.checks import JudgeIdentity
from corral.spec.settings.policy import ArenaPolicy
from corral.spec.settings.replies import Formatter, GenerationParams
from corral.spec.status import LIVE, Status, StatusChange
from corral.spec.submission import Quantization

_PACIFIC = ZoneInfo("America/Los_Angeles")
_IS_DEPLOYED = submissions.c.status == "deployed"
_HAS_WEIGHTS = submissions.c.weights_uri.is_not(None)
_SETTINGS = attempts.c.settings
_STORE_URL = _SETTINGS["settings", "store", "url"].as_string()
_RECORDS = (
    sa.select(
        submissions,
        *attempts.c["heartbeat_at", "capabilities", "evaluations"],
        sa.case((submissions.c.status.in_(LIVE), attempts.c.server_id)).label("server_id"),
        servers.c.address["url"].as_string().label("endpoint"),
        servers.c.address["model"].as_string().label("served_model_name"),
        servers.c.state.label("server_state"),
        servers.c.health["state"].as_string().label("server_health"),
        attempts.c.plan["weights", "merge", "base_repo"].as_string().label("merged_into"),
        attempts.c.plan["weights", "merge", "base_commit"].as_string().label("base_model_revision"),
        attempts.c.plan["weights", "merge", "live", "rank"].as_integer().label("live_rank"),
        attempts.c.plan["weights", "merge", "reason"].as_string().label("merge_reason"),
        attempts.c.plan["fit", "max_model_len"].as_integer().label("context_tokens"),
        # Null where they are not needed, which spares the database parsing a large document.
        sa.case((_IS_DEPLOYED, _SETTINGS["from_blocks"].as_boolean())).label("from_blocks"),
        sa.case((_HAS_WEIGHTS, _STORE_URL)).label("store_url"),
    )
    .join(attempts, attempts.c.attempt_id == submissions.c.attempt)
    .outerjoin(servers, sa.and_(servers.c.id == attempts.c.server_id, _IS_DEPLOYED))
    .order_by(submissions.c.created_at, submissions.c.id)
)
_HISTORY = (
    sa.select(submissions.c.id, *status_changes.c["status", "actor", "at", "reason"])
    .join_from(submissions, status_changes)
    .order_by(status_changes.c.id)
)
_STAGES = (
    sa.select(submissions.c.id, *stages.c["name", "state", "seconds", "message", "started_at"])
    .join(stages, stages.c.attempt == submissions.c.attempt)
    .order_by(stages.c.id)
)


# A long list has many of these, and a dataclass is several times quicker to make than a Value.
@dataclass(slots=True)
class StageResult:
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
    server_state: str | None
    server_health: str | None
    developer_uid: str
    is_internal_developer: bool
    model_name: str
    display_name: str
    model_repo: str
    language_model: str
    model_group: str
    model_revision: str | None
    base_model_repo: str | None = None
    """An adapter's base."""
    base_model_revision: str | None = None
    adapter: Literal["live", "merged"] | None = None
    """A live one is served by its base's server."""
    merge_reason: str | None = None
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
    visibility: Visibility | None = None
    """A private one is its developer's and the operators', except while it is on a route. So is
    a developer's until Preflight has settled this."""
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
    """The records that match, oldest first, in five queries however many there are."""
    found = connection.execute(_RECORDS.where(*where))
    names = list(found.keys())
    rows = [dict(zip(names, row, strict=True)) for row in found.all()]
    history, results = defaultdict(list), defaultdict(list)
    for key, status, actor, at, reason in connection.execute(_HISTORY.where(*where)).all():
        history[key].append({"status": status, "actor": actor, "at": at, "reason": reason})
    for key, *result in connection.execute(_STAGES.where(*where)).all():
        results[key].append(StageResult(*result))
    routes = routes_by_model(connection)
    in_force = {each.name: each.settings for each in connection.execute(clusters.select())}
    for row in rows:
        row.update(history=history[row["id"]], stages=results[row["id"]], routes=routes[row["id"]])
    return [_record(row, in_force[row["cluster"]]) for row in rows]


def _record(row: dict[str, Any], cluster: dict[str, Any]) -> Record:
    name, spec, safety = row["id"], row["spec"], row["family_friendly"] or {}
    parameters, battles = row["model_num_parameters"], row["num_battles"]
    policy = cluster["settings"]["policy"]
    follows_cluster = bool(safety and row["from_blocks"] and cluster["from_blocks"])
    derived = {
        "submission_id": name,
        "timestamp": row["created_at"],
        "us_pacific_date": row["created_at"].astimezone(_PACIFIC).date(),
        "weights_uri": row["weights_uri"] and _where_now(row["weights_uri"], row["store_url"]),
        "model_name": spec["model_name"] or name,
        "display_name": spec["model_name"] or name,
        "language_model": spec["model_repo"],
        "base_model_repo": row["merged_into"] or spec.get("base_model_repo"),
        "model_group": spec["model_repo"][:24],
        "model_size": parameters and model_size(parameters),
        "family_friendly_score": safety.get("score"),
        "family_friendly_standard_error": safety.get("standard_error"),
        "judge_check": safety.get("judge_check"),
        "submission_type": "judge" if row["is_judge"] else "basic",
        "family_friendly_is_stale": follows_cluster and _is_stale(safety, policy),
        "win_ratio": row["num_wins"] / battles if battles else None,
        "pinned": row["is_pinned"] or name in policy["arena"]["retirement"]["pinned"],
    }
    if row["merged_into"]:
        derived["adapter"] = "live" if row["live_rank"] else "merged"
        derived["merge_reason"] = row["merge_reason"] or None
    if row["live_rank"] and row["served_model_name"]:
        derived["served_model_name"] = row["weights_uri"].split("/")[-2]
    return Record.read({**spec, **spec["generation_params"], **row, **derived})


def _is_stale(report: dict[str, Any], policy: dict[str, Any]) -> bool:
    """Whether a score names other judges than the policy does, or none."""
    origin = report["produced_by"]
    return not origin or _judges_in(origin) != _judges_in(policy["family_friendly"])


def _judges_in(stored: dict[str, Any]) -> list[JudgeIdentity]:
    return list(map(JudgeIdentity.read, (stored["judge"], *stored.get("other_judges", ()))))


def _where_now(uri: str, store_url: str) -> str:
    """The default store moves with CORRAL_HOME."""
    return uri if store_url else "/".join([default_store().as_uri(), *uri.split("/")[-4:]])


def ineligible_reason(row: sa.Row[Any], policy: ArenaPolicy, *, ever_deployed: bool) -> str | None:
    """Why a row of `submissions` has no rank on the leaderboard, if it has none."""
    max_output_tokens = row.spec["generation_params"]["max_output_tokens"]
    if max_output_tokens not in (None, policy.standard_output_tokens):
        return f"max_output_tokens!={policy.standard_output_tokens}"
    if not ever_deployed:
        return "never deployed"
    if row.status not in LIVE and row.num_battles < policy.min_battles:
        return f"num_battles<{policy.min_battles}"
    return None
