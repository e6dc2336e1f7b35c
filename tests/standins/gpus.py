"""Stands in for the GPU drivers behind `pynvml` and `amdsmi`, after their makers' references.

The real `pynvml` keeps its types and errors, and only its calls into the driver are replaced.
`amdsmi` cannot be imported without ROCm, so all of it is.
"""

import sys
from dataclasses import dataclass, field
from enum import IntEnum
from types import SimpleNamespace

GIB = 2**30


@dataclass
class Gpu:
    model: str = "NVIDIA H100 80GB HBM3"
    total_bytes: int = 80 * GIB
    held: dict = field(default_factory=dict)
    """By process id. None where NVML cannot tell."""
    unlisted_bytes: int = 0

    @property
    def used_bytes(self):
        return sum(filter(None, self.held.values())) + self.unlisted_bytes


def install_nvidia(monkeypatch, gpus, failure=None):
    """`failure` is one of NVML's return codes, which nvmlInit then gives."""
    import pynvml

    def initialize():
        if failure:
            raise pynvml.NVMLError(failure)

    def memory(index):
        gpu = gpus[index]
        return pynvml.c_nvmlMemory_t(
            gpu.total_bytes, gpu.total_bytes - gpu.used_bytes, gpu.used_bytes
        )

    calls = {
        "nvmlInit": initialize,
        "nvmlShutdown": lambda: None,
        "nvmlDeviceGetCount": lambda: len(gpus),
        "nvmlDeviceGetHandleByIndex": lambda index: index,
        "nvmlDeviceGetUUID": lambda index: f"GPU-{index}f3c9a1e-5b7d-4e2a-9c41-0123456789ab",
        "nvmlDeviceGetName": lambda index: gpus[index].model,
        "nvmlDeviceGetMemoryInfo": memory,
        "nvmlDeviceGetComputeRunningProcesses": lambda index: [
            pynvml.nvmlFriendlyObject({"pid": pid, "usedGpuMemory": size})
            for pid, size in gpus[index].held.items()
        ],
    }
    for name, call in calls.items():
        monkeypatch.setattr(pynvml, name, call)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)


def install_amd(monkeypatch, gpus):
    """Its handles come in the reverse of HIP's order, since the two need not agree."""
    import pynvml

    install_nvidia(monkeypatch, [], pynvml.NVML_ERROR_LIBRARY_NOT_FOUND)
    module = SimpleNamespace(
        AmdSmiException=type("AmdSmiException", (Exception,), {}),
        AmdSmiMemoryType=IntEnum("AmdSmiMemoryType", ["VRAM", "VIS_VRAM", "GTT"], start=0),
        amdsmi_init=lambda: None,
        amdsmi_shut_down=lambda: None,
        amdsmi_get_processor_handles=lambda: list(range(len(gpus)))[::-1],
        amdsmi_get_gpu_enumeration_info=lambda n: {"hip_id": n, "hsa_id": n + 1, "drm_card": n},
        amdsmi_get_gpu_asic_info=lambda n: {"market_name": gpus[n].model, "vendor_id": "0x1002"},
        amdsmi_get_gpu_device_uuid=lambda n: f"{n}1ff74a1-0000-1000-80d8-0123456789ab",
        amdsmi_get_gpu_memory_total=lambda n, kind: gpus[n].total_bytes * (kind == 0),
        amdsmi_get_gpu_memory_usage=lambda n, kind: gpus[n].used_bytes * (kind == 0),
        amdsmi_get_gpu_process_list=lambda n: [
            {"pid": pid, "name": "python", "memory_usage": {"vram_mem": size, "gtt_mem": 0}}
            for pid, size in gpus[n].held.items()
        ],
    )
    monkeypatch.setitem(sys.modules, "amdsmi", module)
