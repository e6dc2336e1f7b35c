"""OfflineFamilyFriendlyTriggerPipeline."""

from collections.abc import Callable

from prefect.client.schemas.objects import State

from corral.basics.errors import PermanentError
from corral.checks.reports import StressReport
from tasks.runtime.launch import is_on_worker, launch
from tasks.runtime.run import Run
from tasks.runtime.stage import Done, stage


@stage("OfflineFamilyFriendlyTriggerPipeline", deadline="family_friendly_seconds", retries=1)
def trigger_evaluation(
    run: Run, passed: StressReport | None, evaluation: Callable[..., State[None]]
) -> Done[None]:
    """Launch the family-friendly evaluation, and wait for it only if no worker would run it."""
    parameters = {"submission_id": run.owner.submission_id}
    if is_on_worker():
        launch("family-friendly/evaluate", run.attempt, parameters, linked=True)
        return Done(None, "started the evaluation as a child run")
    if not evaluation(**parameters, return_state=True).is_completed():
        raise PermanentError("The evaluation failed, so the model has no score.")
    return Done(None)
