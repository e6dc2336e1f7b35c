"""The rule for giving up a submission's weights. When in doubt, it deletes nothing."""

from contextlib import suppress
from typing import Literal

from corral.basics.clock import Deadline
from corral.basics.errors import CorralError
from corral.registry.attempt import Attempt, SettingsOf
from corral.registry.registry import Registry
from corral.spec.settings.cluster import ClusterSettings
from corral.spec.status import FINAL
from corral.weights.stored import StoredSet

Outcome = Literal[
    "deleted the weights",
    "no weights were staged",
    "the weights are kept for a redeploy",
    "another submission uses the same weights",
]


def release_weights(
    registry: Registry, ended: Attempt, settings_of: SettingsOf, deadline: Deadline
) -> Outcome:
    if ended.plan is None:
        return "no weights were staged"
    if not (ended.is_current and ended.status in FINAL):
        return "the weights are kept for a redeploy"
    stored, references = StoredSet.of(ended.plan, settings_of(ended)), registry.references
    references.drop(stored.digest, ended.owner.submission_id)
    served_elsewhere = set()
    for user in references.users(stored.digest):
        with suppress(CorralError):
            theirs = StoredSet.of(ended.plan, settings_of(registry.attempt(user)))
            if stored.is_apart_from(theirs):
                served_elsewhere.add(user)
                continue
        break
    if references.delete_if_unused(stored, deadline, served_elsewhere):
        return "deleted the weights"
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
    return registry.references.delete_if_unused(stored, deadline)
