"""Refusing what the cluster's engine would refuse."""

import logging

from corral.basics.errors import RefusedError
from corral.basics.remedies import FP8, Remedy
from corral.engines.hardware_needs import HardwareNeeds
from corral.engines.support import ACTIVATION_ORDER, QUANTIZED_INDEXER, Support
from corral.spec.settings.replies import GenerationParams

log = logging.getLogger(__name__)

_FEATURES = {
    ACTIVATION_ORDER: "is quantized with activation ordering (desc_act, or actorder by group)",
    QUANTIZED_INDEXER: "has the indexer of its sparse attention quantized",
}


def require_architecture(repo: str, architecture: str, engine: Support) -> None:
    if architecture in engine.refused_architectures:
        raise RefusedError(
            f"{repo} is a {architecture}, which {engine.name} cannot load.",
            "Submit a model of another architecture. If the cluster's image has this one, add it "
            "to policy.preflight.engine.architectures.",
        )
    if architecture not in engine.architectures:
        log.warning("%s does not have %s built in, and may not load it.", engine.name, architecture)


def require_format(repo: str, needs: HardwareNeeds, engine: Support) -> None:
    hardware = engine.hardware
    # Quantizing replaces whatever the repository declares.
    features = needs.checkpoint.format_features if needs.mode == "none" else ()
    if name := engine.lacks(needs.quantization, features):
        problem = _FEATURES.get(name, f"would be served as {name}")
        other = "another build as amd_model_repo, or " if hardware == "amd" else ""
        raise RefusedError(
            f"{repo} {problem}, which this cluster cannot run ({engine.name}, {hardware}).",
            Remedy(
                f"Submit {other}the unquantized model, with ",
                FP8,
                f" if it should be small. If the cluster's engine runs it, add {name} to "
                f"policy.preflight.formats.{hardware}.",
            ),
        )


def require_sampling(params: GenerationParams, engine: Support) -> None:
    if params.temperature and params.temperature > engine.max_temperature:
        raise RefusedError(
            f"The temperature is {params.temperature:g}, and {engine.name} rejects every request "
            f"with one above {engine.max_temperature:g}.",
            "Lower generation_params.temperature.",
        )


def require_penalties(params: GenerationParams, engine: Support) -> None:
    if names := [name for name in engine.ignored_params if getattr(params, name)]:
        raise RefusedError(
            f"This cluster's engine, transformers serve, would ignore {' and '.join(names)}.",
            "Use repetition_penalty instead, or deploy on a cluster with vLLM, which honours them.",
        )


def require_context(repo: str, needs: HardwareNeeds) -> None:
    context_tokens = needs.checkpoint.shape.context_tokens
    if context_tokens and needs.tokens > context_tokens:
        raise RefusedError(
            f"max_input_tokens plus max_output_tokens is {needs.tokens}, and the context of "
            f"{repo} is {context_tokens} tokens.",
            f"Lower them by {needs.tokens - context_tokens} in all, under generation_params in "
            "a submission file.",
        )
