"""VLLMDeployer."""

from tasks.runtime.stage import StageRun, stage


@stage("VLLMDeployer", deadline="deploy_seconds", retries=2)
def start_service(run: StageRun, specification: str) -> None:
    """Start the model server, and wait until a real completion comes back."""
    endpoint = run.cluster.start_service(run.plan, specification, run.deadline)
    run.registry.save_endpoint(run.owner, endpoint)
    run.summary = f"answering at {endpoint.url}"
