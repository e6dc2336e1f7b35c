"""Creating an InferenceService, and waiting until it really answers."""

import logging
from contextlib import closing

from corral.basics.clock import Deadline
from corral.basics.errors import CorralError, DeadlineError, PermanentError
from corral.clusters.kserve import diagnosis, objects
from corral.clusters.kserve.access import open_engine
from corral.clusters.kserve.api import RENDER, SERVICE, Api, Object
from corral.clusters.kserve.diagnosis import FETCH, SERVER, Problem
from corral.clusters.kserve.logs import TAIL_SECONDS, LogRelay, log_tail
from corral.clusters.kserve.objects import Patience, Waiting
from corral.clusters.kserve.refusals import refusal_in
from corral.engines.engine import Endpoint
from corral.spec.plan import Owner
from corral.weights.uploader import document_in

_PING_SECONDS = 60

log = logging.getLogger(__name__)


def start_service(api: Api, owner: Owner, body: Object, deadline: Deadline) -> Endpoint:
    created, patience = objects.ensure(api, SERVICE, body, deadline), Patience(deadline)
    relay = LogRelay(api, FETCH, _show_progress)

    def look() -> Endpoint | Waiting:
        service = _require_viable(owner, objects.still_there(api, SERVICE, created, deadline))
        pods = objects.pods_of(api, owner, "service", deadline)
        live = [pod for pod in pods if diagnosis.is_live(pod)]
        for pod in live[:1]:  # The other replicas would say much the same.
            if diagnosis.has_begun(pod, FETCH):
                relay.catch_up(pod, deadline)
        problem = _worst_problem(api, service, pods, deadline)
        if patience.is_exhausted_by(problem) and problem:
            raise problem.error(log_tail(api, problem.pod, problem.container, previous="true"))
        if subject := _unfinished(service, live):
            return Waiting(subject)
        status = service["status"]
        url = (status if api.settings.access == "ingress" else status.get("address", {})).get("url")
        if not url:
            return Waiting("KServe to give the service an address")
        endpoint = Endpoint(url=url, model=owner.name)
        # Ready only means that /health answers, which it can do while generation hangs.
        with closing(open_engine(api, endpoint)) as engine:
            engine.ping(min(_PING_SECONDS, max(1, deadline.remaining_seconds)))
        return endpoint

    try:
        return objects.poll(api, look, deadline)
    except DeadlineError as error:
        raise DeadlineError(error.message, error.remedy, server_log_tail(api, owner)) from error


def server_log_tail(api: Api, owner: Owner) -> list[str]:
    try:
        pods = objects.pods_of(api, owner, "service", Deadline(TAIL_SECONDS))
    except CorralError as error:
        return [f"(The log cannot be read. {error.message})"]
    return diagnosis.excerpt(log_tail(api, pods[0]["metadata"]["name"], SERVER)) if pods else []


def replicas_of(service: Object) -> int:
    return max(1, int(service["spec"]["predictor"].get("minReplicas", 1)))


def _show_progress(line: str) -> None:
    if not document_in(line):
        log.info("%s: %s", FETCH, line)


def _require_viable(owner: Owner, service: Object | None) -> Object:
    if service is None:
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
