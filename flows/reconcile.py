"""Compare the registry, Prefect, the clusters and the stores, and repair what differs."""

import logging
import time
from functools import partial

from prefect import flow
from prefect.client.schemas.objects import State
from prefect.runtime import flow_run
from prefect.states import Failed

from blocks.saved import with_secrets
from corral.basics.clock import Deadline
from corral.basics.errors import CorralError, PermanentError
from corral.recovery import repairs
from corral.recovery.drift import confirmed, decide
from corral.recovery.facts import Action, Reconciliation
from corral.recovery.liveness import forget, holding_run_lease, run_leases
from corral.recovery.report import reconciliation_sections
from corral.recovery.survey import take_survey
from corral.registry.leases import TERM_SECONDS
from corral.registry.lifecycle import Lifecycle
from corral.registry.registry import Registry
from corral.spec.plan import Owner
from corral.spec.settings.reconcile import most_cautious
from flows.cleanup import start_cleanup
from flows.family_friendly import family_friendly
from tasks.runtime.artifacts import publish
from tasks.runtime.events import lifecycle_of
from tasks.runtime.launch import is_on_worker, launch
from tasks.runtime.logs import relaying_logs
from tasks.runtime.policies import follow_saved
from tasks.runtime.runs import crash_run, read_runs

SECOND_LOOK_SECONDS = TERM_SECONDS / 2
"""Time for a run that lives to send three heartbeats."""

log = logging.getLogger("corral.flows")


@flow(name="reconcile")
def reconcile(dry_run: bool = False) -> Reconciliation | State[Reconciliation]:
    """End what crashes left half done, and remove what nobody owns.

    Args:
        dry_run: Report the repairs, and make none.
    """
    lifecycle = lifecycle_of(Registry())
    with relaying_logs(), holding_run_lease(lifecycle.registry, flow_run.id) as held:
        report = _plan(lifecycle.registry)
        if not dry_run:
            actions = tuple(_carry_out(lifecycle, action, held) for action in report.actions)
            report = report.model_copy(update={"actions": actions})
            _forget_ended_runs(lifecycle.registry)
        if sections := reconciliation_sections(report):
            publish("reconcile", "What differed, and what was done about it.", sections)
        else:
            log.info("Nothing needs repair.")
    if report.succeeded:
        return report
    return Failed(message="Not all could be examined or repaired; see the artifact.", data=report)


def _plan(registry: Registry) -> Reconciliation:
    problems = list(follow_saved(registry, registry.clusters.in_use()).values())
    policy = most_cautious([each.reconcile for each in registry.clusters.policies().values()])
    survey = take_survey(registry, partial(read_runs, registry.installation), with_secrets)
    actions = decide(survey, policy)
    if not all(action.is_certain for action in actions):
        # Just after an outage of the registry or of Prefect, living runs look silent too.
        seconds = min(SECOND_LOOK_SECONDS, policy.grace_seconds)
        log.info("Some runs are silent. Looking again in %g s.", seconds)
        time.sleep(seconds)
        survey = take_survey(registry, partial(read_runs, registry.installation), with_secrets)
        actions = confirmed(actions, decide(survey, policy))
    for problem in survey.problems:
        log.warning("%s", problem)
    return Reconciliation(actions=tuple(actions), problems=(*problems, *survey.problems))


def _carry_out(lifecycle: Lifecycle, action: Action, held: Deadline) -> Action:
    held.check("the repairs")
    if action.outcome == "held":
        log.warning("Held %s of %s. %s", action.action, action.subject, action.note)
        return action
    log.info("%s: %s", action.subject, action.reason)
    try:
        return action.ended("done" if _repair(lifecycle, action) else "overtaken", "")
    except CorralError as error:  # One repair that fails must not hold up the rest.
        log.warning("%s", error.message)
        return action.ended("failed", error.message)


def _repair(lifecycle: Lifecycle, action: Action) -> bool:
    registry, reason = lifecycle.registry, action.reason
    match action.action, action.owner, action.place:
        case "fail", Owner() as owner, _:
            return repairs.fail(lifecycle, owner, reason) and _clean_up(registry, owner)
        case "deactivate", Owner() as owner, _:
            return repairs.deactivate(lifecycle, owner, reason) and _clean_up(registry, owner)
        case "clean_up", Owner() as owner, _:
            return _clean_up(registry, owner)
        case "evaluate", Owner() as owner, _:
            return _evaluate(registry, owner)
        case "remove_uploader", Owner() as owner, place if place:
            return repairs.remove_uploader(place, owner)
        case "remove_service", Owner() as owner, place if place:
            return repairs.remove_service(place, owner)
        case "remove_weights", _, place if place:
            return repairs.remove_weights(registry, place, action.subject)
    return crash_run(action.subject, reason)


def _clean_up(registry: Registry, owner: Owner) -> bool:
    start_cleanup(owner)
    if not is_on_worker() and registry.record(owner.submission_id).cleanup_pending:
        raise PermanentError(f"Its cleanup failed; see `corral logs {owner.submission_id}`.")
    return True


def _evaluate(registry: Registry, owner: Owner) -> bool:
    attempt = registry.attempt(owner.submission_id, owner.attempt)
    if not attempt.is_live:
        return False
    if is_on_worker():
        parameters = {"submission_id": owner.submission_id}
        launch("family-friendly/evaluate", attempt, parameters, once=False)
    elif not family_friendly(owner.submission_id, return_state=True).is_completed():
        raise PermanentError(f"Its evaluation failed; see `corral logs {owner.submission_id}`.")
    return True


def _forget_ended_runs(registry: Registry) -> None:
    absent = [each for each in run_leases(registry) if each.holder != "alive"]
    runs = read_runs(registry.installation, [each.run_id for each in absent]) if absent else {}
    for each in absent:
        run = runs.get(each.run_id)
        if run.phase in ("ended", "deleted") if run else each.holder == "dead":
            forget(registry, each)
