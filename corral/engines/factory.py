"""Choosing a cluster's engine."""

from corral.engines.engine import Engine
from corral.engines.transformers.engine import TransformersEngine
from corral.engines.vllm.engine import VllmEngine
from corral.spec.settings.cluster import ClusterSettings


def open_engine(settings: ClusterSettings) -> Engine:
    """Preflight decides a `local.engine` of `auto`. What began undecided runs on transformers."""
    if settings.kind == "kserve":
        return VllmEngine(settings.gpu, settings.policy.preflight)
    if settings.local.engine == "vllm":
        return VllmEngine(settings.gpu, settings.policy.preflight, settings.local)
    return TransformersEngine(settings.gpu, settings.policy.preflight, settings.local)
