"""Giving a route to a model, as operators see it: a form."""

from prefect import flow

from blocks.saved import with_secrets
from corral.routing.report import in_a_sentence
from corral.spec.ids import SubmissionId
from flows.canary import canary
from tasks.runtime.events import route_service_of
from tasks.runtime.launch import is_on_worker, launch
from tasks.runtime.logs import log
from tasks.runtime.run import open_flow


@flow(name="promote", flow_run_name="promote {submission_id}")
def promote(
    submission_id: SubmissionId,
    route: str,
    now: bool = False,
    reason: str = "promotion requested",
    actor: str = "operator",
) -> None:
    """Give a route to a model, once it qualifies and passes a canary.

    Args:
        submission_id: A deployed submission that meets the safety minimum.
        route: The name that apps ask for. A new one is given to the model at once.
        now: Switch all traffic at once, with no qualification and no canary.
        reason: Why, for the route's history.
        actor: Who is asking, for the route's history.
    """
    with open_flow() as registry:
        route_service = route_service_of(registry)
        if route_service.promote(submission_id, route, actor, reason, now=now):
            route_service.wake_stable(route, with_secrets)
            log.info("Promoted. %s", in_a_sentence(route_service.record(route)))
            return
        log.info("%s needs a canary on %s, which is this run's subflow.", submission_id, route)
        if is_on_worker():
            attempt = registry.attempt(submission_id)
            launch("canary/canary", attempt, linked=True, route=route, reason=reason, actor=actor)
        else:
            canary(submission_id, route, reason, actor)
