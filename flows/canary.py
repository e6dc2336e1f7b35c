"""Qualify, then one task for each share of traffic, then promote or roll back."""

from prefect import flow
from prefect.runtime import flow_run

from corral.basics.clock import Deadline
from corral.basics.errors import CorralError, Failure, PermanentError, SupersededError
from corral.basics.remedies import Option, Remedy
from corral.qualification.presentation import outcome_of
from corral.recovery.liveness import holding_run_lease
from corral.registry.routes import Qualified, Route
from corral.routing.canary_run import CanaryRun, holding_route
from corral.routing.report import canary_sections
from corral.routing.service import RouteService
from corral.spec.ids import SubmissionId
from flows.judges import serving_guards
from tasks.canary_step import try_share
from tasks.qualify import held_awake, run_qualification
from tasks.runtime.artifacts import publish
from tasks.runtime.events import route_service_of
from tasks.runtime.launch import label_run
from tasks.runtime.logs import log
from tasks.runtime.policies import follow_saved
from tasks.runtime.run import open_flow


@flow(name="canary", flow_run_name="canary {submission_id}")
def canary(
    submission_id: SubmissionId,
    route: str,
    reason: str = "promotion requested",
    actor: str = "operator",
) -> None:
    """Qualify a model, and give it more and more of a route's users unless it does worse.

    Args:
        submission_id: A deployed submission that meets the safety minimum.
        route: The name that apps ask for. A new one is given to the model at once.
        reason: Why, for the route's history.
        actor: Who is asking, for the route's history.
    """
    with (
        open_flow() as registry,
        holding_run_lease(registry, flow_run.id) as running,
        holding_route(registry, route, running) as held,
    ):
        attempt, route_service = registry.attempt(submission_id), route_service_of(registry)
        label_run(attempt)
        follow_saved(registry, [attempt.cluster_name])
        # With the lease ours, any canary is an orphan.
        if earlier := route_service.routes().get(route):
            route_service.end_canary(earlier, actor, "the run of its canary died")
        if not route_service.promote(submission_id, route, actor, reason, now=False):
            policy = registry.attempt(submission_id).policy.canary
            seen = route_service.routes()[route]
            qualified = _qualify(route_service, seen, submission_id, actor, held)
            canary_run = CanaryRun(route_service, seen, submission_id, policy, actor, qualified)
            _try(canary_run, reason, held)
        log.info("%s answers on %s.", submission_id, route)


def _qualify(
    route_service: RouteService, seen: Route, submission_id: str, actor: str, held: Deadline
) -> Qualified:
    """Raises unless the model is awake and may go on to its canary."""
    registry = route_service.registry
    assert seen.stable
    try:
        with (
            route_service.qualifying(seen, held) as wanted,
            held_awake(registry, submission_id, wanted) as attempt,
        ):
            if not attempt.policy.qualification.enabled:
                return "skipped"
            found = run_qualification(registry, submission_id, seen.stable, serving_guards, wanted)
    except SupersededError:
        raise
    except CorralError as error:
        route_service.refuse(seen, actor, f"{submission_id} was not qualified. {error.message}")
        raise
    if found.verdict == "pass":
        return "pass"
    route_service.refuse(seen, actor, outcome_of(found), found.verdict)
    kept = "The route keeps its model, and the run's artifact has the answers that got worse."
    raise PermanentError(
        outcome_of(found), Remedy(f"{kept} To switch anyway, add ", Option("now"), ".")
    )


def _try(canary_run: CanaryRun, reason: str, held: Deadline) -> None:
    name, route = canary_run.submission_id, canary_run.route.name
    step, outcome = None, "Promoted."
    try:
        for share in canary_run.policy.steps:
            step = try_share(canary_run, share, step, reason, held)
        canary_run.promote()
    except SupersededError as error:
        outcome = error.message
        # Someone may have promoted it without waiting.
        if canary_run.route_service.record(route).stable != name:
            raise
    except BaseException as error:
        is_stopped = not isinstance(error, Exception)
        outcome = "The canary's run was stopped." if is_stopped else Failure.of(error).message
        canary_run.roll_back(outcome)
        raise
    finally:
        publish(f"canary-{route}", f"The canary {name}.", canary_sections(canary_run, outcome))
