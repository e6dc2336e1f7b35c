"""OfflineFamilyFriendlyTriggerPipeline."""

from collections.abc import Callable

from prefect.client.schemas.objects import State

from corral.basics.errors import PermanentError
from tasks.runtime.launch import is_on_worker, launch
from tasks.runtime.stage import StageRun, stage


@stage("OfflineFamilyFriendlyTriggerPipeline", deadline="family_friendly_seconds", retries=1)
def trigger_family_friendly(run: StageRun, evaluate_here: Callable[[], State[None]]) -> None:
    """Launch the family-friendly evaluation, and wait for it only if no worker would run it."""
    if is_on_worker():
        parameters = {"submission_id": run.owner.submission_id}
        launch("family-friendly/evaluate", run.attempt, parameters, linked=True)
        run.summary = "started the evaluation as a child run"
    elif not evaluate_here().is_completed():
        raise PermanentError("The evaluation failed, so the model has no score.")
