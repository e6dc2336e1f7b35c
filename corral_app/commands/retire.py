"""Commands that stop serving a model."""

from typing import Annotated

from cyclopts import Parameter

from corral.registry.registry import Registry
from corral.spec.status import Retired
from corral_app.commands.options import Id, Json
from corral_app.hosting.prefect_server import connect_if_possible
from corral_app.running import INTERRUPTED, actor, conclude, failure_of

Reason = Annotated[str, Parameter(help="Why, for the record.")]
Force = Annotated[
    bool, Parameter(help="Even if it is on a route, which then falls back.", show_default=False)
]


def deactivate(
    submission_id: Id,
    /,
    *,
    reason: Reason = "deactivation requested",
    force: Force = False,
    json: Json = False,
    registry: Registry,
) -> int:
    """Stop serving a model and free its GPUs, but keep its weights."""
    return _retire(registry, "inactive", submission_id, reason, force, json)


def teardown(
    submission_id: Id,
    /,
    *,
    reason: Reason = "teardown requested",
    force: Force = False,
    json: Json = False,
    registry: Registry,
) -> int:
    """Remove a model's service and weights, whatever its status. Its record stays."""
    return _retire(registry, "torndown", submission_id, reason, force, json)


def _retire(
    registry: Registry, to: Retired, submission_id: str, reason: str, force: bool, json: bool
) -> int:
    """Through its flow, so that it shows in the history; or without, if Prefect cannot be had."""
    stages = registry.record(submission_id).stages  # Refuses an unknown id before Prefect starts.
    has_prefect = connect_if_possible()
    from flows import actions, deactivate, teardown

    flow = deactivate.deactivate if to == "inactive" else teardown.teardown
    failure = (
        failure_of(lambda: flow(submission_id, reason, actor(), force)) if has_prefect else None
    )
    # A Prefect that answers may still take no run, as when its own database is down.
    if failure != INTERRUPTED and registry.record(submission_id).stages == stages:
        failure = failure_of(
            lambda: actions.retire(registry, submission_id, to, actor(), reason, force=force)
        )
    if failure and failure.kind == "refused":
        raise failure.to_error()
    return conclude(registry.record(submission_id), failure, json=json)
