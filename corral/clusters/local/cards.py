"""This machine's GPUs and memory, as their makers' libraries report them."""

import io
import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import redirect_stdout, suppress
from dataclasses import replace
from pathlib import Path

import psutil

from corral.basics.errors import TransientError
from corral.spec.placement import CPU, Card

_CONTAINER = Path("/sys/fs/cgroup")


def find_gpus(ours: Collection[int] = ()) -> list[Card]:
    """Those that this process may use. `ours` are the ids of our model servers' processes."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") == "" and "HIP_VISIBLE_DEVICES" not in os.environ:
        return []
    if nvidia := list(_nvidia_cards(ours)):
        return _visible(nvidia, os.environ.get("CUDA_VISIBLE_DEVICES"))
    amd = sorted(_amd_cards(ours), key=lambda card: card.index)
    chosen = os.environ.get("HIP_VISIBLE_DEVICES") or os.environ.get("CUDA_VISIBLE_DEVICES")
    return _visible(_visible(amd, os.environ.get("ROCR_VISIBLE_DEVICES")), chosen)


def main_memory(ours: Collection[psutil.Process]) -> Card:
    memory, our_bytes = psutil.virtual_memory(), 0
    for process in ours:
        with suppress(psutil.Error):
            held = process.memory_info()
            our_bytes += held.rss - held.shared  # Mapped files count as available already.
    total_bytes = memory.total
    with suppress(OSError, ValueError):  # No container, or one without a limit.
        total_bytes = min(total_bytes, int((_CONTAINER / "memory.max").read_text()))
    return Card(
        CPU, "none", CPU, 0, total_bytes, max(0, total_bytes - memory.available - our_bytes)
    )


def variables_for(cards: Sequence[Card]) -> dict[str, str]:
    """The environment in which a process sees just these GPUs."""
    indexes = ",".join(str(card.index) for card in cards)
    variables = {"CUDA_DEVICE_ORDER": "PCI_BUS_ID", "CUDA_VISIBLE_DEVICES": indexes}  # As NVML's.
    is_amd = any(card.vendor == "amd" for card in cards)
    return variables | ({"HIP_VISIBLE_DEVICES": indexes} if is_amd else {})


def _visible(cards: list[Card], listed: str | None) -> list[Card]:
    """CUDA's rule: positions, or the starts of UUIDs, up to the first entry that names no card."""
    if listed is None:
        return cards
    chosen: list[Card] = []
    for entry in map(str.strip, listed.split(",")):
        named = [
            card
            for position, card in enumerate(cards)
            if entry == str(position) or (entry.startswith("GPU-") and card.id.startswith(entry))
        ]
        if len(named) != 1 or named[0] in chosen:
            break
        chosen += named
    return chosen


def _nvidia_cards(ours: Collection[int]) -> Iterator[Card]:
    import pynvml

    try:
        pynvml.nvmlInit()
    except (pynvml.NVMLError_LibraryNotFound, pynvml.NVMLError_DriverNotLoaded):
        return
    except pynvml.NVMLError as error:
        raise _unreadable("NVIDIA", error, "nvidia-smi") from error
    try:
        for index in range(pynvml.nvmlDeviceGetCount()):
            handle = pynvml.nvmlDeviceGetHandleByIndex(index)
            memory = pynvml.nvmlDeviceGetMemoryInfo(handle)
            users = pynvml.nvmlDeviceGetComputeRunningProcesses(handle)
            names = pynvml.nvmlDeviceGetUUID(handle), pynvml.nvmlDeviceGetName(handle)
            card = Card(names[0], "nvidia", names[1], index, memory.total)
            held = {each.pid: each.usedGpuMemory or 0 for each in users}
            yield _with_use(card, memory.used, held, ours)
    except pynvml.NVMLError as error:
        raise _unreadable("NVIDIA", error, "nvidia-smi") from error
    finally:
        pynvml.nvmlShutdown()


def _amd_cards(ours: Collection[int]) -> Iterator[Card]:
    try:
        with redirect_stdout(io.StringIO()):  # Without ROCm it prints, and raises KeyError.
            import amdsmi
        amdsmi.amdsmi_init()
    except Exception:  # No package, no library or no driver.
        return
    try:
        for handle in amdsmi.amdsmi_get_processor_handles():
            numbers, vram = (
                amdsmi.amdsmi_get_gpu_enumeration_info(handle),
                amdsmi.AmdSmiMemoryType.VRAM,
            )
            model = amdsmi.amdsmi_get_gpu_asic_info(handle)["market_name"]
            total_bytes = amdsmi.amdsmi_get_gpu_memory_total(handle, vram)
            uuid = amdsmi.amdsmi_get_gpu_device_uuid(handle)
            card = Card(uuid, "amd", model, numbers["hip_id"], total_bytes)
            users = amdsmi.amdsmi_get_gpu_process_list(handle)
            held = {each["pid"]: each["memory_usage"]["vram_mem"] for each in users}
            yield _with_use(card, amdsmi.amdsmi_get_gpu_memory_usage(handle, vram), held, ours)
    except amdsmi.AmdSmiException as error:
        raise _unreadable("AMD", error, "amd-smi") from error
    finally:
        amdsmi.amdsmi_shut_down()


def _with_use(card: Card, used_bytes: int, held: Mapping[int, int], ours: Collection[int]) -> Card:
    """A driver gives the host's process ids, or lists no process, to a container."""
    seen = {pid: size for pid, size in held.items() if psutil.pid_exists(pid)}
    others_bytes = sum(size for pid, size in seen.items() if pid not in ours)
    unseen_bytes = max(0, used_bytes - sum(seen.values()))
    if any(pid in ours for pid in seen):
        return replace(card, others_bytes=others_bytes + unseen_bytes)
    return replace(card, others_bytes=others_bytes, untraced_bytes=unseen_bytes)


def _unreadable(maker: str, error: Exception, tool: str) -> TransientError:
    return TransientError(
        f"{maker}'s driver cannot report on the GPUs: {error}.",
        f"See what {tool} says. To serve on the CPU, set CUDA_VISIBLE_DEVICES to nothing.",
    )
