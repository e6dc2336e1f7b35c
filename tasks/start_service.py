"""VLLMDeployer."""

from corral.engines.engine import Endpoint
from tasks.runtime.run import Run
from tasks.runtime.stage import Done, stage
from tasks.shared_server import as_guest
from tasks.template import Launch
from tasks.upload import Weights


@stage("VLLMDeployer", deadline="deploy_seconds", retries=2)
def start_service(run: Run, launch: Launch, after: Weights | None = None) -> Done[Endpoint]:
    """Start the model server, after the upload or beside it, and wait for a real completion."""
    server = run.server
    if run.is_guest and server.address:
        return as_guest(run, server.address)
    run.cluster.ensure_service(launch.plan, launch.specification, run.deadline)
    endpoint = run.cluster.wait_until_ready(launch.plan, run.deadline)
    run.registry.servers.save_endpoint(server.server_id, endpoint)
    return Done(endpoint, f"answering at {endpoint.url}")
