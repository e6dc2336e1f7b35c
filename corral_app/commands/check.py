"""`corral check`: Preflight alone."""

from __future__ import annotations

import logging
from typing import TYPE_CHECKING, Any, Literal

from corral.sections import Section
from corral.weights.progress import format_bytes
from corral_app.terminal import (
    CHECKS,
    Json,
    Model,
    OptionalCluster,
    app,
    out,
    print_json,
    print_sections,
)

if TYPE_CHECKING:
    from corral.plan import Plan
    from corral.serving.demand import Demand

log = logging.getLogger("corral.preflight")


@app.command(group=CHECKS)
def check(
    model: Model,
    /,
    *,
    cluster: OptionalCluster = None,
    quantization: Literal["none", "fp8", "w4a16"] | None = None,
    revision: str | None = None,
    gpus: int | None = None,
    json: Json = False,
) -> None:
    """Say whether a model can be served, and on how many GPUs, without fetching its weights.

    Args:
        quantization: Plan for weights that are quantized while they are staged.
        revision: A branch, tag or commit, if not main.
        gpus: GPUs for each replica, if not the fewest that fit.
    """
    from corral.chat.preflight import sampling_warnings
    from corral.plan import Owner
    from corral.preflight import make_plan
    from corral.serving.demand import Demand
    from corral.submissions.budget import gpus_needed, require_within_budget
    from corral.submissions.spec import read_submission
    from corral_app.clusters import resolve_cluster

    submission = read_submission(
        model, quantization=quantization, model_revision=revision, gpus=gpus
    )
    settings = resolve_cluster(cluster)
    for warning in sampling_warnings(submission, settings):
        log.warning("%s", warning)
    nobody = Owner(installation="check", submission_id="check", attempt="check")
    plan = make_plan(submission, settings, nobody)
    require_within_budget(gpus_needed(plan, settings), settings)
    requests = settings.policy.preflight.concurrency
    demand = Demand.of(plan.checkpoint, plan.weights, submission.generation_params, requests)
    if json:
        print_json(_document(plan, demand))
        return
    print_sections(_sections(plan, demand))
    out.print(f"\nIt fits on {settings.name}. Next: `corral deploy` with the same arguments.")


def _document(plan: Plan, demand: Demand) -> dict[str, Any]:
    checkpoint, weights = plan.checkpoint, plan.weights
    return {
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
        **plan.fit.model_dump(),
    }


def _sections(plan: Plan, demand: Demand) -> list[Section]:
    checkpoint, weights = plan.checkpoint, plan.weights
    parameters = f"{checkpoint.num_parameters:,}"
    if checkpoint.draft_parameters:
        parameters += f" (draft layers hold {checkpoint.draft_parameters:,} more)"
    size = format_bytes(checkpoint.weights_bytes)
    if weights.recipe:
        size += f", about {format_bytes(demand.loaded_bytes)} once quantized"
    facts: list[tuple[str, ...]] = [
        ("Commit", weights.commit),
        ("Architecture", checkpoint.architecture),
        ("Parameters", parameters),
        ("Weights", size),
        ("Quantization", demand.quantization),
        ("GPUs", str(plan.fit.gpus or "none; it runs on the CPU")),
    ]
    return [
        Section(weights.repo, (), facts),
        Section("Fit", (), [], "\n".join(plan.fit.arithmetic)),
    ]
