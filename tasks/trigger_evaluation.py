"""OfflineFamilyFriendlyTriggerPipeline."""

from collections.abc import Callable

from prefect.client.schemas.objects import State

from blocks.server import prefect_errors
from corral.basics.errors import PermanentError
from corral.basics.remedies import Command, Remedy
from corral.checks.reports import StressReport
from corral.registry.attempt import Attempt
from tasks.runtime.launch import is_on_worker, launch
from tasks.runtime.run import Run
from tasks.runtime.stage import Done, stage

Evaluation = Callable[..., State[None]]


@stage("OfflineFamilyFriendlyTriggerPipeline", deadline="family_friendly_seconds", retries=1)
def trigger_evaluation(run: Run, passed: StressReport | None, flow: Evaluation) -> Done[None]:
    """Launch the family-friendly evaluation, and wait for it only if no worker would run it."""
    start_evaluation(run.read_attempt(), flow, as_child=True)
    return Done(None, "started the evaluation as a child run" if is_on_worker() else "")


def start_evaluation(attempt: Attempt, flow: Evaluation, *, as_child: bool) -> None:
    name = attempt.owner.submission_id
    if is_on_worker():
        launch("family-friendly/evaluate", attempt, linked=as_child, once=as_child)
        return
    with prefect_errors():
        ended = flow(name, return_state=True)
    if not ended.is_completed():
        raise PermanentError("The evaluation failed.", Remedy("See ", Command("logs", name), "."))
