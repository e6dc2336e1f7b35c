"""`corral check`: Preflight alone."""

import logging
from typing import Annotated

from cyclopts import Parameter

from corral.submissions.spec import Quantization
from corral_app.terminal import (
    CHECKS,
    Cluster,
    Json,
    Model,
    app,
    out,
    print_json,
    printable,
    table,
)

log = logging.getLogger("corral.preflight")


@app.command(group=CHECKS)
def check(
    model: Model,
    /,
    *,
    cluster: Cluster = "local",
    quantization: Annotated[
        Quantization | None, Parameter(help="Plan for weights quantized by the uploader.")
    ] = None,
    gpus: Annotated[
        int | None, Parameter(help="GPUs for each replica, instead of the fewest that fit.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Say whether a model can be served, and on how many GPUs, without fetching its weights."""
    from corral.chat.preflight import sampling_warnings
    from corral.plan import Owner
    from corral.preflight import make_plan
    from corral.serving.demand import Demand, gib
    from corral.submissions.spec import read_submission
    from corral_app.clusters import resolve_cluster

    submission = read_submission(model, quantization=quantization, gpus=gpus)
    settings = resolve_cluster(cluster)
    for warning in sampling_warnings(submission, settings):
        log.warning("%s", warning)
    plan = make_plan(submission, settings, Owner(installation="-", submission_id="-", attempt="-"))
    checkpoint, weights, fit = plan.checkpoint, plan.weights, plan.fit
    demand = Demand.of(
        checkpoint, weights, submission.generation_params, settings.policy.preflight.concurrency
    )
    if as_json:
        print_json(
            {
                "model_repo": weights.repo,
                "model_revision": weights.commit,
                "model_architecture": checkpoint.architecture,
                "model_num_parameters": checkpoint.num_parameters,
                "draft_parameters": checkpoint.draft_parameters,
                "weights_bytes": checkpoint.weights_bytes,
                "hub_quantization": checkpoint.quantization,
                "quantization": demand.quantization,
                "context_tokens": checkpoint.shape.context_tokens,
                "kv_bytes_per_token": demand.kv_bytes_per_token(),
                "files": [file.name for file in weights.files],
                "digest": weights.digest,
                "cluster": settings.name,
                **fit.model_dump(),
            }
        )
        return

    parameters = f"{checkpoint.num_parameters:,}"
    if checkpoint.draft_parameters:
        parameters += f", and {checkpoint.draft_parameters:,} in draft layers that are not loaded"
    size = f"{gib(checkpoint.weights_bytes)} GiB"
    if weights.recipe:
        size += f", about {gib(demand.stored_bytes)} once quantized"
    facts = table()
    for label, value in {
        "Model": f"{weights.repo} at {weights.commit}",
        "Architecture": checkpoint.architecture,
        "Parameters": parameters,
        "Weights": size,
        "Quantization": demand.quantization,
        "GPUs": f"{fit.gpus} {settings.gpu.model}" if fit.gpus else "none; it runs on the CPU",
    }.items():
        facts.add_row(label, printable(value))
    out.print(facts, "", sep="\n")
    for line in fit.arithmetic:
        out.print(printable(line), soft_wrap=True)
    out.print(f"\nIt fits on {settings.name}. Next: `corral deploy` with the same arguments.")
