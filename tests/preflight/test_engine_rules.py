import json

import pytest

from corral.basics.errors import RefusedError
from corral.engines.transformers.support import transformers_support
from corral.engines.vllm.support import vllm_support
from corral.spec.settings.hardware import PreflightPolicy
from tests.programs import ROOT
from tests.standins.shapes import (
    BLOCK_FP8,
    GLM_45,
    GPTQ,
    QUANTIZATIONS,
    QWEN3_235B,
    SMALL,
    block_fp8,
    compressed_tensors,
    gptq,
    int4,
    packed,
    repository,
    tensors_of,
)

EXPERTS = QWEN3_235B | {"num_hidden_layers": 1, "num_experts": 2}
SHARED_EXPERT = GLM_45 | {"num_hidden_layers": 4, "n_routed_experts": 2}
FP8 = BLOCK_FP8["quantization_config"]
MPT = {"architectures": ["MptForCausalLM"], "model_type": "mpt"}


def quantized(declared, config=SMALL, only=""):
    layout = {"compressed-tensors": int4, "fp8": block_fp8}.get(declared["quant_method"], gptq)
    tensors = tensors_of(config)
    chosen = {name: tensors.pop(name) for name in list(tensors) if only in name}
    return repository(config | {"quantization_config": declared}, tensors | packed(chosen, layout))


@pytest.mark.parametrize(
    ("declared", "cause"),
    [
        *QUANTIZATIONS,
        (GPTQ | {"group_size": 16}, "gptq-group-16"),
        ({"quant_method": "fbgemm_fp8"}, "fbgemm-fp8"),
    ],
)
def test_a_quantization_is_refused_just_if_vllm_refuses_it(preflight, declared, cause):
    if cause is None:
        assert preflight(quantized(declared)).checkpoint.quantization != "none"
        return
    with pytest.raises(RefusedError, match=cause) as refusal:
        preflight(quantized(declared))
    setting = refusal.value.remedy.partition(" add ")[2].split()[0]
    assert preflight(quantized(declared), policy={"formats": {"nvidia": ["default", setting]}})


def test_each_kind_of_hardware_has_its_own_formats(preflight):
    for method in ("awq", "gptq", "auto-round", "modelopt"):
        assert preflight(quantized({"quant_method": method}), "mi300x").fit.gpus == 1
    assert preflight(quantized({"quant_method": "moe_wna16"}), "h200").fit.gpus == 1
    with pytest.raises(RefusedError, match=r"moe-wna16.*\n.*amd_model_repo"):
        preflight(quantized({"quant_method": "moe_wna16"}), "mi300x")
    with pytest.raises(RefusedError, match=r"formats\.local"):
        preflight(quantized(GPTQ), "quick")


def test_an_unknown_method_is_refused_even_over_plain_tensors(preflight):
    files = repository(SMALL | {"quantization_config": {"quant_method": "bitsandbytes"}})
    with pytest.raises(RefusedError, match="bitsandbytes"):
        preflight(files)
    assert preflight(files, quantization="fp8").weights.recipe


def test_a_quantized_indexer_is_refused(preflight):
    def with_indexer(module):
        indexer = {f"model.layers.0.self_attn.indexer.{module}.weight": ("F8_E4M3", [8, 256])}
        return repository(SMALL | BLOCK_FP8, packed(tensors_of(SMALL), block_fp8) | indexer)

    assert preflight(with_indexer("wk"))
    with pytest.raises(RefusedError, match="indexer"):
        preflight(with_indexer("weights_proj"))


@pytest.mark.parametrize("hardware", ["nvidia", "amd", "local"])
def test_an_operator_s_list_of_formats_stands_even_if_it_was_once_the_default(hardware):
    blocks = json.loads((ROOT / "tests/data/formats/1/blocks.json").read_text())
    pinned = transformers_support() if hardware == "local" else vllm_support(hardware)
    for chosen in ([], ["fp8"], blocks["policy"]["preflight"]["formats"][hardware]):
        policy = PreflightPolicy(formats={hardware: chosen})
        assert pinned.amended(policy).formats == set(chosen)


@pytest.mark.parametrize(
    ("files", "submission", "cause", "other_image"),
    [
        (repository(SMALL | MPT), {}, "MptForCausalLM", {"architectures": ["MptForCausalLM"]}),
        (
            repository(),
            {"generation_params": {"temperature": 2.5}},
            "above 2",
            {"max_temperature": 5},
        ),
        (
            repository(
                SMALL
                | {"num_attention_heads": 6, "num_key_value_heads": 3, "intermediate_size": 768}
            ),
            {"gpus": 3},
            "vocabulary, padded to 1,024",
            {"vocabulary_padding": 3},
        ),
    ],
    ids=["architecture", "temperature", "vocabulary"],
)
def test_a_rule_of_vllm_holds_only_for_the_pinned_image(
    preflight, files, submission, cause, other_image
):
    with pytest.raises(RefusedError, match=cause):
        preflight(files, **submission)
    assert preflight(files, policy={"engine": other_image}, **submission).fit.gpus
    assert preflight(files, "quick", **submission).fit.gpus == 0


def test_a_removed_class_that_transformers_may_run_only_warns(preflight, caplog):
    jamba = {"architectures": ["JambaForCausalLM"], "model_type": "jamba"}
    assert preflight(repository(SMALL | jamba), generation_params={"temperature": 2}).fit.gpus == 1
    assert "may not load it" in caplog.text


@pytest.mark.parametrize(
    ("declared", "config", "only", "cause"),
    [
        (FP8, EXPERTS, "", None),
        (GPTQ, EXPERTS, "", None),
        (FP8, EXPERTS | {"moe_intermediate_size": 1408}, "", "1408 / 8 is not a multiple of 32"),
        (compressed_tensors(), EXPERTS, "", "expert width 1536 / 8 is not a multiple of 128"),
        (compressed_tensors(group_size=64), EXPERTS, "", None),
        (FP8, SHARED_EXPERT, "", "shared expert width 1536"),
        (FP8, SHARED_EXPERT | {"intermediate_size": 10944}, ".experts.", None),
        (GPTQ, EXPERTS | {"num_attention_heads": 8, "head_dim": 64}, "", "attention width 512"),
    ],
)
def test_groups_and_blocks_must_stay_whole_on_eight_gpus(preflight, declared, config, only, cause):
    files = quantized(declared, config, only)
    if cause is None:
        assert preflight(files, gpus=8).fit.gpus == 8
    else:
        with pytest.raises(RefusedError, match=cause):
            preflight(files, gpus=8)
