import json
import logging
import os
import shutil
from pathlib import Path

import pytest

from corral.basics.errors import PermanentError, RefusedError
from corral.weights.quantize import quantize, require_quantizer
from tests.fixtures.chat import closing_client, complete
from tests.standins.models import tiny_tokenizer

pytestmark = pytest.mark.torch


@pytest.fixture(scope="module")
def experts(tmp_path_factory):
    """A real mixture of experts with random weights, in several shards."""
    import torch
    from transformers import Qwen3MoeConfig, Qwen3MoeForCausalLM

    torch.manual_seed(0)
    config = Qwen3MoeConfig(
        vocab_size=300,
        hidden_size=128,
        intermediate_size=128,
        moe_intermediate_size=64,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=2,
        num_experts=4,
        num_experts_per_tok=4,
    )
    model = Qwen3MoeForCausalLM(config).to(torch.bfloat16)
    for name, parameter in model.named_parameters():
        if "experts" in name:  # So that the output depends on them.
            parameter.data *= 8
    folder = tmp_path_factory.mktemp("experts")
    model.save_pretrained(folder, max_shard_size="300KB")
    tiny_tokenizer().save(str(folder / "tokenizer.json"))
    return folder


def logits(folder):
    import torch
    from transformers import AutoModelForCausalLM

    model, loading = AutoModelForCausalLM.from_pretrained(
        folder, dtype=torch.bfloat16, output_loading_info=True
    )
    assert not any(loading.values())
    with torch.no_grad():
        return model(torch.arange(64)[None]).logits.float()


def tensors(folder):
    from safetensors.torch import load_file

    return {n: t for shard in folder.glob("*.safetensors") for n, t in load_file(shard).items()}


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


@pytest.mark.slow
@pytest.mark.parametrize(("mode", "most_error"), [("fp8", 0.2), ("w4a16", 0.5)])
def test_a_mixture_of_experts_quantizes_and_loads(experts, preflight, tmp_path, mode, most_error):
    plan = preflight(experts, quantization=mode)
    target = tmp_path / "quantized"
    quantize(experts, target, plan.weights.recipe)

    before, after = tensors(experts), tensors(target)
    kept = {name for name in before if name in after and after[name].dtype == before[name].dtype}
    assert kept == {name for name in before if "_proj" not in name}
    assert {"model.layers.0.mlp.gate.weight", "lm_head.weight"} <= kept
    assert all(after[name].equal(before[name]) for name in kept)
    expected = logits(experts)
    assert 0 < (logits(target) - expected).norm() / expected.norm() < most_error

    result = preflight(target).checkpoint
    assert (result.quantization, result.num_parameters) == (mode, plan.checkpoint.num_parameters)
    assert result.weights_bytes < 0.65 * plan.checkpoint.weights_bytes


@pytest.mark.slow
def test_the_real_engine_replies_from_the_real_model_s_smaller_weights(
    real_model_folder, real_engine, preflight, tmp_path
):
    source, target = Path(real_model_folder), tmp_path / "quantized"
    quantize(source, target, preflight(source, quantization="fp8").weights.recipe)

    assert (target / "model.safetensors").stat().st_size < 0.62 * 2 * 134_515_008
    with closing_client(real_engine(target)) as engine:
        assert "five" in complete(engine, "one, two, three, four,", 300, 2, temperature=0).texts[0]


@pytest.mark.slow
def test_quantizing_twice_gives_the_same_bytes_and_only_our_progress(
    experts, preflight, tmp_path, capsys, caplog
):
    caplog.set_level(logging.INFO)
    recipe = preflight(experts, quantization="w4a16").weights.recipe
    for name in ("first", "second"):
        quantize(experts, tmp_path / name, recipe)
    assert contents(tmp_path / "first") == contents(tmp_path / "second")
    assert contents(tmp_path / "first").keys() == contents(experts).keys()
    assert capsys.readouterr() == ("", "")
    assert "Quantizing shard 2 of" in caplog.text


@pytest.mark.slow
def test_a_failure_leaves_no_partial_folder(experts, preflight, tmp_path):
    recipe = preflight(experts, quantization="fp8").weights.recipe
    source = shutil.copytree(experts, tmp_path / "source")
    (source / "config.json").write_text(json.dumps("read only after every shard is written"))
    with pytest.raises(PermanentError, match="Quantizing to fp8 failed"):
        quantize(source, tmp_path / "quantized", recipe)
    assert not (tmp_path / "quantized").exists()


@pytest.mark.slow
def test_a_stale_declaration_is_replaced_not_merged(experts, preflight, tmp_path):
    recipes = {
        mode: preflight(experts, quantization=mode).weights.recipe for mode in ("fp8", "w4a16")
    }
    quantize(experts, tmp_path / "earlier", recipes["w4a16"])
    source = shutil.copytree(experts, tmp_path / "source")
    shutil.copy(tmp_path / "earlier" / "config.json", source)
    quantize(source, tmp_path / "later", recipes["fp8"])
    declared = json.loads((tmp_path / "later" / "config.json").read_text())["quantization_config"]
    assert [group["weights"]["num_bits"] for group in declared["config_groups"].values()] == [8]


@pytest.mark.slow
def test_a_failure_publishes_nothing(corral, hub, home, tiny_folder, tmp_path, monkeypatch):
    (tmp_path / "llmcompressor.py").write_text(
        "def model_free_ptq(source, target, *arguments, **options):\n"
        "    target.mkdir()\n"
        "    (target / 'model.safetensors').write_text('half')\n"
        "    raise OSError('No space left on device')\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    hub.publish("acme/tiny", tiny_folder)
    options = ["--store", home / "store", "--quantization", "fp8"]
    assert "No space left" in corral("stage", "acme/tiny", *options, status=1).stderr
    assert [path for path in home.rglob("*") if path.is_file()] == []


def test_a_tool_of_another_version_may_not_write_the_set():
    with pytest.raises(RefusedError, match=r"llmcompressor 0\.0\.1.*\n.*`quantize` extra"):
        require_quantizer("0.0.1")
