"""VLLMDeployer."""

from corral.engines.engine import Endpoint
from tasks.runtime.run import Run
from tasks.runtime.stage import Done, stage
from tasks.template import Launch
from tasks.upload import Weights


@stage("VLLMDeployer", deadline="deploy_seconds", retries=2)
def start_service(run: Run, launch: Launch, after: Weights | None = None) -> Done[Endpoint]:
    """Start the model server, after the upload or beside it, and wait for a real completion."""
    endpoint = run.cluster.start_service(launch.plan, launch.specification, run.deadline)
    run.registry.save_endpoint(run.owner, endpoint)
    return Done(endpoint, f"answering at {endpoint.url}")
