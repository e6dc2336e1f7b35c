"""A record as people read it."""

import json
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from datetime import datetime

from corral.basics.text_tables import Row, Section, bar_chart
from corral.checks.presentation import (
    safety_sections,
    safety_summary,
    score_in_short,
    stress_sections,
    stress_summary,
)
from corral.registry.attempt import Attempt
from corral.registry.record import Record
from corral.registry.routes import Route
from corral.spec.settings.replies import GenerationParams

CLEANUP_PENDING = "cleanup pending"


def overview(record: Record) -> list[Section]:
    """The cause of a failure comes first."""
    return [*_failure(record), facts_section(record), *_stages(record), _history(record)]


def full_report(record: Record, attempt: Attempt) -> list[Section]:
    sections = overview(record)
    if record.stress:
        percentiles = {f"p{rank}": value for rank, value in record.stress.percentiles.items()}
        sections += [
            replace(each, chart=bar_chart(percentiles, "s")) if each.title == "Latency" else each
            for each in stress_sections(record.stress)
        ]
    if record.family_friendly:
        sections += safety_sections(record.family_friendly)
    return [*sections, *setup_sections(attempt)]


def setup_sections(attempt: Attempt) -> list[Section]:
    fit = "\n".join(attempt.plan.fit.arithmetic if attempt.plan else ())
    listings = {"Fit": fit, "Manifest": attempt.specification}
    return [Section(title, (), [], text) for title, text in listings.items() if text]


def list_section(records: Iterable[Record]) -> Section:
    rows: list[Row] = [
        (
            each.submission_id,
            own_name(each),
            each.developer_uid,
            status_of(each),
            each.cluster,
            each.model_size or "-",
            "-" if each.family_friendly_score is None else f"{each.family_friendly_score:.2f}",
            f"{each.timestamp:%Y-%m-%d}",
        )
        for each in records
    ]
    headers = ("Id", "Name", "Developer", "Status", "Cluster", "Size", "Safety", "Submitted")
    return Section("Submissions", headers, rows)


def models_section(deployed: Sequence[Record], routes: Collection[Route]) -> Section:
    rows: list[Row] = [
        (
            *(each.submission_id, own_name(each), each.developer_uid, each.cluster),
            ", ".join(roles_of(each.submission_id, routes)),
            safety_in_short(each),
            "" if each.celo_rating is None else f"{each.celo_rating:.0f}",
            each.endpoint or "",
        )
        for each in deployed
    ]
    headers = ("Id", "Name", "Developer", "Cluster", "Routes", "Safety", "Rating", "Endpoint")
    return Section("Deployed models", headers, rows, "" if rows else "No model is deployed.")


def roles_of(submission_id: str, routes: Iterable[Route]) -> list[str]:
    return [
        f"{role} on {route.name}"
        for route in routes
        for role in ("stable", "canary", "previous")
        if getattr(route, role) == submission_id
    ]


def own_name(record: Record) -> str:
    return "" if record.model_name == record.submission_id else record.model_name


def safety_in_short(record: Record) -> str:
    report = record.family_friendly
    return score_in_short(report.score, report.interval, report.judge_check) if report else "-"


def status_of(record: Record) -> str:
    return f"{record.status} ({CLEANUP_PENDING})" if record.cleanup_pending else record.status


def in_utc(moment: datetime) -> str:
    return f"{moment:%Y-%m-%d %H:%M:%S}"


def _failure(record: Record) -> list[Section]:
    if not (error := record.error):
        return []
    rows: list[Row] = [("Cause", error.message), ("Next", error.remedy)]
    title = f"{error.stage} failed" if error.stage else "Failed"
    return [Section(title, (), [row for row in rows if row[1]], "\n".join(error.details))]


def facts_section(record: Record) -> Section:
    safety, parameters = record.family_friendly, record.model_num_parameters
    rating = record.celo_rating is not None and f", rated {record.celo_rating:.0f}"
    facts = {
        "Status": status_of(record),
        "Name": own_name(record),
        "Model": record.model_repo,
        "Commit": record.model_revision,
        "Base": " at ".join(filter(None, (record.base_model_repo, record.base_model_revision))),
        "Architecture": parameters and f"{record.model_architecture}, {parameters:,} parameters",
        "Quantization": record.quantization != "none" and record.quantization,
        "Context": record.context_tokens and f"{record.context_tokens:,} tokens",
        "Adapter": ", because ".join(filter(None, (record.adapter, record.merge_reason))),
        "Replies": _limits(record),
        "Can do": record.capabilities
        and ", ".join(name for name, can in record.capabilities if can),
        "Sampling": _sampling(record.generation_params),
        "Formatter": "its own" if record.formatter else "the model's chat template",
        "Reward model": record.best_of > 1 and record.reward_model,
        "Developer": record.developer_uid,
        "Visibility": record.visibility == "private" and "private",
        "Cluster": record.cluster,
        "Server": ", ".join(
            filter(None, (record.server_id, record.server_state, record.server_health))
        ),
        "Endpoint": record.endpoint,
        "Role": record.is_judge and "the cluster's judge",
        "Stress check": stress_summary(record.stress) if record.stress else "not measured",
        "Family friendly": safety_summary(safety) if safety else _unscored(record),
        "Judge": safety and safety.judge,
        "Stale": record.family_friendly_is_stale and "the cluster has a new judge",
        "Battles": record.num_battles
        and f"won {record.num_wins:,} of {record.num_battles:,}{rating or ''}",
        "Routes": ", ".join(record.routes),
        "Pinned": record.pinned and "yes",
        "Ineligible": record.ineligible_reason,
        "Heartbeat": record.status == "pending"
        and record.heartbeat_at
        and f"{in_utc(record.heartbeat_at)} UTC",
    }
    rows: list[Row] = [(label, str(value)) for label, value in facts.items() if value]
    paths = {"Weights": record.weights_uri, "Served as": record.served_model_name}
    too_long_for_cells = "\n".join(f"{label}: {path}" for label, path in paths.items() if path)
    return Section(record.submission_id, (), rows, too_long_for_cells)


def _limits(record: Record) -> str:
    limits = (
        record.max_input_tokens and f"{record.max_input_tokens} tokens in",
        record.max_output_tokens and f"{record.max_output_tokens} tokens out",
        record.best_of > 1 and f"best of {record.best_of}",
    )
    return ", ".join(each for each in limits if each)


def _sampling(params: GenerationParams) -> str:
    limits = {"max_input_tokens", "max_output_tokens", "best_of"}
    told = params.model_dump(exclude=limits, exclude_none=True)
    own = (f"{name} {json.dumps(value, ensure_ascii=False)}" for name, value in told.items())
    return ", ".join(own) or "the model's own"


def _unscored(record: Record) -> str:
    last = record.stages[-1] if record.stages and record.status == "deployed" else None
    is_under_way = not record.is_judge and last and last.state in ("Running", "Completed")
    return "the evaluation is under way" if is_under_way else "not measured"


def _stages(record: Record) -> list[Section]:
    rows: list[Row] = []
    for each in record.stages:
        seconds = "" if each.seconds is None else f"{each.seconds:.1f}"
        rows.append((each.name, each.state, seconds, each.message))
    return [Section("Stages", ("Stage", "State", "Seconds", "Result"), rows)] if rows else []


def _history(record: Record) -> Section:
    rows: list[Row] = [
        (in_utc(each.at), each.status, each.actor, each.reason) for each in record.history
    ]
    return Section("History", ("When (UTC)", "Status", "Who", "Why"), rows)
