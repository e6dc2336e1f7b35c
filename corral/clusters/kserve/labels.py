"""The labels that say whose an object is. Corral touches nothing without all of them."""

from typing import Literal

from corral.clusters.kserve.api import Object
from corral.spec.plan import Owner

Role = Literal["uploader", "service"]

INSTALLATION = "corral/installation"
ROLE = "corral/role"
_OWNER = {
    "installation": INSTALLATION,
    "submission_id": "corral/submission",
    "attempt": "corral/attempt",
}


def labels_for(owner: Owner, role: Role) -> dict[str, str]:
    return {label: getattr(owner, field) for field, label in _OWNER.items()} | {ROLE: role}


def selector_for(owner: Owner, role: Role) -> str:
    return ",".join(f"{label}={value}" for label, value in labels_for(owner, role).items())


def owner_of(found: Object) -> Owner | None:
    labels = found["metadata"].get("labels") or {}
    if not all(label in labels for label in _OWNER.values()):
        return None
    return Owner(**{field: labels[label] for field, label in _OWNER.items()})
