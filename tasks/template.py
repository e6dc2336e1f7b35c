"""VLLMTemplater."""

from corral.sections import Section
from tasks.artifacts import publish
from tasks.stage import StageRun, stage


@stage("VLLMTemplater", deadline="template_seconds", retries=1)
def render_service(run: StageRun) -> str:
    """Render the service's launch specification from the plan."""
    specification = run.cluster.render(run.plan)
    run.registry.save_specification(run.owner, specification)
    manifest = Section("Manifest", (), [], specification)
    publish(f"{run.owner.name}-manifest", "What the deployer launches.", [manifest])
    return specification
