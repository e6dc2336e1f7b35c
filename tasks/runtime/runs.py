"""Reading flow runs, and ending or queueing again those that have no process."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import count
from uuid import UUID

from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.filters import FlowRunFilter, TaskRunFilter
from prefect.client.schemas.objects import FlowRun, State, StateType
from prefect.client.schemas.responses import SetStateStatus
from prefect.client.schemas.sorting import FlowRunSort
from prefect.exceptions import ObjectNotFound
from prefect.states import AwaitingRetry, Cancelled, Crashed

from blocks.server import prefect_client
from corral.recovery.facts import FlowRunInfo, Phase
from corral.registry.schema import now
from corral.spec.ids import as_id
from tasks.runtime.launch import INSTALLATION_TAG, TRY_TAG

POOL = "corral"
_RESTARTED = "Its worker was restarted."
_PAGE = 200  # The most that the server gives.
_PHASES: dict[StateType | None, Phase] = {
    StateType.SCHEDULED: "queued",
    StateType.PAUSED: "queued",
    StateType.PENDING: "starting",
    StateType.RUNNING: "running",
    StateType.CANCELLING: "running",
}
_INTERRUPTED = StateType.PENDING, StateType.RUNNING, StateType.CRASHED


def read_runs(installation: str, ids: Collection[str]) -> dict[str, FlowRunInfo]:
    """Every run that has not ended, and those with the given ids."""
    with prefect_client() as client:
        runs = {str(each.id): _run(each, installation) for each in _unended(client)}
        for run_id in set(ids) - set(runs):
            try:
                runs[run_id] = _run(client.read_flow_run(UUID(run_id)), installation)
            except ObjectNotFound:
                # A server without Corral's deployments is not the one that queued the run.
                with suppress(ObjectNotFound):
                    client.read_deployment_by_name("deploy/submitted")
                    runs[run_id] = FlowRunInfo(run_id, run_id, "deleted", "deleted", now())
    return runs


def crash_run(run_id: str, reason: str) -> bool:
    """Mark a run as crashed. False if it has ended meanwhile."""
    with prefect_client() as client:
        if client.read_flow_run(UUID(run_id)).state_type not in _PHASES:
            return False
        client.set_flow_run_state(run_id, Crashed(message=reason), force=True)
    return True


def requeue_run(run_id: str) -> bool:
    """Queue a killed run again. False if it had ended, or was being cancelled."""
    with prefect_client() as client:
        state_type = client.read_flow_run(UUID(run_id)).state_type
        unended = {"state": {"type": {"any_": list(_PHASES)}}, "flow_run_id": {"any_": [run_id]}}
        for task in client.read_task_runs(task_run_filter=TaskRunFilter.model_validate(unended)):
            client.set_task_run_state(task.id, Crashed(message=_RESTARTED), force=True)
        if state_type is StateType.CANCELLING:
            client.set_flow_run_state(run_id, Cancelled(), force=True)
        if state_type not in (StateType.PENDING, StateType.RUNNING):
            return False
        again: State[None] = AwaitingRetry(message=_RESTARTED)
        return client.set_flow_run_state(run_id, again).status is SetStateStatus.ACCEPT


def _unended(client: SyncPrefectClient) -> Iterator[FlowRun]:
    """A run that slips between two pages is only left for the next time."""
    unended = FlowRunFilter.model_validate({"state": {"type": {"any_": list(_PHASES)}}})
    for offset in count(step=_PAGE):
        page = client.read_flow_runs(
            flow_run_filter=unended, sort=FlowRunSort.ID_DESC, limit=_PAGE, offset=offset
        )
        yield from page
        if len(page) < _PAGE:
            return


def _run(run: FlowRun, installation: str) -> FlowRunInfo:
    tags = {tag for tag in run.tags if tag.startswith(INSTALLATION_TAG)}
    submission_id = as_id(str(run.parameters.get("submission_id", "")))
    return FlowRunInfo(
        id=str(run.id),
        name=run.name,
        phase=_PHASES.get(run.state_type, "ended"),
        state=run.state_name or "",
        since=run.state.timestamp if run.state else now(),
        submission_id=submission_id if run.deployment_id else "",
        attempt=str(run.parameters.get("attempt") or ""),
        is_tagged_ours=tags == {INSTALLATION_TAG + installation},
        is_repeatable=run.deployment_id is not None and run.state_type in _INTERRUPTED,
        tries=tries_of(run),
    )


def tries_of(run: FlowRun) -> int:
    numbers = [tag.removeprefix(TRY_TAG) for tag in run.tags if tag.startswith(TRY_TAG)]
    return max((int(each) for each in numbers if each.isdecimal()), default=1)
