"""What `corral doctor` says of this machine's engine and GPUs."""

from pathlib import Path

from corral.clusters.findings import Finding, finding
from corral.clusters.local.cards import find_gpus
from corral.clusters.local.choice import INSTALL_VLLM, choose
from corral.engines.factory import open_engine
from corral.spec.settings.cluster import ClusterSettings

_ROCM_DEVICE = Path("/dev/kfd")


def examine(settings: ClusterSettings) -> list[Finding]:
    engine = finding("engine", lambda: _engine(settings))
    return [engine, *(_unused_gpus(choose(settings)) if engine.ok else ())]


def _engine(settings: ClusterSettings) -> str:
    chosen = choose(settings)
    gpu, name = chosen.gpu, open_engine(chosen).require_installed()
    return f"{name} serves on {f'{gpu.per_node} x {gpu.model}' if gpu.per_node else 'the CPU'}."


def _unused_gpus(chosen: ClusterSettings) -> list[Finding]:
    cards, gpu = find_gpus(), chosen.gpu
    if not cards and _ROCM_DEVICE.exists():
        message = "ROCm's driver is loaded, but no AMD GPU was found."
        fix = "Install the amdsmi package of your ROCm's version, and check CUDA_VISIBLE_DEVICES."
    elif cards and chosen.local.engine != "vllm" and not chosen.local.template:
        message, fix = "There is a GPU, but vLLM does not serve on it.", INSTALL_VLLM
    elif gpu.per_node and (others := {card.model for card in cards} - {gpu.model}):
        message = f"A cluster uses one model of GPU, so not the {' or the '.join(sorted(others))}."
        fix = "Save a second cluster whose gpu.model names it."
    else:
        return []
    return [Finding(check="GPUs", ok=True, message=message, fix=fix)]
