"""`corral check`: Preflight alone."""

import logging
from typing import Any

from corral.basics.progress import format_bytes
from corral.basics.text_tables import Section
from corral.clusters.factory import open_cluster, with_hardware
from corral.controller.cards import card_use, cards_section
from corral.engines.hardware_needs import HardwareNeeds
from corral.preflight.planning import make_plan
from corral.preflight.replies import sampling_warnings
from corral.registry.budget import require_within_budget
from corral.registry.registry import Registry
from corral.spec.ids import submission_id
from corral.spec.plan import AttemptRef, Plan
from corral_app.commands.model_options import AS_IT_IS, Model, ModelOptions
from corral_app.commands.options import Json, OptionalCluster
from corral_app.running import resolve_cluster
from corral_app.terminal import print_result

log = logging.getLogger("corral.preflight")


def check(
    model: Model,
    /,
    *,
    cluster: OptionalCluster = None,
    options: ModelOptions = AS_IT_IS,
    gpus: int | None = None,
    json: Json = False,
    registry: Registry,
) -> None:
    """Say whether a model can be served, and on how many GPUs, without fetching its weights.

    Args:
        gpus: GPUs for each replica, if not the fewest that fit.
    """
    submission = options.submission(model, gpus=gpus)
    settings = with_hardware(resolve_cluster(cluster))
    for warning in sampling_warnings(submission, settings):
        log.warning("%s", warning)
    if file := settings.policy.family_friendly.conversations:
        from corral.checks.conversations import load_cases  # It imports pandas.

        load_cases(file)
    nobody = AttemptRef(installation="check", submission_id="check", attempt="check")
    plan = make_plan(submission, settings, nobody)
    host = open_cluster(settings)
    require_within_budget(host.gpus_held(plan), settings)
    needs = HardwareNeeds.of(plan.checkpoint, plan.weights, submission, settings.policy.preflight)
    verdict = f"\nIt fits on {settings.name}. Next: `corral deploy` with the same arguments."
    cards = card_use(registry, settings)
    document = _document(plan, needs) | {"engine": host.engine.name, "cards": cards}
    print_result(json, document, *_sections(plan, needs), *cards_section(cards), verdict)


def _document(plan: Plan, needs: HardwareNeeds) -> dict[str, Any]:
    checkpoint, weights = plan.checkpoint, plan.weights
    return {
        "model_repo": weights.repo,
        "model_revision": weights.commit,
        "base_model_repo": weights.merge and weights.merge.base_repo,
        "base_model_revision": weights.merge and weights.merge.base_commit,
        "adapter": weights.merge and ("live" if weights.live else "merged"),
        "merge_reason": (weights.merge and weights.merge.reason) or None,
        "model_architecture": checkpoint.architecture,
        "model_num_parameters": checkpoint.num_parameters,
        "draft_parameters": checkpoint.draft_parameters,
        "weights_bytes": checkpoint.weights_bytes,
        "hub_quantization": checkpoint.quantization,
        "quantization": needs.quantization,
        "context_tokens": checkpoint.shape.context_tokens,
        "kv_bytes_per_token": needs.kv_bytes_per_token(),
        "state_bytes_per_sequence": needs.state_bytes(),
        "group_size": needs.group_size or None,
        "files": [file.name for file in weights.files],
        "digest": weights.digest,
        **plan.fit.model_dump(),
        **plan.chat.model_dump(),
    }


def _sections(plan: Plan, needs: HardwareNeeds) -> list[Section]:
    checkpoint, weights = plan.checkpoint, plan.weights
    parameters = f"{checkpoint.num_parameters:,}"
    if checkpoint.draft_parameters:
        parameters += f" (draft layers hold {checkpoint.draft_parameters:,} more)"
    size = format_bytes(checkpoint.weights_bytes)
    if weights.recipe:
        size += f", about {format_bytes(needs.loaded_bytes)} once quantized"
    facts: list[tuple[str, ...]] = [
        ("Commit", weights.commit),
        ("Architecture", checkpoint.architecture),
        ("Parameters", parameters),
        ("Weights", size),
        ("Quantization", needs.quantization),
        ("Context", f"{plan.fit.max_model_len:,} tokens"),
        ("GPUs", str(plan.fit.gpus or "none; it runs on the CPU")),
    ]
    if merge := weights.merge:
        facts[1:1] = (
            ("Base", f"{merge.base_repo} at {merge.base_commit}"),
            ("Adapter", merge.verdict),
        )
    return [
        Section(weights.repo, (), facts),
        Section("Fit", (), [], "\n".join(plan.fit.arithmetic)),
    ]


def render(
    model: Model, *, cluster: OptionalCluster = None, options: ModelOptions = AS_IT_IS
) -> None:
    """Print the uploader Job and the InferenceService as YAML, without contacting the cluster.

    The name and labels are a preview's. A local cluster has only a launch specification, and a
    folder has no Job.
    """
    submission = options.submission(model)
    settings = with_hardware(resolve_cluster(cluster))
    first_id = submission_id(submission.model_repo, 1)
    owner = AttemptRef(installation="preview", submission_id=first_id, attempt="preview")
    plan = make_plan(submission, settings, owner)
    print("---\n".join(open_cluster(settings).preview(plan.for_server)), end="")
