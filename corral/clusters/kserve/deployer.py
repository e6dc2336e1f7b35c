"""Watching an InferenceService start, until it really answers."""

import logging
from collections.abc import Callable
from datetime import UTC, datetime

from corral.basics.clock import Deadline
from corral.basics.errors import (
    CorralError,
    DeadlineError,
    PermanentError,
    TransientError,
    UnreachableError,
)
from corral.basics.loop import blocking
from corral.clusters.kserve import diagnosis, objects
from corral.clusters.kserve.api import RENDER, SERVICE, Api, Object
from corral.clusters.kserve.diagnosis import FETCH, SERVER, Problem
from corral.clusters.kserve.logs import TAIL_SECONDS, LogRelay, log_tail
from corral.clusters.kserve.objects import GracePeriod, Waiting
from corral.clusters.kserve.refusals import refusal_in
from corral.engines.engine import Endpoint, EngineClient, ping_once
from corral.engines.vllm.logs import excerpt
from corral.spec.plan import AttemptRef
from corral.weights.uploader import document_in

_PING_SECONDS = 60

log = logging.getLogger(__name__)


def require_startable(api: Api, owner: AttemptRef, deadline: Deadline) -> None:
    """Raise the service's problem, if it has outlasted its patience.

    One look cannot tell how long a problem has lasted, so the age of its pod stands in for that.
    """
    try:
        service = _viable_service(api, owner, deadline)
        pods = objects.pods_of(api, owner, "service", deadline)
        problem = _worst_problem(api, service, pods, deadline)
    except TransientError:
        return  # Pods carry on while the API server is away.
    if problem:
        troubled = next((pod for pod in pods if pod["metadata"]["name"] == problem.pod), service)
        if _age_seconds(troubled) >= problem.patience_seconds:
            raise _error_for(api, problem)


def lacks_room(api: Api, owner: AttemptRef, deadline: Deadline) -> bool:
    pods = objects.pods_of(api, owner, "service", deadline)
    unscheduled = (diagnosis.condition(pod, "PodScheduled").get("message", "") for pod in pods)
    service = api.get(SERVICE, owner.name, deadline) or {}
    return "exceeded quota" in _cause(service) or any("Insufficient" in it for it in unscheduled)


def wait_until_ready(
    api: Api, owner: AttemptRef, client_for: Callable[[Endpoint], EngineClient], deadline: Deadline
) -> Endpoint:
    grace_period = GracePeriod(deadline)
    relay = LogRelay(api, FETCH, _show_progress)

    def look() -> Endpoint | Waiting:
        service = _viable_service(api, owner, deadline)
        pods = objects.pods_of(api, owner, "service", deadline)
        live = [pod for pod in pods if diagnosis.is_live(pod)]
        for pod in live[:1]:  # The other replicas would say much the same.
            if diagnosis.has_begun(pod, FETCH):
                relay.catch_up(pod, deadline)
        problem = _worst_problem(api, service, pods, deadline)
        if grace_period.is_exhausted_by(problem) and problem:
            raise _error_for(api, problem)
        if subject := _unfinished(service, live):
            return Waiting(subject)
        status = service["status"]
        url = (status if api.settings.access == "ingress" else status.get("address", {})).get("url")
        if not url:
            return Waiting("KServe to give the service an address")
        endpoint = Endpoint(url=url, model=owner.name)
        # Ready only means that /health answers, which it can do while generation hangs.
        seconds = min(_PING_SECONDS, max(1, deadline.remaining_seconds))
        try:
            blocking(ping_once(client_for(endpoint), seconds))
        except UnreachableError as error:
            if "no endpoints" in error.message:  # The Service is a moment behind its pods.
                raise
            hint = "if this lasts, a network policy may be keeping Corral out"
            return Waiting(f"an answer ({error.message.rstrip('.')}; {hint})")
        return endpoint

    try:
        return objects.poll(api, look, deadline)
    except DeadlineError as error:
        raise DeadlineError(error.message, error.remedy, server_log_tail(api, owner)) from error


def server_log_tail(api: Api, owner: AttemptRef) -> list[str]:
    try:
        pods = objects.pods_of(api, owner, "service", Deadline(TAIL_SECONDS))
    except CorralError as error:
        return [f"(The log cannot be read. {error.message})"]
    return excerpt(log_tail(api, pods[0]["metadata"]["name"], SERVER)) if pods else []


def replicas_of(service: Object) -> int:
    return max(1, int(service["spec"]["predictor"].get("minReplicas", 1)))


def _show_progress(line: str) -> None:
    if not document_in(line):
        log.info("%s: %s", FETCH, line)


def _age_seconds(found: Object) -> float:
    created_at = datetime.fromisoformat(found["metadata"]["creationTimestamp"])
    return max(0.0, (datetime.now(UTC) - created_at).total_seconds())


def _error_for(api: Api, problem: Problem) -> CorralError:
    return problem.error(log_tail(api, problem.pod, problem.container, previous="true"))


def _viable_service(api: Api, owner: AttemptRef, deadline: Deadline) -> Object:
    service = api.get(SERVICE, owner.name, deadline)
    if not service or objects.is_being_deleted(service) or objects.owner_of(service) != owner:
        raise PermanentError(
            f"The InferenceService {owner.name} was deleted while Corral waited for it.",
            "Find out who deletes services in this namespace, then submit again.",
        )
    # KServe says this only of a template that leaves the server to one of its runtimes.
    model = service.get("status", {}).get("modelStatus", {})
    if model.get("transitionStatus") == "InvalidSpec":
        reason = model.get("lastFailureInfo", {}).get("message", "it gives no reason")
        raise PermanentError(
            f"KServe finds the InferenceService {owner.name} invalid: {reason.rstrip('.')}.",
            RENDER,
        )
    return service


def _worst_problem(
    api: Api, service: Object, pods: list[Object], deadline: Deadline
) -> Problem | None:
    problems = [
        refusal_in(_cause(service), "the model server", replicas_of(service)),
        *(diagnosis.server_problem(pod) or objects.stuck_mount(api, pod, deadline) for pod in pods),
    ]
    return min(filter(None, problems), key=lambda each: each.patience_seconds, default=None)


def _cause(service: Object) -> str:
    """`Ready` would say only that there is no Ingress yet."""
    predictor = diagnosis.condition(service, "PredictorReady")
    return "" if predictor.get("status") == "True" else str(predictor.get("message", ""))


def _unfinished(service: Object, pods: list[Object]) -> str:
    """What is still to come. The pods are asked first, as the service's status lags behind."""
    cause = _cause(service).rpartition("is forbidden: ")[2].rstrip(".")
    reason = cause and f" ({cause})"
    if starting := [pod for pod in pods if not diagnosis.is_ready(pod)]:
        return diagnosis.progress(starting[0])
    if len(pods) < replicas_of(service):
        return f"KServe to create the pods{reason}"
    return "" if diagnosis.is_ready(service) else f"KServe to call the service ready{reason}"
