"""Compare the registry, Prefect, the clusters and the stores, and repair what differs."""

import time
from dataclasses import replace
from functools import partial

from prefect import flow
from prefect.client.schemas.objects import State
from prefect.runtime import flow_run
from prefect.states import Failed

from blocks.hub_tokens import forget_hub_token
from blocks.saved import with_secrets
from corral.basics.clock import Deadline
from corral.basics.errors import CorralError
from corral.clusters.local.files import rotate_logs
from corral.clusters.local.machine import this_machine
from corral.controller.loop import lease_of
from corral.controller.losses import notice_deaths
from corral.recovery.drift import MAX_DEATHS, confirmed, decide
from corral.recovery.facts import Action, Reconciliation, Survey, reconciliation_sections
from corral.recovery.health import examine_servers
from corral.recovery.liveness import forget, holding_run_lease, run_leases
from corral.recovery.survey import take_survey
from corral.registry.backup import confirm_restore, is_freshly_restored, note_shown
from corral.registry.leases import TERM_SECONDS
from corral.registry.places import pin_earlier_servers
from corral.registry.registry import Registry
from corral.registry.schema import attempts
from corral.registry.server import Server
from corral.spec.settings.policy import most_cautious
from flows.judges import stop_idle_judges
from flows.repairs import repair
from tasks.runtime.artifacts import publish, publish_models, publish_routes
from tasks.runtime.logs import log
from tasks.runtime.policies import follow_saved
from tasks.runtime.run import open_flow
from tasks.runtime.runs import read_runs

SECOND_LOOK_SECONDS = TERM_SECONDS / 2
"""Time for a run that lives to send three heartbeats."""


@flow(name="reconcile", flow_run_name="reconcile")
def reconcile(
    dry_run: bool = False, confirm: bool = False
) -> Reconciliation | State[Reconciliation]:
    """End what crashes left half done, and remove what nobody owns.

    Args:
        dry_run: Report the repairs, and make none.
        confirm: After a restore, once a run has shown what it would delete: let it delete again.
    """
    with open_flow() as registry, holding_run_lease(registry, flow_run.id) as held:
        if confirm and not dry_run:
            confirm_restore(registry.database)
        is_paused = is_freshly_restored(registry.database)
        report = _plan(registry, dry_run)
        if is_paused:
            note_shown(registry.database)
            log.warning("Since the restore, nothing is deleted until a run confirms it.")
        if not dry_run:
            actions = tuple(_carry_out(registry, action, held) for action in report.actions)
            report = report.replace(actions=actions)
            _forget_ended_runs(registry)
            _forget_hub_tokens(registry)
            if not is_paused:
                stop_idle_judges(registry)
            publish_models(registry)
            publish_routes(registry)  # A previous model's time runs out with no change made.
        if sections := reconciliation_sections(report):
            publish("reconcile", "What differed, and what was done about it.", sections)
        else:
            log.info("Nothing needs repair.")
    if report.succeeded:
        return report
    return Failed(message="Not all could be examined or repaired; see the artifact.", data=report)


def _plan(registry: Registry, dry_run: bool) -> Reconciliation:
    problems = list(follow_saved(registry, registry.clusters.in_use()).values())
    problems += pin_earlier_servers(registry)
    policy = most_cautious([each.reconcile for each in registry.clusters.policies().values()])
    sick = _sick_servers(registry, dry_run)

    def look() -> Survey:
        survey = take_survey(registry, partial(read_runs, registry.installation), with_secrets)
        return replace(survey, sick=sick)

    actions = decide(survey := look(), policy)
    if not all(action.is_certain for action in actions):
        # Just after an outage of the registry or of Prefect, living runs look silent too.
        seconds = min(SECOND_LOOK_SECONDS, policy.grace_seconds)
        log.info("Some runs are silent. Looking again in %g s.", seconds)
        time.sleep(seconds)
        actions = confirmed(actions, decide(survey := look(), policy))
    for problem in survey.problems:
        log.warning("%s", problem)
    return Reconciliation(actions=tuple(actions), problems=(*problems, *survey.problems))


def _sick_servers(registry: Registry, dry_run: bool) -> list[Server]:
    notice_deaths(registry)
    rotate_logs()
    servers, policies = examine_servers(registry), registry.clusters.policies()
    for server in servers:
        if server.health.state != "healthy":
            log.warning(
                "%s is %s. %s", server.server_id, server.health.state, server.health.message
            )
        if not dry_run:
            registry.servers.save_health(server.server_id, server.health)
    is_controlled = registry.leases.holder(lease_of(this_machine())) == "alive"
    down = [
        each
        for each in registry.servers.in_use()
        if each.machine == this_machine() and "deployed" in each.users.values()
        if each.state != "ready" and each.trouble.cause
        if each.trouble.deaths >= MAX_DEATHS or (each.is_down and not is_controlled)
    ]
    return down + [
        each
        for each in servers
        if each.health.state == "failing"
        and each.health.failures >= policies[each.cluster].reconcile.failures_before_restart
    ]


def _carry_out(registry: Registry, action: Action, held: Deadline) -> Action:
    held.check("the repairs")
    if action.outcome == "held":
        log.warning("Held %s of %s. %s", action.action, action.subject, action.note)
        return action
    log.info("%s: %s", action.subject, action.reason)
    try:
        return action.ended("done" if repair(registry, action, held) else "overtaken", "")
    except CorralError as error:  # One repair that fails must not hold up the rest.
        log.warning("%s", error.message)
        return action.ended("failed", error.message)


def _forget_ended_runs(registry: Registry) -> None:
    absent = [each for each in run_leases(registry) if each.holder != "alive"]
    runs = read_runs(registry.installation, [each.run_id for each in absent]) if absent else {}
    for each in absent:
        run = runs.get(each.run_id)
        if run.phase in ("ended", "deleted") if run else each.holder == "dead":
            forget(registry, each)


def _forget_hub_tokens(registry: Registry) -> None:
    for attempt in registry.attempts(attempts.c.has_hub_token):
        if not attempt.is_live:
            forget_hub_token(registry, attempt)
