"""What quantizing saves and costs: `python -m benchmarks.quantization [size|memory]`.

size:   stages a real model in each mode, and measures its weights and its perplexity.
memory: quantizes random weights in several layouts, and measures each run's peak memory.
"""

import argparse
import json
import math
import multiprocessing
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from pydoc_data.topics import topics
from urllib.parse import unquote, urlsplit

import torch
import transformers
from safetensors.torch import save_file

from corral.checkpoints.recipes import TOOL_VERSION
from corral.spec.weight_sets import Recipe
from corral.weights.quantize import quantize

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
WINDOWS, WINDOW_TOKENS = 16, 256
MIB = 2**20
LAYER_SHAPE, LAYER_MIB = (4096, 4096), 32
LAYOUTS = ((4, 128), (16, 128), (1, 512))  # Shards, and the MiB in each.


def staged(store, mode, model=MODEL):
    command = [sys.executable, "-m", "corral_app", "stage", model, "--json"]
    options = ["--store", store, "--quantization", mode]
    result = subprocess.run([*command, *options], stdout=subprocess.PIPE, check=True)
    return Path(unquote(urlsplit(json.loads(result.stdout)["uri"]).path))


def perplexity(folder):
    """On the openings of the longest topics of Python's own help, which every machine has."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    losses = []
    for text in sorted(set(topics.values()), key=len)[-WINDOWS:]:
        tokens = tokenizer(" ".join(text.split())[:4000], return_tensors="pt").input_ids
        window = tokens[:, :WINDOW_TOKENS]
        with torch.no_grad():
            losses.append(model(window, labels=window).loss.item())
    return math.exp(sum(losses) / len(losses))


def measure_size():
    transformers.logging.disable_progress_bar()
    print(
        f"{MODEL}, on {WINDOWS} x {WINDOW_TOKENS} tokens of Python {sys.version.split()[0]}'s help"
    )
    print("| Mode | Weights | Perplexity |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as store:
        for mode in ("none", "fp8", "w4a16"):
            folder = staged(store, mode)
            size = sum(shard.stat().st_size for shard in folder.glob("*.safetensors"))
            print(f"| {mode} | {size / 1e6:.1f} MB | {perplexity(folder):.2f} |", flush=True)


def write_shards(folder, shards, shard_mib):
    folder.mkdir()
    weight, weight_map = torch.randn(LAYER_SHAPE, dtype=torch.bfloat16), {}
    for shard in range(shards):
        names = [f"layers.{shard}.proj_{n}.weight" for n in range(shard_mib // LAYER_MIB)]
        save_file({name: weight.clone() for name in names}, folder / f"{shard}.safetensors")
        weight_map |= dict.fromkeys(names, f"{shard}.safetensors")
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": weight_map}))
    (folder / "config.json").write_text("{}")


def peak_mib_of_quantizing(source, target):
    quantize(source, target, Recipe(mode="fp8", tool_version=TOOL_VERSION))
    # Unlike getrusage, this does not inherit the parent's peak.
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) // 1024


def measure_memory():
    print("| Model | Shards | Peak memory |\n|---|---|---|")
    for shards, shard_mib in LAYOUTS:
        fresh_process = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        with tempfile.TemporaryDirectory() as folder, fresh_process:
            source, target = Path(folder, "source"), Path(folder, "target")
            write_shards(source, shards, shard_mib)
            peak_mib = fresh_process.submit(peak_mib_of_quantizing, source, target).result()
        print(f"| {shards * shard_mib} MiB | {shards} x {shard_mib} MiB | {peak_mib} MiB |")


if __name__ == "__main__":
    parts = {"size": measure_size, "memory": measure_memory}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=parts)
    chosen = parser.parse_args().part
    for name, measure in parts.items():
        if chosen in (None, name):
            measure()
