"""Stacked experts that the installed PEFT does not write: older, Unsloth's, and damaged ones."""

import numpy as np
import pytest
from safetensors.numpy import load, load_file, save_file

from corral.basics.errors import RefusedError
from tests.standins.adapters import lora, write_adapter
from tests.standins.models import tiny_model

EXPERTS = "model.layers.0.mlp.experts"
DOWN = lora(EXPERTS, rank=3 * 4, inputs=32, outputs=128)
UNSLOTHS = {"auto_mapping": {"unsloth_fixed": True}}


@pytest.fixture
def adapter(tmp_path):
    """On a base with three experts, whose weights are zero."""
    weights = tiny_model(tmp_path / "base") / "model.safetensors"
    shapes = {"gate_proj": (64, 128), "up_proj": (64, 128), "down_proj": (128, 32)}
    experts = {
        f"{EXPERTS}.{number}.{part}.weight": np.zeros(shape, np.float32)
        for number in range(3)
        for part, shape in shapes.items()
    }
    save_file(load_file(weights) | experts, weights)

    def adapter(tensors=DOWN, **config):
        config = {"target_parameters": ["experts.down_proj"], **config}
        return write_adapter(tmp_path / "adapter", weights.parent, tensors, **config)

    return adapter


@pytest.mark.parametrize(
    ("is_old", "config"), [(True, {}), (False, UNSLOTHS | {"lora_B_layout": "rank_major"})]
)
def test_the_shapes_say_which_way_round_the_experts_were_trained(
    adapter, to_folder, is_old, config
):
    """Until 0.19.0, PEFT took an expert's rows for its inputs."""
    tensors = lora(EXPERTS, rank=3 * 4, inputs=128, outputs=32) if is_old else DOWN
    to_folder.stage(weights := to_folder.chosen(adapter(tensors, **config)))

    merged = load(to_folder.contents(weights)["model.safetensors"])
    a, b = tensors.values()
    for number in range(3):
        product = 2 * b.reshape(-1, 4, 3)[:, :, number] @ a.reshape(3, 4, -1)[number]
        found = merged[f"{EXPERTS}.{number}.down_proj.weight"]
        np.testing.assert_allclose(found, product.T if is_old else product, atol=1e-9)


_RECORD = {"parameters": {"down_proj": {"lora_B_layout": "grouped_by_expert"}}}


@pytest.mark.parametrize(
    ("tensors", "config", "cause"),
    [
        (DOWN, UNSLOTHS, "trained by Unsloth"),
        (DOWN, {"lora_B_layout": "grouped_by_expert"}, "trained by Unsloth"),
        (DOWN, {"lora_B_layout": "rank_major", "unsloth_fused_expert_lora": _RECORD}, "Unsloth"),
        (lora(EXPERTS, rank=12), {"target_parameters": ["gate_up_proj"]}, "only square"),
        (DOWN, {"target_parameters": ["gate_up_proj", "down_proj"]}, "lacks .*base_layer.lora_A"),
        (DOWN, {"target_parameters": []}, "unused"),
        (DOWN | lora(f"{EXPERTS}.base_layer"), {}, "base_layer.*unused"),
        (DOWN | lora(f"{EXPERTS}.1.down_proj", inputs=32), {}, "unused"),
        (lora(EXPERTS, rank=16, inputs=32), {}, r"shape \[16, 32\].*calls for \[12, 32\]"),
        (dict.fromkeys(DOWN, np.zeros(0, np.float32)), {}, "empty or partial save"),
    ],
)
def test_experts_that_might_be_merged_wrongly_are_refused(
    adapter, to_folder, tensors, config, cause
):
    with pytest.raises(RefusedError, match=cause):
        to_folder.chosen(adapter(tensors, **config))
