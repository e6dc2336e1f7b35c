"""Why a pod does not exist, and whether it ever will.

No controller marks a refusal as final: each tries again for ever. Only the message tells.
"""

import logging
import re

from corral.basics.clock import Deadline
from corral.basics.documents import merged
from corral.basics.errors import RefusedError, TransientError
from corral.basics.remedies import FP8, Remedy
from corral.clusters.kserve.api import POD, RENDER, Api, ForbiddenError, Object, parse_quantity
from corral.clusters.kserve.diagnosis import SERVER, SETTLING_SECONDS, Problem

_PASSING = re.compile(
    r"failed calling webhook|status unknown for quota|already exists|object has been modified"
)
_OVER_QUOTA = re.compile(r"exceeded quota: .*requested: (\S+), used: \S+, limited: (\S+)")
# A sign, its remedy, and for how many seconds it may last. The first that matches holds.
_FINAL = (
    (r"violates PodSecurity", "Give the template's containers the security contexts named.", 0),
    (r"error looking up service account", "Run `kubectl apply -k ops/base`.", SETTLING_SECONDS),
    (r"failed quota: .*must specify", Remedy("State those resources. ", RENDER), 0),
    (r"(maximum|minimum) \S+ usage per", "Widen the namespace's LimitRange, or ask for less.", 0),
    (r"is invalid: |invalid domain name", RENDER, 0),
    (r"admission webhook .* denied", Remedy("Meet that webhook's rule. ", RENDER), 0),
    (
        r"is forbidden: ",
        Remedy("Ask the cluster's administrator about that rule. ", RENDER),
        SETTLING_SECONDS,
    ),
)
_KSERVES_DEFAULTS = {"cpu": "1", "memory": "2Gi"}

log = logging.getLogger(__name__)


def refusal_in(message: str, subject: str, replicas: int = 1) -> Problem | None:
    """The problem behind a refusal, or None if waiting may help. `subject` is whose pod it is."""
    said = " ".join(message.rpartition("is forbidden: ")[2].split()).rstrip(".")
    cause = f"Kubernetes will not run {subject}: {said}."
    if _PASSING.search(message):
        return None
    if over := _OVER_QUOTA.search(message):
        less = Remedy("Raise the namespace's quota, or ask for less: fewer replicas, or ", FP8, ".")
        return Problem(cause, less, "") if _can_never_fit(over[1], over[2], replicas) else None
    for sign, remedy, seconds in _FINAL:
        if re.search(sign, message):
            return Problem(cause, remedy, "", patience_seconds=seconds)
    return None


def pod_of_service(service: Object) -> Object | None:
    """The pod that KServe will make of a service. None if KServe supplies the server."""
    predictor = service["spec"]["predictor"]
    others = [each for each in predictor.get("containers", []) if each.get("name") != SERVER]
    defaults = {"resources": dict.fromkeys(("requests", "limits"), _KSERVES_DEFAULTS)}
    for server in predictor.get("containers", []):
        if server not in others:
            return {**predictor, "containers": [merged(defaults, server), *others]}
    return None


def try_pod(api: Api, spec: Object, subject: str, replicas: int, deadline: Deadline) -> None:
    """A Job or a service is accepted even if its pods will not be. Only a pod's dry run tells."""
    pod = {"metadata": {"generateName": "corral-dry-run-"}, "spec": spec}
    try:
        # A predictor has fields of KServe's own among those of a pod.
        api.call("POST", api.path(POD), deadline, pod, dryRun="All", fieldValidation="Ignore")
    except ForbiddenError:
        log.warning("Corral may not try out pods here. Apply ops/base again, to catch more early.")
    except (RefusedError, TransientError) as error:
        said = error.message.partition(": ")[2]
        if problem := refusal_in(said, subject, replicas):
            raise RefusedError(problem.cause, problem.remedy) from error


def _can_never_fit(requested: str, limited: str, replicas: int) -> bool:
    """Or else it fits once others have ended."""
    wanted, limits = (
        dict(re.findall(r"([^=,]+)=([\w.]*\w)", each)) for each in (requested, limited)
    )
    return any(
        parse_quantity(wanted.get(name, 0)) * replicas > parse_quantity(limit)
        for name, limit in limits.items()
    )
