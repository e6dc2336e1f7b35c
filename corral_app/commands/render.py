"""`corral render`: what a deploy would ask the cluster to run."""

from typing import Literal

from corral_app.terminal import CHECKS, Model, OptionalCluster, app


@app.command(group=CHECKS)
def render(
    model: Model,
    *,
    cluster: OptionalCluster = None,
    quantization: Literal["none", "fp8", "w4a16"] | None = None,
) -> None:
    """Print the uploader Job and the InferenceService as YAML, without contacting the cluster.

    The name and labels are a preview's. A local cluster has only a launch specification.

    Args:
        quantization: As for `corral deploy`.
    """
    from corral.clusters.cluster import open_cluster
    from corral.preflight.planning import make_plan
    from corral.spec.ids import submission_id
    from corral.spec.plan import Owner
    from corral.spec.submission import read_submission
    from corral_app.clusters import resolve_cluster

    submission = read_submission(model, quantization=quantization)
    settings = resolve_cluster(cluster)
    first_id = submission_id(submission.model_repo, 1)
    owner = Owner(installation="preview", submission_id=first_id, attempt="preview")
    plan = make_plan(submission, settings, owner)
    print("---\n".join(open_cluster(settings).preview(plan)), end="")
