"""Each action on a submission, written once. Commands, routes, forms and schedules all call these.

An action that makes an attempt leaves it pending. Its caller then runs the pipeline, or has a
worker do so with `queue_deploy`. An action that ends one goes on to clean up after it.
"""

import threading
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from pydantic import SecretStr

from blocks.hub_tokens import keep_hub_token
from blocks.saved import with_secrets
from blocks.server import prefect_errors, require_answer
from corral.basics.clock import Deadline
from corral.basics.errors import ConflictError, CorralError, DeadlineError, Failure, PermanentError
from corral.basics.home import is_nearly_full
from corral.preflight.access import as_seen_by
from corral.preflight.origins import moves_since, require_within_bounds
from corral.recovery.liveness import hand_over
from corral.registry.attempt import SettingsSnapshot
from corral.registry.registry import Registry
from corral.spec.changes import at_same_commit, changed
from corral.spec.plan import AttemptRef, Plan
from corral.spec.status import Retired
from corral.spec.submission import Submission
from corral.weights.stored import StoredSet
from flows.cleanup import clean, cleanup
from tasks.runtime.launch import is_on_worker, launch
from tasks.runtime.logs import log, relaying_logs
from tasks.runtime.policies import cluster_now, follow_saved
from tasks.runtime.run import Run, lifecycle_of

_queueing = threading.Lock()  # Prefect on SQLite copes badly with runs created all at once.


def submit(
    registry: Registry,
    submission: Submission,
    cluster: SettingsSnapshot,
    actor: str,
    reason: str = "submitted",
    key: str | None = None,
    *,
    by_developer: bool = False,
    is_private: bool = False,
) -> AttemptRef:
    """Register a pending submission. Repeats with one `key` make one submission."""
    if submission.confined:
        developer = submission.developer_uid if by_developer else None
        require_within_bounds(submission, as_seen_by(cluster.settings, developer))
    follow_saved(registry, [cluster.settings.name])  # A file must not replace what is saved.
    lifecycle = lifecycle_of(registry)
    attempt = lifecycle.submit(
        submission, cluster, actor, reason, key, by_developer=by_developer, is_private=is_private
    )
    return attempt.owner


def resubmit(
    registry: Registry,
    submission_id: str,
    changes: Mapping[str, Any],
    cluster: SettingsSnapshot | None,
    actor: str,
    key: str | None = None,
    *,
    keep_commit: bool = False,
    by_developer: bool = False,
    hub_token: SecretStr | None = None,
) -> AttemptRef:
    """If the branch has moved, this is another model, and its history says so.

    What a developer submitted stays under their grants, whoever submits it again for them.
    What was private stays so.
    """
    original = registry.attempt(submission_id)
    submission, reason = changed(original.submission, changes), f"resubmitted from {submission_id}"
    cluster = cluster or cluster_now(registry, original)
    by_developer = by_developer or original.developer == submission.developer_uid
    if keep_commit:
        submission = at_same_commit(submission, original.plan)
    elif original.plan:
        with suppress(CorralError):  # Preflight reports it.
            developer = submission.developer_uid if by_developer else None
            own = as_seen_by(with_secrets(cluster.needing("hub", "store")), developer, hub_token)
            if move := " and ".join(moves_since(original.plan, submission, own)):
                log.warning(
                    "%s since %s. From the Hub, --keep-commit keeps it.", move, submission_id
                )
                reason += f"; {move}"
    is_private = registry.record(submission_id).visibility == "private"
    return submit(
        registry,
        submission,
        cluster,
        actor,
        reason,
        key,
        by_developer=by_developer,
        is_private=is_private,
    )


def redeploy(
    registry: Registry, submission_id: str, actor: str, *, by_developer: bool = False
) -> AttemptRef:
    earlier = registry.attempt(submission_id)
    if earlier.is_judge:
        raise ConflictError(f"{submission_id} is a judge.", "The next evaluation starts it again.")
    plan, before, cluster = earlier.plan, earlier.initial_settings, cluster_now(registry, earlier)
    # Weights stay where they were put, unless only the cluster's present store has them.
    is_same = cluster.settings.store == before.settings.store
    if not (is_same or (plan and _holds(cluster, plan) and not _holds(before, plan))):
        cluster = cluster.with_store_of(before)
    lifecycle = lifecycle_of(registry)
    return lifecycle.redeploy(submission_id, cluster, actor, by_developer=by_developer).owner


def queue_deploy(
    registry: Registry,
    owner: AttemptRef,
    *,
    hub_token: SecretStr | None = None,
    will_be_repeated: bool = False,
) -> None:
    """Asking twice makes one run. With none, the attempt fails, unless it will be asked again."""
    try:
        with _queueing:
            attempt = registry.attempt(owner.submission_id, owner.attempt)
            if attempt.run_id is None and attempt.status == "pending":
                if hub_token:
                    keep_hub_token(registry, owner, hub_token)
                run_id = launch("deploy/submitted", attempt, once=True, attempt=owner.attempt)
                registry.claim(owner, run_id)
    except CorralError as error:
        if not will_be_repeated:
            fail(registry, owner, Failure.of(error), queue=False)
        raise


def requeue(registry: Registry, owner: AttemptRef, run_id: str, tries: int) -> bool:
    """Queue the next try of a deploy whose run was killed. False if that is no longer due.

    It is a new run, so that the old one can neither go on nor fail the attempt if it wakes.
    """
    with suppress(DeadlineError), registry.working_on(owner, Deadline(1)):
        attempt = registry.attempt(owner.submission_id, owner.attempt)
        if attempt.is_live and (attempt.status, attempt.run_id) == ("pending", run_id):
            queued = launch(
                "deploy/submitted", attempt, once=True, tries=tries + 1, attempt=owner.attempt
            )
            hand_over(registry, owner, queued)
            message = f"Its run was killed. Try {tries + 1} is queued, and adopts what is there."
            registry.journal.write(owner.submission_id, "WARNING", message)
            return True
    return False


def fail(
    registry: Registry, owner: AttemptRef, failure: Failure, *, queue: bool | None = None
) -> bool:
    """Fail an attempt, and clean up after it. False if it was no longer pending."""
    if has_failed := lifecycle_of(registry).fail(owner, failure):
        clean_up(registry, owner, queue=queue)
    return has_failed


def retire(
    registry: Registry,
    which: str | AttemptRef,
    to: Retired,
    actor: str,
    reason: str,
    failure: Failure | None = None,
    queue: bool | None = None,
    force: bool = False,
) -> Failure | None:
    """Deactivate or tear down a submission; or one attempt, unless it has been redeployed since."""
    name = which if isinstance(which, str) else which.submission_id
    attempt_id = None if isinstance(which, str) else which.attempt
    ended = lifecycle_of(registry).retire(name, to, actor, reason, attempt_id, failure, force=force)
    return clean_up(registry, ended.owner, queue=queue)


def clean_up(registry: Registry, owner: AttemptRef, *, queue: bool | None = None) -> Failure | None:
    """On a worker if `queue`, which by default is so for a worker's own runs; or else here.

    If Prefect cannot take a run, the stages run without one. After a failure, which is returned,
    the record's `cleanup_pending` stays set.
    """
    try:
        if is_nearly_full():
            raise PermanentError("The disk is nearly full.")
        require_answer()
        if is_on_worker() if queue is None else queue:
            # Not linked: the server cancels the children of a cancelled run.
            attempt = registry.attempt(owner.submission_id, owner.attempt)
            launch("cleanup/cleanup", attempt, attempt=owner.attempt)
            return None
        with prefect_errors():
            state = cleanup(owner.submission_id, owner.attempt, return_state=True)
        error = state.result(raise_on_failure=False)
        return Failure.of(error) if error else None
    except CorralError as error:
        log.warning("%s Cleaning up without a Prefect run.", error.message)
    try:
        with relaying_logs(partial(registry.journal.write, owner.submission_id)):
            clean(Run(registry, owner))
    except CorralError as error:
        return Failure.of(error)
    return None


def _holds(cluster: SettingsSnapshot, plan: Plan) -> bool:
    with suppress(CorralError):
        return all(each.manifest() for each in StoredSet.all_of(plan, with_secrets(cluster)))
    return False
