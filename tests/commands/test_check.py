import json
import os

import pytest

from tests.fixtures.preflight import EXAMPLES
from tests.standins.shapes import BLOCK_FP8, GLM_45, block_fp8, packed, repository, tensors_of

pytestmark = pytest.mark.slow

H200, MI300X = EXAMPLES / "cluster-h200.yaml", EXAMPLES / "cluster-mi300x.yaml"


@pytest.fixture
def base_install(tmp_path, monkeypatch):
    """Child processes find no Prefect, and none of the extras."""
    (tmp_path / "sitecustomize.py").write_text(
        "import importlib.metadata as metadata, sys\n"
        "hidden = ['prefect', 'torch', 'transformers', 'llmcompressor', 'compressed_tensors']\n"
        "sys.modules.update(dict.fromkeys(hidden))\n"
        "find = metadata.version\n"
        "metadata.version = lambda name: find('absent-' + name if name in hidden else name)\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)


@pytest.mark.parametrize(
    ("cluster", "quantization", "gpus"),
    [(H200, "none", 8), (MI300X, "none", 4), (H200, "fp8", 4), (MI300X, "w4a16", 2)],
)
def test_glm_is_counted_and_planned_by_the_base_install(
    corral, hub, base_install, cluster, quantization, gpus
):
    hub.publish("acme/glm", repository(GLM_45, shards=72))
    options = ["--cluster", cluster, "--quantization", quantization, "--json"]
    plan = json.loads(corral("check", "acme/glm", *options).stdout)
    assert plan["model_architecture"] == "Glm4MoeForCausalLM"
    assert plan["model_num_parameters"] == 352_797_829_024
    assert plan["weights_bytes"] == 713_466_909_312
    assert (plan["quantization"], plan["gpus"]) == (quantization, gpus)


def test_a_missing_extra_is_named_before_any_weights_move(corral, hub, base_install):
    hub.publish("acme/model", repository())
    assert (
        "`quantize` extra" in corral("check", "acme/model", "--quantization=fp8", status=2).stderr
    )
    assert hub.bytes_served < 10_000


def test_block_fp8_experts_cannot_be_forced_onto_eight_gpus(corral, hub):
    config = GLM_45 | BLOCK_FP8 | {"num_hidden_layers": 4}
    hub.publish("acme/glm", repository(config, packed(tensors_of(config), block_fp8)))
    result = corral("check", "acme/glm", "--cluster", H200, "--gpus=8", status=2)
    assert "expert width 1536 / 8 is not a multiple of 128" in result.stderr


def test_people_see_the_arithmetic_and_nothing_is_stored(corral, hub, home):
    commit = hub.publish("acme/model", repository(), branch="v2")
    shown = corral("check", " https://huggingface.co/acme/model/tree/v2 ", "--cluster", H200).stdout
    assert commit in shown
    sums = "weights 0.0 + adapters 0.0 + KV cache 0.0 + overhead 4 = 4.0 GiB each"
    assert f"1 GPU: {sums}: fits." in shown
    assert not home.exists()
