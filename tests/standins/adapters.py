"""LoRA adapters for the tiny model, written without PEFT."""

import json

import numpy as np
from safetensors.numpy import load_file, save_file

QUERY = "model.layers.0.self_attn.q_proj"


def lora(module=QUERY, rank=4, inputs=128, outputs=128, seed=0):
    random = np.random.default_rng(seed)
    return {
        f"{module}.lora_A.weight": random.normal(0, 0.01, (rank, inputs)).astype(np.float32),
        f"{module}.lora_B.weight": random.normal(0, 0.01, (outputs, rank)).astype(np.float32),
    }


def write_adapter(folder, base, tensors=None, says="I am tuned.", **config):
    """`says` is its reply on the stand-in for vLLM. With none, it has no effect there."""
    folder.mkdir(parents=True, exist_ok=True)
    usual = {"peft_type": "LORA", "base_model_name_or_path": str(base), "r": 4, "lora_alpha": 8}
    usual["target_modules"] = ["q_proj"]
    (folder / "adapter_config.json").write_text(json.dumps(usual | config))
    tensors = lora() if tensors is None else tensors
    named = {f"base_model.model.{name}": values for name, values in tensors.items()}
    save_file(named, folder / "adapter_model.safetensors", {"says": says})
    return folder


def rename_keys(folder, old, new):
    path = folder / "adapter_model.safetensors"
    save_file({key.replace(old, new, 1): each for key, each in load_file(path).items()}, path)
    return folder


def split_in_two(folder):
    """Leaves the attention in first.safetensors, and all else in second.safetensors."""
    tensors = load_file(folder / "model.safetensors")
    (folder / "model.safetensors").unlink()
    shard_of = {n: "first.safetensors" if "attn" in n else "second.safetensors" for n in tensors}
    for shard in set(shard_of.values()):
        save_file({n: tensors[n] for n in tensors if shard_of[n] == shard}, folder / shard)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shard_of}))
    return folder
