import json

import pytest

from tests.rig import TINY

pytestmark = pytest.mark.slow


def test_a_model_is_deployed_from_smaller_weights_which_are_reused_like_any_others(
    rig, tiny_folder
):
    first = rig.run("deploy", TINY, "--cluster", rig.cluster_file(), "--quantization", "fp8")
    assert first["status"] == "deployed"
    assert first["model_num_parameters"] == rig.plan().checkpoint.num_parameters
    assert rig.run("chat", first["submission_id"], "Who are you?")["model_output"]
    (shard,) = (rig.home / "store").rglob("model.safetensors")
    assert first["weights_uri"] == f"{shard.parent.as_uri()}/"
    assert shard.stat().st_size < 0.62 * (tiny_folder / "model.safetensors").stat().st_size
    assert "quantization_config" in json.loads(shard.with_name("config.json").read_text())

    served_bytes = rig.hub.served["model.safetensors"]
    second = rig.deploy_here({"quantization": "fp8"})

    assert (second.status, second.weights_uri) == ("deployed", first["weights_uri"])
    assert rig.hub.served["model.safetensors"] - served_bytes < 10_000  # Only its header.
