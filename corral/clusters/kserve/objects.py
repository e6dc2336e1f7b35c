"""Creating, awaiting and removing what Corral owns, in ways that can all be repeated."""

import logging
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, TypeVar

from corral.basics.clock import Deadline
from corral.basics.errors import PermanentError, TransientError
from corral.basics.remedies import Command, Remedy
from corral.clusters.kserve.api import EVENT, JOB, POD, SERVICE, Api, Kind, Object
from corral.clusters.kserve.diagnosis import Problem, has_begun, mount_problem
from corral.spec.plan import AttemptRef

# These labels say whose an object is. Corral touches nothing without all of them.
Role = Literal["uploader", "service"]

INSTALLATION = "corral/installation"
ROLE = "corral/role"
_OWNER = {
    "installation": INSTALLATION,
    "submission_id": "corral/submission",
    "attempt": "corral/attempt",
}


def labels_for(owner: AttemptRef, role: Role) -> dict[str, str]:
    return {label: getattr(owner, field) for field, label in _OWNER.items()} | {ROLE: role}


def selector_for(owner: AttemptRef, role: Role) -> str:
    return ",".join(f"{label}={value}" for label, value in labels_for(owner, role).items())


def owner_of(found: Object) -> AttemptRef | None:
    labels = found["metadata"].get("labels") or {}
    if not all(label in labels for label in _OWNER.values()):
        return None
    return AttemptRef(**{field: labels[label] for field, label in _OWNER.items()})


KINDS: dict[Role, Kind] = {"uploader": JOB, "service": SERVICE}

Result = TypeVar("Result")
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Waiting:
    subject: str
    """Words to follow "waiting for"."""


def poll(api: Api, look: Callable[[], Result | Waiting], deadline: Deadline) -> Result:
    """Look until there is nothing to wait for, saying each new reason once.

    Pods carry on while the API server is away, so only the deadline ends a wait for it.
    """
    said = set()
    while True:
        try:
            seen = look()
        except TransientError as error:
            seen = Waiting(f"an answer ({error.message.rstrip('.')})")
        if not isinstance(seen, Waiting):
            return seen
        if seen.subject not in said:
            said.add(seen.subject)
            log.info("Waiting for %s.", seen.subject)
        deadline.sleep(api.settings.poll_seconds, seen.subject)


class GracePeriod:
    """Knows for how long a problem has lasted."""

    def __init__(self, deadline: Deadline) -> None:
        self._clock = deadline.clock
        self._since = math.inf

    def is_exhausted_by(self, problem: Problem | None) -> bool:
        if problem is None:
            self._since = math.inf
            return False
        self._since = min(self._since, self._clock.monotonic())
        return self._clock.monotonic() - self._since >= problem.patience_seconds


def ensure(api: Api, kind: Kind, body: Object, deadline: Deadline) -> Object:
    """Create an object, or adopt the one that the same attempt has already created."""
    name = body["metadata"]["name"]

    def look() -> Object | Waiting:
        found = api.create(kind, body, deadline) or api.get(kind, name, deadline)
        if found is None or is_being_deleted(found):
            return Waiting(f"an earlier {kind.name} {name} to go")
        if owner_of(found) != owner_of(body):
            raise name_taken(kind, found)
        return found

    return _poll_once_answered(api, look, deadline)


def remove(api: Api, owner: AttemptRef, role: Role, deadline: Deadline) -> bool:
    """Delete an attempt's Job or service, and wait for its pods. False if there was nothing."""
    kind, selector, existed = KINDS[role], selector_for(owner, role), False

    def look() -> bool | Waiting:
        nonlocal existed
        parents = api.find(kind, deadline, labelSelector=selector)
        pods = pods_of(api, owner, role, deadline)
        existed = existed or bool(parents or pods)
        # A Job deleted through the API with no policy leaves a pod that goes on uploading.
        orphans = [(POD, pod) for pod in pods if not pod["metadata"].get("ownerReferences")]
        for its_kind, found in [*((kind, parent) for parent in parents), *orphans]:
            if not is_being_deleted(found):
                api.delete(its_kind, found, deadline)
        if pods:
            return Waiting(f"pod {pods[0]['metadata']['name']} to stop")
        if parents:
            return Waiting(f"the {kind.name} {parents[0]['metadata']['name']} to go")
        return existed

    return _poll_once_answered(api, look, deadline)


def pods_of(api: Api, owner: AttemptRef, role: Role, deadline: Deadline) -> list[Object]:
    return api.find(POD, deadline, labelSelector=selector_for(owner, role))


def latest_warning(api: Api, found: Object, deadline: Deadline) -> Object:
    selector = f"involvedObject.uid={found['metadata']['uid']},type=Warning"
    events = api.find(EVENT, deadline, fieldSelector=selector)
    return events[-1] if events else {}


def stuck_mount(api: Api, pod: Object, deadline: Deadline) -> Problem | None:
    return None if has_begun(pod) else mount_problem(pod, latest_warning(api, pod, deadline))


def still_there(api: Api, kind: Kind, known: Object, deadline: Deadline) -> Object | None:
    """The object's present state, or None if it was deleted, even if another has its name."""
    found = api.get(kind, known["metadata"]["name"], deadline)
    is_same = found and found["metadata"]["uid"] == known["metadata"]["uid"]
    return found if found and is_same and not is_being_deleted(found) else None


def is_being_deleted(found: Object) -> bool:
    return "deletionTimestamp" in found["metadata"]


def name_taken(kind: Kind, found: Object) -> PermanentError:
    owner = owner_of(found)
    whose = f"attempt {owner.attempt} of installation {owner.installation}" if owner else "others"
    return PermanentError(
        f"The {kind.name} {found['metadata']['name']} already exists, and belongs to {whose}.",
        Remedy(
            "Run ",
            Command("reconcile"),
            " if it is a leftover. Give each installation its own namespace.",
        ),
    )


def _poll_once_answered(
    api: Api, look: Callable[[], Result | Waiting], deadline: Deadline
) -> Result:
    """A cluster that cannot be reached at all is an error now, not a wait until the deadline."""
    first = look()
    return poll(api, look, deadline) if isinstance(first, Waiting) else first
