"""VLLMTemplater."""

from corral.basics.text_tables import Section
from corral.basics.values import Value
from corral.spec.plan import Plan
from tasks.runtime.artifacts import publish
from tasks.runtime.run import Run
from tasks.runtime.stage import Done, stage


class Launch(Value):
    plan: Plan
    specification: str


@stage("VLLMTemplater", deadline="template_seconds", retries=1)
def render_service(run: Run, plan: Plan, *, early: bool = False) -> Done[Launch]:
    """Render the service's launch specification from the plan."""
    specification = run.cluster.render(plan, early=early)
    run.registry.save_specification(run.owner, specification)
    manifest = Section("Manifest", (), [], specification)
    publish(f"{run.owner.name}-manifest", "What the deployer launches.", [manifest])
    return Done(Launch(plan=plan, specification=specification))
