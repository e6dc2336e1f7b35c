import logging
import re
import tomllib
from pathlib import Path

import pytest

from corral.basics.errors import RefusedError
from corral.checkpoints.recipes import TOOL_VERSION
from tests.standins.shapes import (
    BLOCK_FP8,
    QWEN3_235B,
    SMALL,
    block_fp8,
    packed,
    repository,
    tensors_of,
)


def is_ignored(module, recipe):
    return any(re.match(pattern.removeprefix("re:"), module) for pattern in recipe.ignore)


def test_routers_embeddings_heads_and_vision_towers_are_kept(preflight):
    kept = {
        "lm_head": [1000, 256],
        "model.embed_tokens": [1000, 256],
        "model.layers.0.mlp.gate": [8, 8],
        "model.layers.0.block_sparse_moe.gate": [8, 8],
        "model.layers.0.mlp.shared_expert_gate": [1, 8],
        "model.layers.0.feed_forward.router": [8, 8],
        "model.layers.0.linear_attn.conv1d": [8, 1, 4],
        "model.layers.0.self_attn.indexer.wk": [8, 8],
        "model.layers.0.self_attn.indexer.weights_proj": [8, 8],
        "vision_tower.encoder.layers.0.mlp.fc1": [8, 8],
        "model.visual.blocks.0.attn.qkv": [8, 8],
        "multi_modal_projector.linear_1": [8, 8],
    }
    config = SMALL | {"num_hidden_layers": 1}
    tensors = tensors_of(config) | {f"{name}.weight": ("BF16", kept[name]) for name in kept}
    recipe = preflight(repository(config, tensors), quantization="w4a16").weights.recipe
    assert [module for module in kept if not is_ignored(module, recipe)] == []
    for module in ("mlp.gate_proj", "mlp.gate_up_proj", "mlp.experts.3.w1", "self_attn.q_proj"):
        assert not is_ignored(f"model.layers.0.{module}", recipe)


@pytest.mark.parametrize(("hidden", "group_size"), [(512, 128), (576, 64), (96, 32)])
def test_groups_are_the_largest_that_divide_every_layer(preflight, hidden, group_size):
    plan = preflight(repository(SMALL | {"hidden_size": hidden}), quantization="w4a16")
    assert plan.weights.recipe.group_size == group_size


@pytest.mark.parametrize(("gpus", "group_size"), [(None, 128), (4, 128), (8, 64)])
def test_groups_are_small_enough_for_the_gpus_and_the_uploader_finds_them(
    preflight, to_folder, gpus, group_size
):
    config = QWEN3_235B | {"num_hidden_layers": 1, "num_experts": 2}
    planned = preflight(repository(config), quantization="w4a16", gpus=gpus).weights
    assert planned.recipe.group_size == group_size
    assert to_folder.chosen("acme/model", "w4a16", planned.digest) == planned


@pytest.mark.parametrize(
    ("mode", "digest"),
    [("none", "b81313f010c10dbe"), ("fp8", "b2ee221e0075650f"), ("w4a16", "13e2bcb8d4cb3dda")],
)
def test_digests_are_those_of_the_first_release(preflight, mode, digest):
    """Also of a model whose code is staged, though it is no longer run."""
    code = {"auto_map": {"AutoModelForCausalLM": "modeling.Model"}}
    files = repository(SMALL | code) | {"modeling.py": ""}
    assert preflight(files, quantization=mode).weights.digest[:16] == digest


def test_each_mode_has_a_digest_of_its_own(preflight):
    plans = [preflight(repository(), quantization=mode) for mode in ("none", "fp8", "w4a16", "fp8")]
    assert len({plan.weights.digest for plan in plans}) == 3


def test_a_quantized_checkpoint_is_left_alone(preflight, caplog):
    caplog.set_level(logging.INFO)
    files = repository(SMALL | BLOCK_FP8, packed(tensors_of(SMALL), block_fp8))
    assert preflight(files, quantization="w4a16").weights.recipe is None
    assert "already quantized (fp8)" in caplog.text


@pytest.mark.parametrize(
    ("config", "extra", "advice"),
    [
        ({"hidden_size": 200}, {}, "multiples of 32.*\n.*--quantization fp8"),
        ({"model_type": "gpt2"}, {}, "linear layers.*\n.*--quantization none"),
        ({}, {"model.layers.0.mlp.experts.down_proj": ("BF16", [4, 8, 8])}, "one tensor"),
    ],
)
def test_what_would_quantize_wrongly_is_refused_before_any_download(
    preflight, config, extra, advice
):
    with pytest.raises(RefusedError, match=advice):
        preflight(
            repository(SMALL | config, tensors_of(SMALL | config) | extra), quantization="w4a16"
        )


def test_the_version_in_the_digest_is_the_one_that_is_installed():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    assert f"llmcompressor=={TOOL_VERSION}" in project["optional-dependencies"]["quantize"]
