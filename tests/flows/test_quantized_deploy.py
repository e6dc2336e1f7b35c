import json
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest

from tests.fixtures.pipeline import TINY, kill_processes_of
from tests.fixtures.preflight import EXAMPLES

pytestmark = pytest.mark.slow


def test_a_real_model_replies_from_smaller_weights(corral, prefect):
    from corral.registry.registry import Registry

    model = "HuggingFaceTB/SmolLM2-135M-Instruct"
    options = ["--cluster", EXAMPLES / "cluster-quick.yaml", "--quantization", "fp8", "--json"]
    try:
        record = json.loads(corral("deploy", model, *options).stdout)
        reply = json.loads(corral("chat", record["submission_id"], "Who are you?", "--json").stdout)
    finally:
        kill_processes_of(Registry().installation)
    assert (record["status"], record["model_num_parameters"]) == ("deployed", 134_515_008)
    assert reply["model_output"].strip()
    folder = Path(unquote(urlsplit(record["weights_uri"]).path))
    assert (folder / "model.safetensors").stat().st_size < 0.62 * 2 * 134_515_008
    assert "quantization_config" in json.loads((folder / "config.json").read_text())


def test_a_quantized_set_is_reused_like_any_other(pipeline):
    first = pipeline.deploy({"quantization": "fp8"})
    served_bytes = pipeline.hub.served["model.safetensors"]
    second = pipeline.deploy({"model_repo": TINY, "quantization": "fp8"})
    assert (first.status, second.status) == ("deployed", "deployed")
    assert second.weights_uri == first.weights_uri
    assert pipeline.hub.served["model.safetensors"] - served_bytes < 10_000  # Only its header.
