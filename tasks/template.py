"""VLLMTemplater."""

from corral.basics.text_tables import Section
from corral.basics.values import Value
from corral.clusters.cluster import StartsEarly
from corral.spec.plan import Plan
from tasks.runtime.artifacts import publish
from tasks.runtime.run import Run
from tasks.runtime.stage import Done, stage
from tasks.shared_server import as_guest


class Launch(Value):
    plan: Plan
    specification: str


@stage("VLLMTemplater", deadline="template_seconds", retries=1)
def render_service(run: Run, plan: Plan, *, early: bool = False) -> Done[Launch]:
    """Render the service's launch specification from its server's plan."""
    server = run.server
    if run.is_guest:
        return as_guest(run, Launch(plan=server.plan, specification=server.specification or ""))
    cluster = run.cluster
    render = cluster.render_early if early and isinstance(cluster, StartsEarly) else cluster.render
    specification = render(server.plan)
    run.registry.servers.save_specification(server.server_id, specification)
    manifest = Section("Manifest", (), [], specification)
    publish(f"{run.owner.name}-manifest", "What the deployer launches.", [manifest])
    return Done(Launch(plan=server.plan, specification=specification))
