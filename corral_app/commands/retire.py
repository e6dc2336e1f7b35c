"""Commands that stop serving a model."""

from typing import Annotated

from cyclopts import Parameter

from corral_app.terminal import MODELS, Id, Json, app

Reason = Annotated[str, Parameter(help="Why, for the record.")]


@app.command(group=MODELS, sort_key=2)
def deactivate(
    submission_id: Id, /, *, reason: Reason = "deactivation requested", json: Json = False
) -> int:
    """Stop serving a model and free its GPUs, but keep its weights."""
    return _retire("deactivate", submission_id, reason, json)


@app.command(group=MODELS, sort_key=4)
def teardown(
    submission_id: Id, /, *, reason: Reason = "teardown requested", json: Json = False
) -> int:
    """Remove a model's service and weights, whatever its status. Its record stays."""
    return _retire("teardown", submission_id, reason, json)


def _retire(action: str, submission_id: str, reason: str, json: bool) -> int:
    from corral.registry.registry import Registry
    from corral_app.hosting.prefect_server import connect_if_possible
    from corral_app.running import actor, run_retirement

    Registry().attempt(submission_id)  # Refuse an unknown id before Prefect starts.
    has_prefect = connect_if_possible()
    from corral.registry.registry import Registry
    from flows.cleanup import start_cleanup
    from flows.deactivate import deactivate
    from flows.teardown import teardown
    from tasks.runtime.events import lifecycle_of

    def without_prefect(*_: str) -> None:
        ended = getattr(lifecycle_of(Registry()), action)(submission_id, actor(), reason)
        if failure := start_cleanup(ended.owner):
            raise failure.to_error()

    flow = deactivate if action == "deactivate" else teardown
    return run_retirement(flow if has_prefect else without_prefect, submission_id, reason, json)
