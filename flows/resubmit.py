"""A new submission from an old one."""

from collections.abc import Mapping
from typing import Any

from prefect.runtime import flow_run

from blocks.saved import refreshed, snapshot_of
from corral.registry.attempt import Attempt, SettingsSnapshot
from corral.registry.lifecycle import Lifecycle
from corral.registry.registry import Registry
from corral.spec.changes import Change, changed, nested
from flows.pipeline import deploying_flow, run_pipeline
from tasks.runtime.events import lifecycle_of


@deploying_flow(name="resubmit")
def resubmit(
    submission_id: str,
    changes: list[Change] = [],  # noqa: B006  (The form needs a list; it is never changed.)
    cluster: str = "",
    actor: str = "operator",
) -> str:
    """Submit a model again under a new id. Weights that the store has are not fetched again.

    Args:
        submission_id: The submission to copy. It stays as it is.
        changes: The settings that should differ.
        cluster: Another cluster's name. Empty means the same cluster.
        actor: Who is asking, for the record.
    """
    snapshot = snapshot_of(cluster) if cluster else None
    key = f"run {flow_run.id}"
    return run_pipeline(
        Registry(),
        submit_again(
            lifecycle_of(Registry()), submission_id, nested(changes), snapshot, actor, key
        ),
    )


def submit_again(
    lifecycle: Lifecycle,
    submission_id: str,
    changes: Mapping[str, Any],
    snapshot: SettingsSnapshot | None,
    actor: str,
    idempotency_key: str | None = None,
) -> Attempt:
    original = lifecycle.registry.attempt(submission_id)
    return lifecycle.submit(
        changed(original.submission, changes),
        snapshot or refreshed(original),
        actor,
        f"resubmitted from {submission_id}",
        idempotency_key,
    )
