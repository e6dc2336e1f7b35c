"""Carrying out the repairs that need no Prefect. Each checks again, as it acts, that it is due."""

from corral.basics.clock import Deadline
from corral.basics.errors import ConflictError, CorralError, Failure, TransientError
from corral.clusters.cluster import open_cluster
from corral.registry.lifecycle import Lifecycle
from corral.registry.registry import Registry
from corral.spec.plan import Owner
from corral.spec.settings.cluster import ClusterSettings
from corral.spec.status import FINAL
from corral.weights.stored import StoredSet

ACTOR = "reconcile"


def fail(lifecycle: Lifecycle, owner: Owner, reason: str) -> bool:
    again = "redeploy" if _is_redeploy(lifecycle, owner) else "resubmit"
    remedy = f"`corral {again} {owner.submission_id}` tries again."
    return lifecycle.fail(owner, Failure.of(TransientError(reason, remedy)))


def deactivate(lifecycle: Lifecycle, owner: Owner, reason: str) -> bool:
    name = owner.submission_id
    if lifecycle.registry.attempt(name).status != "deployed":
        return False
    failure = Failure.of(CorralError(reason, f"`corral redeploy {name}` serves it again."))
    try:
        lifecycle.deactivate(name, ACTOR, reason, only_attempt=owner.attempt, failure=failure)
    except ConflictError:
        return False
    return True


def remove_uploader(place: ClusterSettings, owner: Owner) -> bool:
    return open_cluster(place).delete_uploader(owner, _deadline(place))


def remove_service(place: ClusterSettings, owner: Owner) -> bool:
    return open_cluster(place).delete_service(owner, _deadline(place))


def remove_weights(registry: Registry, place: ClusterSettings, digest: str) -> bool:
    # A run that was taken for dead can wake, and take a reference after its own cleanup.
    for user in registry.references.users(digest):
        record = registry.record(user)
        if record.status in FINAL and not record.cleanup_pending:
            registry.references.drop(digest, user)
    stored = StoredSet(place.store, registry.installation, digest)
    return registry.references.delete_if_unused(stored, _deadline(place))


def _is_redeploy(lifecycle: Lifecycle, owner: Owner) -> bool:
    return lifecycle.registry.attempt(owner.submission_id, owner.attempt).is_redeploy


def _deadline(place: ClusterSettings) -> Deadline:
    return Deadline(place.policy.deadlines.cleanup_seconds)
