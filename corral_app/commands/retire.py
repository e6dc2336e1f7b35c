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
    from corral_app.running import run_retirement

    _connect_for(submission_id)
    from flows.deactivate import deactivate

    return run_retirement(deactivate, submission_id, reason, json)


@app.command(group=MODELS, sort_key=4)
def teardown(
    submission_id: Id, /, *, reason: Reason = "teardown requested", json: Json = False
) -> int:
    """Remove a model's service and weights, whatever its status. Its record stays."""
    from corral_app.running import run_retirement

    _connect_for(submission_id)
    from flows.teardown import teardown

    return run_retirement(teardown, submission_id, reason, json)


def _connect_for(submission_id: str) -> None:
    from corral.submissions.registry import Registry
    from corral_app.prefect_server import connect

    Registry().attempt(submission_id)  # Refuse an unknown id before Prefect starts.
    connect()
