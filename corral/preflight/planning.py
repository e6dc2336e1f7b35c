"""Preflight: refuse in seconds what would fail in twenty minutes, and plan the rest."""

import logging

from corral.basics.clock import Deadline
from corral.basics.errors import RefusedError
from corral.checkpoints.config import remote_classes
from corral.checkpoints.inspection import inspect_model
from corral.clusters.cluster import open_cluster
from corral.clusters.hardware_needs import HardwareNeeds
from corral.sources.hub import Hub
from corral.sources.source import Source, abridged
from corral.spec.plan import Checkpoint, Owner, Plan
from corral.spec.settings.cluster import ClusterSettings
from corral.spec.submission import Submission
from corral.spec.weight_sets import WeightSet
from corral.weights.stored import StoredSet

log = logging.getLogger(__name__)


def make_plan(
    submission: Submission,
    settings: ClusterSettings,
    owner: Owner,
    deadline: Deadline | None = None,
) -> Plan:
    """Pin, inspect and size the repository that this cluster will serve. No weights are read."""
    repo, revision = submission.model_repo, submission.model_revision
    if settings.gpu.vendor == "amd" and submission.amd_model_repo:
        repo, revision = submission.amd_model_repo, "main"
        log.info("This is an AMD cluster, so it serves %s.", repo)
    hub = Hub(settings.hub, deadline)
    source = Source(hub, hub.pin(repo, revision))
    checkpoint, weights = inspect_model(source, submission.quantization)
    _require_whole_repository(source)
    return _plan(submission, checkpoint, weights, settings, owner)


def replan(previous: Plan, settings: ClusterSettings, owner: Owner) -> Plan:
    """Plan a redeploy: the same weights under today's policy and hardware, without the Hub."""
    return _plan(previous.submission, previous.checkpoint, previous.weights, settings, owner)


def _plan(
    submission: Submission,
    checkpoint: Checkpoint,
    weights: WeightSet,
    settings: ClusterSettings,
    owner: Owner,
) -> Plan:
    cluster, policy = open_cluster(settings), settings.policy.preflight
    needs = HardwareNeeds.of(checkpoint, weights, submission.generation_params, policy.concurrency)
    _require_trust(weights.repo, checkpoint, policy.allow_remote_code)
    _require_context(weights.repo, needs)
    _require_format(weights.repo, needs.quantization, cluster.hardware, settings)
    stored = StoredSet(settings.store, owner.installation, weights.digest)
    fit = cluster.fit(needs, stored, submission.gpus)
    return Plan(owner=owner, submission=submission, checkpoint=checkpoint, weights=weights, fit=fit)


def _require_whole_repository(source: Source) -> None:
    if "tokenizer.json" not in source.files:
        raise RefusedError(
            f"{source.repo} has no tokenizer.json.",
            "Load its tokenizer, or its base model's, with AutoTokenizer, save it beside the "
            "weights with save_pretrained, and upload the files.",
        )
    if foreign := [name for name in remote_classes(source) if "--" in name]:
        raise RefusedError(
            f"{source.repo} takes code from another repository ({abridged(foreign)}), which "
            "cannot be pinned with it.",
            "Copy that code into the repository, and point auto_map at the copy.",
        )


def _require_trust(repo: str, checkpoint: Checkpoint, allowed: tuple[str, ...]) -> None:
    if checkpoint.needs_remote_code and repo.lower() not in (name.lower() for name in allowed):
        raise RefusedError(
            f"{repo} needs its own Python code to be run (remote code), which policy does not "
            "allow.",
            f"Have an operator read that code and add {repo} to "
            "policy.preflight.allow_remote_code. If the architecture is built into transformers, "
            "remove auto_map from its configs instead.",
        )


def _require_context(repo: str, needs: HardwareNeeds) -> None:
    context_tokens = needs.checkpoint.shape.context_tokens
    if context_tokens and needs.tokens > context_tokens:
        raise RefusedError(
            f"max_input_tokens plus max_output_tokens is {needs.tokens}, and the context of "
            f"{repo} is {context_tokens} tokens.",
            f"Lower them by {needs.tokens - context_tokens} in all, under generation_params in "
            "a submission file.",
        )


def _require_format(repo: str, quantization: str, hardware: str, settings: ClusterSettings) -> None:
    supported = getattr(settings.policy.preflight.formats, hardware)
    if quantization not in ("none", *supported):
        other = "another build as amd_model_repo, or " if hardware == "amd" else ""
        raise RefusedError(
            f"{repo} would be served as {quantization}, which cluster {settings.name} cannot run "
            f"({hardware}: {', '.join(supported) or 'only unquantized models'}).",
            f"Submit {other}the unquantized model. If the cluster's engine has learnt this "
            f"format, add it to policy.preflight.formats.{hardware}.",
        )
