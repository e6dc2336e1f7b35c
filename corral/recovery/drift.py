"""From a survey to the repairs that it calls for."""

from collections.abc import Iterable, Iterator, Set
from datetime import datetime, timedelta
from typing import get_args

from corral.checks.safety import admits, has_new_judge, reason_to_deactivate
from corral.recovery.facts import (
    Action,
    ClusterListing,
    FlowRunInfo,
    Kind,
    OpenSubmission,
    Survey,
    UnattendedCanary,
)
from corral.registry.server import Server
from corral.spec.settings.policy import ReconcilePolicy

MAX_EVALUATIONS = 3
"""An evaluation that dies this often is what kills its run."""
MAX_DEATHS = 5
"""In a row, before a server on this machine is given up."""
MAX_DEPLOY_TRIES = 3
"""Likewise, a deploy that is killed this often may be what kills its worker."""

# Not `clean_up`: it only finishes what a status has already given up.
_DELETIONS = (
    "fail",
    "deactivate",
    "restart",
    "remove_uploader",
    "remove_service",
    "remove_weights",
)


def decide(survey: Survey, policy: ReconcilePolicy) -> list[Action]:
    long_ago = survey.at - timedelta(seconds=policy.grace_seconds)
    runs = list(_dead_runs(survey, long_ago))
    dead = {action.subject for action in runs}
    queued = {
        run.submission_id
        for run in survey.runs.values()
        if run.phase not in ("ended", "deleted") and run.id not in dead
    }
    vanished = [action for listing in survey.clusters for action in _vanished(listing, survey)]
    unwell = [*vanished, *_sick(survey, {action.subject for action in vanished})]
    busy = survey.worked_on | queued | {action.subject for action in unwell}
    actions = [*runs, *unwell, *_orphans(survey, long_ago)]
    actions += map(_roll_back, survey.canaries)
    for case in survey.cases:
        if case.status == "pending":
            run = survey.runs.get(case.run_id or "")
            actions += (_or_requeue(each, run) for each in _abandoned(case, survey, long_ago))
        elif case.status == "deployed":
            is_left = case.is_judge or case.is_elsewhere or case.owner.submission_id in busy
            actions += [] if is_left else _unscored(case, survey, long_ago)
        elif case.holder != "alive" and case.owner.submission_id not in survey.worked_on:
            actions.append(_on(case, "clean_up", f"It is {case.status}, but not yet cleaned up."))
    if survey.is_empty:
        note = "The registry is empty, so it may not be the right one. Check CORRAL_DATABASE_URL."
        return [action.ended("held", note) for action in actions]
    if survey.is_freshly_restored:
        note = "The registry was restored. If all this may be done, run `reconcile` with confirm."
        return [action.ended("held", note) for action in actions]
    order = get_args(Kind)
    return list(_capped(sorted(actions, key=lambda each: order.index(each.action)), policy))


def confirmed(first: Iterable[Action], second: Iterable[Action]) -> list[Action]:
    """The actions of a second look, less those that rest on a silence that the first missed."""
    earlier = {(action.action, action.subject) for action in first}
    return [each for each in second if each.is_certain or (each.action, each.subject) in earlier]


def _abandoned(case: OpenSubmission, survey: Survey, long_ago: datetime) -> Iterator[Action]:
    """The lease says whether a run lives. Prefect is asked only about a run that holds none."""
    run = survey.runs.get(case.run_id or "")
    holders = case.holder, survey.run_holders.get(case.run_id or "")
    if "alive" in holders or (run and run.phase == "queued"):
        return
    if "dead" in holders:
        yield _on(case, "fail", "The process of its run died.")
    elif case.holder == "none" and run and run.phase == "ended":
        yield _on(case, "fail", f"Its run ended as {run.state} before the model was deployed.")
    elif case.heard_at > long_ago:
        return
    elif case.holder == "silent":
        yield _on(case, "fail", "Its run stopped sending heartbeats.", is_certain=False)
    elif case.run_id is None:
        yield _on(case, "fail", "No run ever took it up.", is_certain=False)
    elif run and run.phase == "deleted":
        yield _on(case, "fail", "Its run was deleted from Prefect.", is_certain=False)
    elif run and run.since <= long_ago:
        yield _on(case, "fail", f"Its run is {run.state}, with no process.", is_certain=False)


def _or_requeue(fail: Action, run: FlowRunInfo | None) -> Action:
    """Every stage can be repeated, so a deploy that a worker lost goes to the next worker."""
    if not (run and run.is_repeatable):
        return fail
    if run.tries < MAX_DEPLOY_TRIES:
        return fail.replace(action="requeue", run=run)
    return fail.replace(reason=f"{fail.reason} It has had {run.tries} tries.")


def _dead_runs(survey: Survey, long_ago: datetime) -> Iterator[Action]:
    """Until Prefect is told that such a run is over, it keeps a slot of its work queue."""
    ours = {case.run_id for case in survey.cases}
    for run in survey.runs.values():
        holder = survey.run_holders.get(run.id, "none")
        if run.phase not in ("starting", "running") or holder == "alive":
            continue
        is_ours = holder == "silent" or run.id in ours or run.attempt in survey.known_attempts
        never_began = run.phase == "starting" and run.is_tagged_ours and not run.attempt
        if holder == "dead":
            yield _crash(run, "its process died", is_certain=True)
        elif run.since <= long_ago and (is_ours or never_began):
            yield _crash(run, "no process answers for it", is_certain=False)


def _vanished(listing: ClusterListing, survey: Survey) -> Iterator[Action]:
    serving = {each.owner for each in listing.resources if each.kind == "service"}
    missing = listing.expected - serving
    for case in survey.cases:
        if case.status == "deployed" and case.server in missing:
            yield _on(case, "deactivate", "Its service is gone.")


def _sick(survey: Survey, vanished: Set[str]) -> Iterator[Action]:
    for server in survey.sick:
        if not vanished.isdisjoint(server.users):
            continue
        health, cause = server.health, server.trouble.cause
        if reason := _why_give_up(server):
            details = {"details": cause.details if cause else ()}
            for case in survey.cases:
                if case.server == server.owner and case.status == "deployed":
                    yield _on(case, "deactivate", reason).replace(**details)
            continue
        how = "is down" if health.state == "down" else f"failed {health.failures} probes in a row"
        yield Action(
            action="restart", subject=server.server_id, reason=f"It {how}. {health.message}"
        )


def _why_give_up(server: Server) -> str | None:
    health, deaths = server.health, server.trouble.deaths
    if deaths >= MAX_DEATHS:
        return f"Its server has died {deaths} times in a row. {health.message}"
    has_working_replica = 0 < len(health.frozen) < len(server.serving)
    if health.state == "failing" and health.was_restarted and not has_working_replica:
        return f"Its server stopped answering, and a restart did not help. {health.message}"
    return None


def _unscored(case: OpenSubmission, survey: Survey, long_ago: datetime) -> Iterator[Action]:
    is_over = {"scored", "failed"}.intersection(case.evaluations)
    if case.is_stale:
        has_just_tried = case.evaluated_at and case.evaluated_at > long_ago
        if not has_just_tried or case.evaluations[-1] == "scored":
            yield _on(case, "evaluate", "Its cluster has a new judge.")
    elif not is_over and len(case.evaluations) < MAX_EVALUATIONS:
        yield _on(case, "evaluate", "Its family-friendly evaluation did not finish.")
    elif reason := _shortfall(case):
        action = _on(case, "deactivate", f"{reason.capitalize()}.")
        fleet = [each for each in survey.cases if each.status == "deployed" and not each.is_judge]
        takes_all = all(_shortfall(each) for each in fleet if each.cluster == case.cluster)
        if has_new_judge(case.safety, case.first_safety):
            action = action.ended("held", "Its judge is new. Deactivate it, or lower the minimum.")
        elif takes_all and admits(case.first_safety, case.score):
            action = action.ended("held", "The raised minimum would empty the cluster. Check it.")
        yield action


def _shortfall(case: OpenSubmission) -> str | None:
    return reason_to_deactivate(case.safety, case.first_safety, case.score, case.is_stale)


def _orphans(survey: Survey, long_ago: datetime) -> Iterator[Action]:
    statuses = {case.owner: case.status for case in survey.cases}
    of_servers = {case.server: case.status for case in survey.cases if case.server}
    for listing in survey.clusters:
        for each in listing.resources:
            status = (of_servers if each.kind == "service" else statuses).get(each.owner)
            is_known = each.owner.attempt in survey.known_attempts
            is_spare = status == "deployed" and each.kind == "uploader"
            if is_spare or (status is None and (is_known or each.created_at <= long_ago)):
                why = "has no more use for it" if is_known else "is not in the registry"
                yield Action(
                    action="remove_service" if each.kind == "service" else "remove_uploader",
                    subject=each.owner.submission_id,
                    reason=f"Attempt {each.owner.attempt} {why}.",
                    owner=each.owner,
                    place=listing.settings,
                )
    for store in survey.stores:
        for digest, written_at in store.unused.items():
            if written_at <= long_ago:
                reason = f"No submission uses this set in the store of {store.settings.name}."
                place = store.settings
                yield Action(action="remove_weights", subject=digest, reason=reason, place=place)


def _capped(actions: Iterable[Action], policy: ReconcilePolicy) -> Iterator[Action]:
    deletions = 0
    for action in actions:
        deletes = action.action in _DELETIONS and action.outcome == "planned"
        deletions += deletes
        if deletes and deletions > policy.max_deletions:
            yield action.ended("held", f"policy.reconcile.max_deletions is {policy.max_deletions}.")
        else:
            yield action


def _on(case: OpenSubmission, kind: Kind, reason: str, *, is_certain: bool = True) -> Action:
    owner, name = case.owner, case.owner.submission_id
    return Action(action=kind, subject=name, reason=reason, is_certain=is_certain, owner=owner)


def _roll_back(canary: UnattendedCanary) -> Action:
    name, is_certain = canary.route.name, canary.holder != "silent"
    reason = f"The run of its canary {canary.route.canary} {'died' if is_certain else 'is silent'}."
    return Action(action="roll_back", subject=name, reason=reason, is_certain=is_certain)


def _crash(run: FlowRunInfo, why: str, *, is_certain: bool) -> Action:
    reason = f"The run {run.name} is {run.state}, but {why}."
    return Action(action="crash_run", subject=run.id, reason=reason, is_certain=is_certain)
