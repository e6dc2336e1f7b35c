"""The pods of an InferenceService: listing them, and changing their number."""

from collections.abc import Collection

from corral.basics.clock import Deadline
from corral.basics.errors import PermanentError
from corral.basics.remedies import Command, Remedy
from corral.clusters.cluster import Replica
from corral.clusters.kserve import diagnosis, objects
from corral.clusters.kserve.api import POD, SERVICE, Api, Object
from corral.clusters.kserve.objects import INSTALLATION, ROLE, Waiting
from corral.spec.plan import AttemptRef

_GOES_FIRST = {"metadata": {"annotations": {"controller.kubernetes.io/pod-deletion-cost": "-1"}}}
# Under the first, which 0.1 gave its services, one with no pod ready shows as ready.
_OLD_FIRST = {"maxSurge": 0, "maxUnavailable": 1}
_NEW_FIRST = {"maxSurge": 1, "maxUnavailable": 0}


def list_replicas(
    api: Api, installation: str, deadline: Deadline, owner: AttemptRef | None
) -> dict[AttemptRef, list[Replica]]:
    of_all = f"{INSTALLATION}={installation},{ROLE}=service"
    selector = objects.selector_for(owner, "service") if owner else of_all
    found: dict[AttemptRef, list[Replica]] = {}
    for pod in filter(diagnosis.is_live, api.find(POD, deadline, labelSelector=selector)):
        if its_owner := objects.owner_of(pod):
            url = None if api.settings.access == "ingress" else _url_of(pod)
            replica = Replica(
                name=pod["metadata"]["name"], is_ready=diagnosis.is_ready(pod), url=url
            )
            found.setdefault(its_owner, []).append(replica)
    return found


def resize(
    api: Api, owner: AttemptRef, count: int, leaving: Collection[str], deadline: Deadline
) -> None:
    """Set both bounds, so an autoscaler has no choice. A new label would replace the pods."""
    services = api.find(SERVICE, deadline, labelSelector=objects.selector_for(owner, "service"))
    if not services:
        remedy = Remedy("Run ", Command("reconcile"), ".")
        raise PermanentError(f"The InferenceService {owner.name} is gone.", remedy)
    predictor = services[0]["spec"]["predictor"]
    before = predictor.get("minReplicas", 1)
    for pod in objects.pods_of(api, owner, "service", deadline) if count else ():
        if (name := pod["metadata"]["name"]) in leaving and count < before:
            api.call("PATCH", api.path(POD, name), deadline, _GOES_FIRST, (404,))
        elif name in leaving:
            api.delete(POD, pod, deadline)
    if count != before:
        change: Object = {"minReplicas": count, "maxReplicas": count}
        if predictor.get("deploymentStrategy", {}).get("rollingUpdate") == _OLD_FIRST:
            change["deploymentStrategy"] = {"rollingUpdate": _NEW_FIRST}
        api.call("PATCH", api.path(SERVICE, owner.name), deadline, {"spec": {"predictor": change}})

    def look() -> bool | Waiting:
        pods = objects.pods_of(api, owner, "service", deadline)
        stopping = [pod for pod in pods if not count or objects.is_being_deleted(pod)]
        if len(pods) > count or stopping:
            return Waiting(f"a pod of {owner.name} to stop")
        return True

    if leaving or count < before or not count:
        objects.poll(api, look, deadline)


def _url_of(pod: Object) -> str | None:
    """KServe's service leads to the first port of the first container, 8080 unless it is named."""
    port = pod["spec"]["containers"][0].get("ports", [{"containerPort": 8080}])[0]["containerPort"]
    host = pod.get("status", {}).get("podIP")
    return host and f"http://{f'[{host}]' if ':' in host else host}:{port}"
