"""VLLMTemplater."""

from corral.basics.text_tables import Section
from tasks.runtime.artifacts import publish
from tasks.runtime.stage import StageRun, stage


@stage("VLLMTemplater", deadline="template_seconds", retries=1)
def render_service(run: StageRun) -> str:
    """Render the service's launch specification from the plan."""
    specification = run.cluster.render(run.plan)
    run.registry.save_specification(run.owner, specification)
    manifest = Section("Manifest", (), [], specification)
    publish(f"{run.owner.name}-manifest", "What the deployer launches.", [manifest])
    return specification
