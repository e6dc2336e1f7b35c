"""Copies of a real model, broken in ways that no header shows."""

import json
import random
import re
import shutil
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file

from corral.basics.clock import Deadline
from corral.checks.sanity import run_probes
from tests.fixtures.chat import responder_of, vocabulary_of


def probe_model(folder, engine):
    with responder_of(vocabulary_of(folder), engine) as responder:
        return run_probes(responder, 1e-9, Deadline(3600))


def with_random_head(source, target):
    def change(tensors):
        like, seeded = tensors["model.embed_tokens.weight"], torch.Generator().manual_seed(0)
        head = torch.randn(like.shape, generator=seeded) * 0.02
        return tensors | {"lm_head.weight": head.to(like.dtype)}

    return _copy(source, target, change, tie_word_embeddings=False)


def with_shuffled_layers(source, target):
    layers = json.loads(Path(source, "config.json").read_text())["num_hidden_layers"]
    order = random.Random(0).sample(range(layers), layers)

    def moved(name):
        return re.sub(r"(?<=layers\.)\d+", lambda number: str(order[int(number[0])]), name)

    return _copy(source, target, lambda tensors: {moved(n): t for n, t in tensors.items()})


def with_scaled(source, target, module, layers, factor):
    names = {f"model.layers.{layer}.{module}.weight" for layer in layers}

    def change(tensors):
        return tensors | {name: tensors[name] * factor for name in names}

    return _copy(source, target, change)


def with_tokenizer_of(other, source, target):
    _copy(source, target, lambda tensors: tensors)
    for path in Path(other).glob("tok*.json"):
        shutil.copyfile(path, target / path.name)
    return target


def _copy(source, target, change, **config):
    source = Path(source)
    shutil.copytree(source, target, ignore=shutil.ignore_patterns("*.safetensors", "config.json"))
    tensors = change(load_file(source / "model.safetensors"))
    save_file(tensors, target / "model.safetensors", metadata={"format": "pt"})
    config = json.loads((source / "config.json").read_text()) | config
    (target / "config.json").write_text(json.dumps(config))
    return target
