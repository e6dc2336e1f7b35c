"""The CPU time and memory that merging an adapter takes: `python -m benchmarks.merging`.

`corral stage` takes an adapter of rank 16 on every matrix, and its random bfloat16 base, from
folders to a folder. The target is at most one shard of memory more than staging the base alone.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import ml_dtypes
import numpy as np

from tests.standins.adapters import lora, write_adapter
from tests.standins.shapes import SMALL, shard

WIDTH, LAYER_MIB = 4096, 32
LAYOUTS = ((2, 256), (8, 256), (1, 1024))  # Shards, and the MiB in each.
# The kernel's figure for a child starts from its parent's, so the child reports its own.
REPORTING = (
    "import atexit, runpy; atexit.register(lambda: print(open('/proc/self/status').read()));"
    "runpy.run_module('corral_app', run_name='__main__')"
)


def write_model(folder, shards, shard_mib):
    weight = np.random.default_rng(0).normal(0, 0.02, (WIDTH, WIDTH)).astype(ml_dtypes.bfloat16)
    layers, shard_of, tensors = shard_mib // LAYER_MIB, {}, {}
    (base := folder / "base").mkdir()
    for number in range(shards):
        modules = [f"model.layers.{number * layers + n}.mlp.up_proj" for n in range(layers)]
        header = {f"{module}.weight": ("BF16", weight.shape) for module in modules}
        with (base / f"{number}.safetensors").open("wb") as file:
            file.writelines([shard(header).head, *[weight.tobytes()] * layers])
        shard_of |= dict.fromkeys(header, f"{number}.safetensors")
        for module in modules:
            tensors |= lora(module, 16, WIDTH, WIDTH)
    (base / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shard_of}))
    (base / "config.json").write_text(json.dumps(SMALL | {"num_hidden_layers": shards * layers}))
    return base, write_adapter(folder / "adapter", base, tensors, r=16)


def cpu_seconds():
    return os.times().children_user + os.times().children_system


def measure(model):
    """CPU seconds and peak MiB, into an empty store."""
    with tempfile.TemporaryDirectory() as store:
        command, began = [sys.executable, "-c", REPORTING, "stage", model], cpu_seconds()
        said = subprocess.run([*command, "--store", store], capture_output=True, check=True).stdout
        return cpu_seconds() - began, int(re.search(rb"VmHWM:\s*(\d+)", said)[1]) // 1024


def main():
    print("| Shards | Base alone | Merged |\n|---|---|---|")
    is_met = True
    for shards, shard_mib in LAYOUTS:
        with tempfile.TemporaryDirectory() as folder:
            plain, merged = map(measure, write_model(Path(folder), shards, shard_mib))
        cells = " | ".join(f"{seconds:.1f} s, {mib} MiB" for seconds, mib in (plain, merged))
        print(f"| {shards} of {shard_mib} MiB | {cells} |")
        is_met &= merged[1] <= plain[1] + shard_mib
    return 0 if is_met else 1


if __name__ == "__main__":
    sys.exit(main())
