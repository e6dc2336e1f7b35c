"""Commands that stop serving a model, or keep `auto-deactivate` from doing so."""

from collections.abc import Sequence
from typing import Annotated

from cyclopts import Parameter

from corral.basics.errors import Failure
from corral.registry.registry import Registry
from corral.spec.ids import as_id
from corral.spec.status import Retired
from corral_app.commands.options import Id, Ids, Json
from corral_app.hosting.prefect_server import connect_if_possible
from corral_app.running import INTERRUPTED, actor, conclude, conclude_all, failure_of
from corral_app.terminal import print_result

Reason = Annotated[str, Parameter(help="Why, for the record.")]
Force = Annotated[
    bool, Parameter(help="Even if it is on a route, which then falls back.", show_default=False)
]


def deactivate(
    *ids: Ids,
    reason: Reason = "deactivation requested",
    force: Force = False,
    json: Json = False,
    registry: Registry,
) -> int:
    """Stop serving models and free their GPUs, but keep their weights."""
    return _retire(registry, "inactive", ids, reason, force, json)


def teardown(
    *ids: Ids,
    reason: Reason = "teardown requested",
    force: Force = False,
    json: Json = False,
    registry: Registry,
) -> int:
    """Remove models' services and weights, whatever their status. Their records stay."""
    return _retire(registry, "torndown", ids, reason, force, json)


def pin(submission_id: Id, /, *, json: Json = False, registry: Registry) -> None:
    """Have `auto-deactivate` spare a model. It must still meet the safety minimum."""
    record = registry.pin(submission_id, actor(), is_pinned=True)
    print_result(json, record, f"{submission_id} is pinned.")


def unpin(submission_id: Id, /, *, json: Json = False, registry: Registry) -> None:
    """Let `auto-deactivate` retire a model again."""
    record = registry.pin(submission_id, actor(), is_pinned=False)
    print_result(json, record, f"{submission_id} is not pinned.")


def _retire(
    registry: Registry, to: Retired, ids: Sequence[str], reason: str, force: bool, json: bool
) -> int:
    names = list(dict.fromkeys(map(as_id, ids)))
    for name in names:
        registry.attempt(name)  # One unknown id refuses them all, before Prefect starts.
    has_prefect, failures = connect_if_possible(), dict[str, Failure | None]()
    for name in names:
        if INTERRUPTED in failures.values():
            failures[name] = INTERRUPTED
        else:
            failures[name] = _retire_one(registry, to, name, reason, force, has_prefect)
    if len(ids) > 1:
        return conclude_all(registry, failures, json=json)
    [(name, failure)] = failures.items()
    if failure and failure.kind == "refused":
        raise failure.to_error()
    return conclude(registry.record(name), failure, json=json)


def _retire_one(
    registry: Registry, to: Retired, name: str, reason: str, force: bool, has_prefect: bool
) -> Failure | None:
    """Through its flow, so that it shows in the history; or without, if Prefect cannot be had."""
    from flows import actions, deactivate, teardown

    stages = registry.record(name).stages
    flow = deactivate.deactivate if to == "inactive" else teardown.teardown
    failure = failure_of(lambda: flow(name, reason, actor(), force)) if has_prefect else None
    # A Prefect that answers may still take no run, as when its own database is down.
    if failure != INTERRUPTED and registry.record(name).stages == stages:
        return failure_of(lambda: actions.retire(registry, name, to, actor(), reason, force=force))
    return failure
