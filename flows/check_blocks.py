"""Telling an operator, in Prefect's UI, that a block which they have saved is invalid."""

from prefect import flow
from prefect.client.schemas.objects import State
from prefect.states import Failed

from tasks.runtime.policies import follow_all_saved
from tasks.runtime.run import open_flow


@flow(name="check-blocks", flow_run_name="check the saved blocks")
def check_blocks() -> State[None] | None:
    """Fail while a saved cluster is invalid, since Prefect's editor checks only single fields."""
    with open_flow() as registry:
        problems = follow_all_saved(registry)
    return Failed(message=" ".join(problems.values())) if problems else None
