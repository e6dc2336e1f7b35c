"""The deploy flow for a submission that the command line, the API or `watch` has registered."""

from corral.registry.registry import Registry
from corral.spec.plan import Owner
from flows.pipeline import deploying_flow, run_pipeline
from tasks.runtime.launch import launch


@deploying_flow(name="deploy")
def deploy_submitted(submission_id: str, attempt: str = "") -> str:
    """Deploy a submission that is already pending. To submit a model, use deploy/deploy.

    Args:
        submission_id: The pending submission.
        attempt: Its attempt's token. Leave it empty for the latest.
    """
    return run_pipeline(Registry(), Registry().attempt(submission_id, attempt))


def queue_deploy(registry: Registry, owner: Owner) -> None:
    """Have a worker deploy a pending attempt. Asking twice makes one run."""
    attempt = registry.attempt(owner.submission_id, owner.attempt)
    if attempt.run_id is None and attempt.status == "pending":
        parameters = {"submission_id": owner.submission_id, "attempt": owner.attempt}
        registry.claim(owner, str(launch("deploy/submitted", attempt, parameters).id))
