"""Creating an InferenceService, and waiting until it really answers."""

from contextlib import closing

from corral.basics.clock import Deadline
from corral.basics.errors import CorralError, DeadlineError, PermanentError
from corral.clusters.kserve import diagnosis
from corral.clusters.kserve.access import open_engine
from corral.clusters.kserve.api import SERVICE, Api, Object
from corral.clusters.kserve.objects import Patience, Waiting, ensure, pods_of, poll, still_there
from corral.engines.engine import Endpoint
from corral.spec.plan import Owner

_PING_SECONDS = 60
_LOG_SECONDS = 5
_LOG_LINES = 1000


def start_service(api: Api, owner: Owner, body: Object, deadline: Deadline) -> Endpoint:
    created, patience = ensure(api, SERVICE, body, deadline), Patience(deadline)
    pods: list[Object] = []

    def look() -> Endpoint | Waiting:
        service = _require_viable(owner, still_there(api, SERVICE, created, deadline))
        pods[:] = pods_of(api, owner, "service", deadline)
        problems = filter(None, map(diagnosis.server_problem, pods))
        problem = min(problems, key=lambda each: each.patience_seconds, default=None)
        if patience.is_exhausted_by(problem) and problem:
            raise problem.error(_log_tail(api, problem.pod, problem.container, previous="true"))
        if subject := _unfinished(service, [pod for pod in pods if diagnosis.is_live(pod)]):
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
        return poll(api, look, deadline)
    except DeadlineError as error:
        tail = _log_tail(api, pods[0]["metadata"]["name"], diagnosis.SERVER) if pods else []
        raise DeadlineError(error.message, error.remedy, diagnosis.excerpt(tail)) from None


def server_log_tail(api: Api, owner: Owner) -> list[str]:
    try:
        pods = pods_of(api, owner, "service", Deadline(_LOG_SECONDS))
    except CorralError as error:
        return [f"(The log cannot be read. {error.message})"]
    name = pods[0]["metadata"]["name"] if pods else ""
    return diagnosis.excerpt(_log_tail(api, name, diagnosis.SERVER)) if name else []


def _require_viable(owner: Owner, service: Object | None) -> Object:
    if service is None:
        raise PermanentError(
            f"The InferenceService {owner.name} was deleted while Corral waited for it.",
            "Find out who deletes services in this namespace, then submit again.",
        )
    # Of KServe's verdicts only this one is final. `BlockedByFailedLoad` can revert.
    model = service.get("status", {}).get("modelStatus", {})
    if model.get("transitionStatus") == "InvalidSpec":
        reason = model.get("lastFailureInfo", {}).get("message", "it gives no reason")
        raise PermanentError(
            f"KServe finds the InferenceService {owner.name} invalid: {reason.rstrip('.')}.",
            "Correct the cluster's settings or template; `corral render` shows the result.",
        )
    return service


def _unfinished(service: Object, pods: list[Object]) -> str:
    """What is still to come. The pods are asked first, as the service's status lags behind."""
    ready = diagnosis.condition(service, "Ready")
    reason = f" ({ready['message'].rstrip('.')})" if ready.get("message") else ""
    if starting := [pod for pod in pods if not diagnosis.is_ready(pod)]:
        return diagnosis.progress(starting[0])
    if len(pods) < max(1, service["spec"]["predictor"].get("minReplicas", 1)):
        return f"KServe to create the pods{reason}"
    return "" if ready.get("status") == "True" else f"KServe to call the service ready{reason}"


def _log_tail(api: Api, pod: str, container: str, **query: str) -> list[str]:
    if not container:
        return []
    query |= {"container": container, "tailLines": str(_LOG_LINES)}
    try:
        return api.log(pod, Deadline(_LOG_SECONDS), **query)
    except CorralError as error:
        return [f"(The log cannot be read. {error.message})"]
