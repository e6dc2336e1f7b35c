"""A service that is up: its pulse, restarting it, and resizing it."""

from contextlib import closing
from datetime import UTC, datetime

from corral.basics.clock import Deadline
from corral.basics.errors import PermanentError, TransientError, UnreachableError
from corral.basics.remedies import Command, Remedy
from corral.clusters.cluster import Pulse
from corral.clusters.kserve import diagnosis, objects
from corral.clusters.kserve.access import open_engine
from corral.clusters.kserve.api import POD, SERVICE, Api, Object
from corral.engines.engine import Endpoint
from corral.spec.plan import Owner

_METRICS_SECONDS = 5


def pulse(
    api: Api, owner: Owner, endpoint: Endpoint, timeout_seconds: float, start_seconds: float
) -> Pulse:
    pods = objects.pods_of(api, owner, "service", Deadline(timeout_seconds))
    pods = [pod for pod in pods if diagnosis.is_live(pod)]
    if not any(map(diagnosis.is_ready, pods)):
        return _of_unready(pods, start_seconds)
    with closing(open_engine(api, endpoint)) as engine:
        before = engine.tokens_generated(min(_METRICS_SECONDS, timeout_seconds))
        try:
            engine.ping(timeout_seconds)
        except UnreachableError as error:
            return Pulse(state="unreachable", message=error.message)
        except TransientError as error:
            if before is None:
                return Pulse(state="silent", message=error.message)
            is_busy = engine.tokens_generated(_METRICS_SECONDS) not in (None, before)
            return Pulse(state="busy" if is_busy else "failing", message=error.message)
    return Pulse(state="healthy")


def restart(api: Api, owner: Owner, deadline: Deadline) -> None:
    for pod in objects.pods_of(api, owner, "service", deadline):
        api.delete(POD, pod, deadline)


def scale(api: Api, owner: Owner, replicas: int, deadline: Deadline) -> None:
    """Both bounds, so that an autoscaler has no choice. A changed label would replace the pods."""
    if not api.find(SERVICE, deadline, labelSelector=objects.selector_for(owner, "service")):
        raise PermanentError(
            f"The InferenceService {owner.name} is gone.", Remedy("Run ", Command("reconcile"), ".")
        )
    bounds = {"minReplicas": replicas, "maxReplicas": replicas}
    api.call("PATCH", api.path(SERVICE, owner.name), deadline, {"spec": {"predictor": bounds}})


def _of_unready(pods: list[Object], start_seconds: float) -> Pulse:
    """A pod that lacks a node, an image or its weights is no verdict on the model."""
    for pod in pods:
        problem = diagnosis.server_problem(pod)
        if problem and problem.container == diagnosis.SERVER:
            return Pulse(state="failing", message=problem.cause)
        since = diagnosis.running_since(pod)
        if since and (datetime.now(UTC) - since).total_seconds() > start_seconds:
            message = f"Pod {pod['metadata']['name']} runs, and is not ready."
            return Pulse(state="failing", message=message)
    subject = diagnosis.progress(pods[0]) if pods else "a pod"
    return Pulse(state="starting", message=f"Waiting for {subject}.")
