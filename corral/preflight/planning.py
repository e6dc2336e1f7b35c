"""Preflight: refuse in seconds what would fail in twenty minutes, and plan the rest."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from corral.basics.clock import Deadline
from corral.basics.errors import RefusedError
from corral.basics.remedies import Command, Remedy
from corral.chat.tokenizer_files import choose_tokenizer
from corral.checkpoints.contents import AdapterContents, find_contents
from corral.checkpoints.inspection import inspect_model
from corral.checkpoints.remote_code import named_classes
from corral.clusters.factory import open_cluster
from corral.engines.hardware_needs import HardwareNeeds
from corral.preflight.adapters import NO_ROOM, obstacle_to_slots, plan_adapter, with_merge
from corral.preflight.chat_setup import plan_chat
from corral.preflight.engine_rules import (
    require_architecture,
    require_context,
    require_format,
    require_penalties,
    require_sampling,
)
from corral.sources.factory import Sources
from corral.sources.pinned import PinnedSource, abridged
from corral.spec.address import parse_place
from corral.spec.plan import AttemptRef, ChatSetup, Checkpoint, Fit, Plan
from corral.spec.settings.cluster import ClusterSettings
from corral.spec.submission import Submission
from corral.spec.weight_sets import WeightSet
from corral.weights.stored import StoredSet

log = logging.getLogger(__name__)


def make_plan(
    submission: Submission,
    settings: ClusterSettings,
    owner: AttemptRef,
    deadline: Deadline | None = None,
    served: Sequence[Plan] = (),
) -> Plan:
    """Pin, inspect and size the repository that this cluster will serve. No weights are read.

    `served` are the plans of the running servers that it may share.
    """
    wanted = as_served(submission, settings)
    if wanted.model_repo != submission.model_repo:
        log.info("This is an AMD cluster, so it serves %s.", wanted.model_repo)
    contents = find_contents(Sources.of(settings, deadline, confined=submission.confined), wanted)
    support = open_cluster(settings).engine.support
    checkpoint, candidates = inspect_model(contents, submission.quantization, support)
    choose_tokenizer(contents.source.repo, contents.source.files)
    if checkpoint.needs_remote_code:
        _require_own_code(contents.source)
    require_penalties(submission.generation_params, support)
    chat = plan_chat(contents.source, submission)
    if isinstance(contents, AdapterContents):
        live = plan_adapter(contents, submission, checkpoint, settings)
        is_served = any(each.can_serve(submission, candidates[0], chat) for each in served)
        reason = live if isinstance(live, str) else "a server has its merge" if is_served else ""
        candidates = [with_merge(each, reason=reason or NO_ROOM) for each in candidates]
        if isinstance(live, WeightSet) and not reason:
            candidates.insert(0, live)
    return _plan(submission, checkpoint, candidates, chat, settings, owner, served)


def replan(
    previous: Plan, settings: ClusterSettings, owner: AttemptRef, served: Sequence[Plan] = ()
) -> Plan:
    """Plan a redeploy: the same weights under today's policy and hardware, without their source."""
    model = previous.submission, previous.checkpoint, [previous.weights], previous.chat
    return _plan(*model, settings, owner, served)


def as_served(submission: Submission, settings: ClusterSettings) -> Submission:
    """The submission with the model that this cluster would serve as its `model_repo`."""
    if settings.gpu.vendor == "amd" and submission.amd_model_repo:
        return Submission(model_repo=submission.amd_model_repo)
    return submission


def _plan(
    submission: Submission,
    checkpoint: Checkpoint,
    candidates: list[WeightSet],
    chat: ChatSetup,
    settings: ClusterSettings,
    owner: AttemptRef,
    served: Sequence[Plan],
) -> Plan:
    """With the first of the candidates that the cluster can serve."""
    cluster, policy = open_cluster(settings), settings.policy.preflight
    support, params = cluster.engine.support, submission.generation_params
    repo = candidates[0].repo
    require_architecture(repo, checkpoint.architecture, support)
    _require_trust(candidates[0].origins[-1].repo, checkpoint, policy.allow_remote_code)
    require_sampling(params, support)

    def plan_for(weights: WeightSet) -> Plan:
        needs = HardwareNeeds.of(checkpoint, weights.for_server, submission, policy)
        is_a_base = not weights.for_server.merge
        if is_a_base and not obstacle_to_slots(submission, checkpoint, settings):
            slots, rank = policy.adapter_slots, policy.max_adapter_rank
            needs = replace(
                needs, adapter_slots=slots, adapter_rank=rank, has_adapter=bool(weights.live)
            )
        require_context(repo, needs)
        require_format(repo, needs, support)
        stored = StoredSet(settings.store, owner.installation, weights.for_server.digest)
        # A server that it shares on this machine takes no more, whatever is free now.
        shared = [
            each.fit
            for each in served
            if each.can_serve(submission, weights, chat) and _has_room(each.fit, needs)
            if submission.gpus in (None, each.fit.gpus) or not each.fit.gpus
        ]
        fit = shared[0] if shared else cluster.fit(needs, stored, submission.gpus)
        if weights.live and weights.live.rank > fit.adapter_rank:
            raise RefusedError(
                f"{repo} was a live adapter, and this cluster now has no slot for it.",
                Remedy(Command("resubmit", owner.submission_id), " merges it."),
            )
        return Plan(
            owner=owner,
            submission=submission,
            checkpoint=checkpoint,
            weights=weights,
            fit=fit,
            chat=chat,
        )

    for weights in candidates[:-1]:
        with suppress(RefusedError):
            return plan_for(weights)
    return plan_for(candidates[-1])


def _has_room(fit: Fit, needs: HardwareNeeds) -> bool:
    """Whether a server on this machine has all the context that a new one would be given."""
    is_as_long = max(fit.max_model_len, fit.lowered_from) >= needs.context_tokens
    return fit.memory_bytes > 0 and fit.max_model_len >= needs.tokens and is_as_long


def _require_own_code(source: PinnedSource) -> None:
    if foreign := [name for name in named_classes(source) if "--" in name]:
        raise RefusedError(
            f"{source.repo} takes code from another repository ({abridged(foreign)}), which "
            "cannot be pinned with it.",
            "Copy that code into the repository, and point auto_map at the copy.",
        )


def _require_trust(repo: str, checkpoint: Checkpoint, allowed: tuple[str, ...]) -> None:
    """`repo` is whose code it is, which is never an adapter's. Only the Hub's names ignore case."""
    spelt = str if parse_place(repo) else str.lower
    if checkpoint.needs_remote_code and spelt(repo) not in map(spelt, allowed):
        raise RefusedError(
            f"{repo} needs its own Python code to be run (remote code), which policy does not "
            "allow.",
            f"Have an operator read that code and add {repo} to "
            "policy.preflight.allow_remote_code. If only its tokenizer or processor names code "
            "that it does not need, remove auto_map from that config instead.",
        )
