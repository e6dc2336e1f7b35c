"""VLLMTemplater."""

from corral.basics.text_tables import Section
from corral.registry.server import Server
from corral.spec.plan import Plan
from tasks.runtime.artifacts import publish
from tasks.runtime.run import Run
from tasks.runtime.stage import Done, skipped, stage


@stage("VLLMTemplater", deadline="template_seconds", retries=1)
def render_service(run: Run, plan: Plan) -> Done[Server]:
    """Render the service's launch specification from its server's plan."""
    server = run.read_server()
    if run.reuses_server:
        return skipped(server, f"shares {server.server_id}")
    launched = server.specification if server.state == "starting" else None
    specification = launched or run.cluster.render(server.plan)
    run.registry.servers.save_specification(server.server_id, specification)
    manifest = Section("Manifest", (), [], specification)
    publish(f"{run.owner.name}-manifest", "What the deployer launches.", [manifest])
    return Done(run.read_server())
