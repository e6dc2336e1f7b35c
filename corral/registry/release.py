"""The rule for giving up a submission's weights. When in doubt, it deletes nothing."""

from contextlib import suppress

from corral.basics.clock import Deadline
from corral.basics.errors import CorralError
from corral.registry.attempt import AddSecrets, Attempt
from corral.registry.registry import Registry
from corral.spec.plan import Plan
from corral.spec.settings.cluster import ClusterSettings
from corral.spec.status import FINAL
from corral.weights.scratch import sweep_scratch
from corral.weights.stored import StoredSet

DELETED = "deleted the weights"


def release_weights(
    registry: Registry, ended: Attempt, add_secrets: AddSecrets, deadline: Deadline
) -> str:
    """Give up an ended attempt's weights, and say what became of them."""
    if ended.plan is None:
        return "no weights were staged"
    if not (ended.is_current and ended.status in FINAL):
        return "the weights are kept for a redeploy"
    plans = [ended.plan.replace(weights=each) for each in ended.plan.weights.stored_sets]
    own, *_ = [_release(registry, ended, plan, add_secrets, deadline) for plan in plans]
    return own


def _release(
    registry: Registry, ended: Attempt, plan: Plan, add_secrets: AddSecrets, deadline: Deadline
) -> str:
    references = registry.references

    def copy_of(attempt: Attempt) -> StoredSet:
        return StoredSet.of(plan, add_secrets(attempt.initial_settings.needing("store")))

    references.drop(plan.weights.digest, ended.owner.submission_id)
    sweep_scratch()  # This machine's copies go first, since they need no keys and fill its disk.
    cached = StoredSet.of(plan, ended.initial_settings.settings).cached()
    references.delete_if_unused(cached, deadline)
    stored = copy_of(ended)
    served_elsewhere: set[str] = set()
    with suppress(CorralError):
        users = references.users(stored.digest)
        if all(stored.is_apart_from(copy_of(registry.attempt(user))) for user in users):
            served_elsewhere = users
    if references.delete_if_unused(stored, deadline, served_elsewhere):
        return DELETED
    return "another submission uses the same weights"


def sweep_weights(
    registry: Registry, place: ClusterSettings, digest: str, deadline: Deadline
) -> bool:
    """Delete a set that `reconcile` found unused, unless it has found a user since."""
    # A run that was taken for dead can wake, and take a reference after its own cleanup.
    for user in registry.references.users(digest):
        record = registry.record(user)
        if record.status in FINAL and not record.cleanup_pending:
            registry.references.drop(digest, user)
    stored = StoredSet(place.store, registry.installation, digest)
    registry.references.delete_if_unused(stored.cached(), deadline)
    return registry.references.delete_if_unused(stored, deadline)
