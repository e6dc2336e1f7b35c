"""Carrying out what `reconcile` decided. Each repair checks again, as it acts, that it is due."""

from contextlib import suppress

from blocks.saved import with_secrets
from corral.basics.clock import Deadline
from corral.basics.errors import ConflictError, Failure, PermanentError, TransientError
from corral.basics.remedies import Command, Remedy
from corral.clusters.factory import open_cluster
from corral.controller import scaling
from corral.recovery.canaries import unattended_canaries
from corral.recovery.facts import Action
from corral.registry.registry import Registry
from corral.registry.release import sweep_weights
from corral.registry.schema import now
from corral.registry.server import Health
from corral.spec.plan import AttemptRef
from flows import actions
from flows.family_friendly import family_friendly
from tasks.runtime.events import route_service_of
from tasks.runtime.launch import is_on_worker
from tasks.runtime.runs import crash_run
from tasks.trigger_evaluation import start_evaluation

ACTOR = "reconcile"


def repair(registry: Registry, action: Action, held: Deadline) -> bool:
    """Carry out one action. False if someone else got there first."""
    if action.action == "roll_back":
        orphans = [
            each for each in unattended_canaries(registry) if each.route.name == action.subject
        ]
        routes = route_service_of(registry)
        return any(routes.end_canary(each.route, ACTOR, action.reason) for each in orphans)
    owner, place = action.owner, action.place
    if place:
        deadline = held.within(place.policy.deadlines.cleanup_seconds, "")
        if not owner:
            return sweep_weights(registry, place, action.subject, deadline)
        cluster, is_service = open_cluster(place), action.action == "remove_service"
        return (cluster.delete_service if is_service else cluster.delete_uploader)(owner, deadline)
    if action.action == "restart":
        return _restart(registry, action.subject, held)
    if not owner:
        return crash_run(action.subject, action.reason)
    if action.run:
        return actions.requeue(registry, owner, action.run.id, action.run.tries)
    if action.action == "evaluate":
        attempt = registry.attempt(owner.submission_id, owner.attempt)
        if attempt.is_live:
            start_evaluation(attempt, family_friendly, as_child=False)
        return attempt.is_live
    if not _end(registry, owner, action):
        return False
    if not is_on_worker() and registry.record(owner.submission_id).cleanup_pending:
        remedy = Remedy("See ", Command("logs", owner.submission_id), ".")
        raise PermanentError("Its cleanup failed.", remedy)
    return True


def _restart(registry: Registry, server_id: str, held: Deadline) -> bool:
    server = registry.servers.get(server_id)
    health = server.health
    if not (server.users and (health.failures or health.state == "down")):
        return False
    deadline = held.within(server.snapshot.settings.policy.deadlines.deploy_seconds, "")
    if health.state == "down":
        scaling.settle(registry, server, with_secrets, deadline)
    else:
        # Noted first, so that a restart which fails is not tried for ever.
        noted = Health(state="starting", checked_at=now(), was_restarted=True, frozen=health.frozen)
        registry.servers.save_health(server_id, noted)
        scaling.restart(registry, server, health.message, with_secrets, deadline, health.frozen)
    for name in server.users:
        registry.journal.write(name, "WARNING", f"Restarted {server_id}. {health.message}")
    return True


def _end(registry: Registry, owner: AttemptRef, action: Action) -> bool:
    name, reason = owner.submission_id, action.reason
    attempt = registry.attempt(name, owner.attempt)
    if action.action == "fail":
        again = Command("redeploy" if attempt.is_redeploy else "resubmit", name)
        failure = Failure.of(TransientError(reason, Remedy(again, " tries again.")))
        return actions.fail(registry, owner, failure)
    if action.action == "clean_up":
        actions.clean_up(registry, owner)
        return True
    remedy = Remedy(Command("redeploy", name), " serves it again.")
    failure = Failure.of(PermanentError(reason, remedy, action.details))
    if attempt.status == "deployed":
        with suppress(ConflictError):
            actions.retire(registry, owner, "inactive", ACTOR, reason, failure, force=True)
            return True
    return False
