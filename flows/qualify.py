"""Comparing two deployed models offline, with no change to any route."""

from prefect import flow
from prefect.runtime import flow_run

from corral.qualification.report import Qualification
from corral.recovery.liveness import holding_run_lease
from corral.registry.deployed import require_comparable
from corral.spec.ids import SubmissionId
from flows.judges import serving_guards
from tasks.qualify import run_qualification
from tasks.runtime.launch import label_run
from tasks.runtime.policies import follow_saved
from tasks.runtime.run import open_flow


@flow(name="qualify", flow_run_name="qualify {submission_id}")
def qualify(submission_id: SubmissionId, against: SubmissionId, cases: str = "") -> Qualification:
    """Test whether a model is as good as another. The run's artifact has the verdict.

    Args:
        submission_id: The candidate, a deployed submission.
        against: The deployed submission that it would replace.
        cases: A file of your own tasks, if not the policy's.
    """
    with open_flow() as registry, holding_run_lease(registry, flow_run.id) as held:
        require_comparable(attempt := registry.attempt(submission_id), registry.attempt(against))
        label_run(attempt)
        follow_saved(registry, [attempt.cluster_name])
        return run_qualification(registry, submission_id, against, serving_guards, held, cases)
