"""Choosing a cluster's engine."""

from corral.engines.engine import Engine
from corral.engines.transformers.engine import TransformersEngine
from corral.engines.vllm.engine import VllmEngine
from corral.spec.settings.cluster import ClusterSettings


def open_engine(settings: ClusterSettings) -> Engine:
    if settings.kind == "kserve":
        return VllmEngine(settings.gpu, settings.policy.preflight)
    return TransformersEngine(settings.local, settings.policy.preflight)
