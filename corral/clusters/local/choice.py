"""Choosing this machine's engine and hardware for a new attempt."""

import logging
import os
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

from corral.basics.errors import RefusedError
from corral.clusters.local.cards import find_gpus
from corral.engines.hardware_needs import GIB
from corral.spec.placement import Card
from corral.spec.settings.cluster import ClusterSettings
from corral.spec.settings.hardware import Gpu, LocalSettings

INSTALL_VLLM = "Install vLLM as its makers say, and name it in local.vllm_command if not on PATH."
WHAT_VLLM_ADDS = (
    "transformers serve answers one request at a time. With a GPU, vLLM would answer many at "
    "once, and add JSON schemas, log-probabilities and live adapters."
)

log = logging.getLogger(__name__)


def choose(settings: ClusterSettings) -> ClusterSettings:
    """The settings with `auto` decided, and with the cards that were found as their `gpu`."""
    local = settings.local
    cards = [] if local.template else usable(find_gpus(), settings.gpu)
    vllm = _vllm_command(local)
    if local.engine == "vllm" and not vllm:
        raise RefusedError(f"There is no program {local.vllm_command[0]}.", INSTALL_VLLM)
    if local.engine == "vllm" or (local.engine == "auto" and cards and vllm):
        local = local.replace(engine="vllm", vllm_command=vllm)
    else:
        if local.engine == "auto" and not local.template:
            log.info("%s", WHAT_VLLM_ADDS)
        local = local.replace(engine="transformers")
        cards = cards if cards and _torch_sees_a_gpu() else []
    gpu = _described(cards) if cards else Gpu(vendor=settings.gpu.vendor)
    return settings.replace(local=local, gpu=gpu)


def usable(cards: list[Card], wanted: Gpu) -> list[Card]:
    """Those of one model: the one that the settings name, or else the one with most memory."""
    named = [card for card in cards if wanted.model.casefold() in card.model.casefold()]
    if cards and not named:
        models = " and ".join(sorted({card.model for card in cards}))
        message = f"gpu.model is {wanted.model}, and this machine has only {models}."
        raise RefusedError(message, "Correct it, or leave it out.")
    largest = max(named, key=lambda card: card.total_bytes, default=None)
    return [card for card in named if largest and card.model == largest.model]


def _described(cards: list[Card]) -> Gpu:
    memory_gib = min(card.total_bytes for card in cards) / GIB
    first = cards[0]
    return Gpu(vendor=first.vendor, model=first.model, memory_gib=memory_gib, per_node=len(cards))


def _vllm_command(local: LocalSettings) -> tuple[str, ...]:
    """With its whole path, since a restart has another PATH and another working folder."""
    program, *arguments = local.vllm_command
    folders = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
    found = shutil.which(
        Path(program).expanduser().as_posix() if "~" in program else program, path=folders
    )
    return (str(Path(found).absolute()), *arguments) if found else ()


@cache
def _torch_sees_a_gpu() -> bool:
    """Asked in another process, since one that has asked holds some of the GPU's memory."""
    question = "import torch; raise SystemExit(not torch.cuda.is_available())"
    return not subprocess.run([sys.executable, "-c", question], capture_output=True).returncode
