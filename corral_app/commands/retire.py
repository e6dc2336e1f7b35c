"""Commands that stop serving a model."""

from functools import partial
from typing import Annotated

from cyclopts import Parameter

from corral.registry.registry import Registry
from corral.spec.status import Retired
from corral_app.commands.options import Id, Json
from corral_app.hosting.prefect_server import connect_if_possible
from corral_app.running import actor, conclude, failure_of

Reason = Annotated[str, Parameter(help="Why, for the record.")]


def deactivate(
    submission_id: Id,
    /,
    *,
    reason: Reason = "deactivation requested",
    json: Json = False,
    registry: Registry,
) -> int:
    """Stop serving a model and free its GPUs, but keep its weights."""
    return _retire(registry, "inactive", submission_id, reason, json)


def teardown(
    submission_id: Id,
    /,
    *,
    reason: Reason = "teardown requested",
    json: Json = False,
    registry: Registry,
) -> int:
    """Remove a model's service and weights, whatever its status. Its record stays."""
    return _retire(registry, "torndown", submission_id, reason, json)


def _retire(registry: Registry, to: Retired, submission_id: str, reason: str, json: bool) -> int:
    """Through its flow, so that it shows in the history; or without, if Prefect cannot be had."""
    registry.attempt(submission_id)  # Refuse an unknown id before Prefect starts.
    has_prefect = connect_if_possible()
    from flows import actions, deactivate, teardown

    flow = deactivate.deactivate if to == "inactive" else teardown.teardown
    retire = flow if has_prefect else partial(actions.retire, registry, to=to)
    failure = failure_of(lambda: retire(submission_id, actor=actor(), reason=reason))
    if failure and failure.kind == "refused":
        raise failure.to_error()
    return conclude(registry.record(submission_id), failure, json=json)
