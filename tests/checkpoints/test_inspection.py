import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from corral.basics.errors import RefusedError
from corral.engines.hardware_needs import HardwareNeeds
from corral.spec.settings.hardware import PreflightPolicy
from tests.standins.hub import Virtual
from tests.standins.shapes import (
    BLOCK_FP8,
    DEEPSEEK_V3,
    GLM_45,
    QWEN3_4B,
    QWEN3_235B,
    SMALL,
    block_fp8,
    packed,
    repository,
    tensors_of,
)

# Two embeddings, the last norm, and in each layer: attention, feed-forward and four norms.
SMALL_PARAMETERS = 2 * 256_000 + 256 + 2 * (6 * 128 * 256 + 3 * 512 * 256 + 2 * 256 + 2 * 64)


def kv_bytes(plan, gpus=1):
    needs = HardwareNeeds.of(
        plan.checkpoint, plan.weights, plan.submission, PreflightPolicy(concurrency=1)
    )
    return needs.kv_bytes_per_token(gpus)


def test_a_tied_model_is_counted_exactly(preflight):
    plan = preflight(repository(QWEN3_4B, shards=3))
    assert plan.checkpoint.architecture == "Qwen3ForCausalLM"
    assert plan.checkpoint.num_parameters == 4_022_468_096
    assert plan.checkpoint.weights_bytes == 2 * 4_022_468_096
    assert (plan.checkpoint.quantization, kv_bytes(plan)) == ("none", 147_456)


def test_a_tied_head_that_is_stored_twice_counts_once(preflight):
    plan = preflight(repository(SMALL | {"tie_word_embeddings": True}, tensors_of(SMALL)))
    assert plan.checkpoint.num_parameters == SMALL_PARAMETERS - 256_000


@pytest.mark.slow
def test_a_mixture_of_experts_is_counted_exactly(preflight):
    plan = preflight(repository(QWEN3_235B, shards=118))
    assert (plan.checkpoint.num_parameters, kv_bytes(plan)) == (235_093_634_560, 192_512)


@pytest.mark.slow
def test_72_shards_are_counted_exactly_from_a_few_megabytes(preflight, hub):
    plan = preflight(repository(GLM_45, shards=72))
    assert (plan.checkpoint.num_parameters, kv_bytes(plan)) == (352_797_829_024, 376_832)
    assert plan.checkpoint.weights_bytes == 2 * (352_797_829_024 + 3_935_625_632)
    assert plan.checkpoint.draft_parameters == 3_935_625_632
    assert hub.bytes_served < 50e6


@pytest.mark.slow
def test_latent_attention_in_block_fp8_is_counted_exactly(preflight):
    code = {"auto_map": {"AutoModelForCausalLM": "modeling_deepseek.DeepseekV3ForCausalLM"}}
    tensors = packed(tensors_of(DEEPSEEK_V3), block_fp8)
    plan = preflight(repository(DEEPSEEK_V3 | BLOCK_FP8 | code, tensors, shards=163))
    assert plan.checkpoint.num_parameters == 671_026_419_200
    assert (plan.checkpoint.quantization, plan.checkpoint.needs_remote_code) == ("fp8", False)
    assert kv_bytes(plan) == kv_bytes(plan, gpus=8) == 61 * (512 + 64) * 2


def test_a_nested_config_describes_the_language_model(preflight):
    config = {
        "architectures": ["Qwen3VLForConditionalGeneration"],
        "text_config": SMALL | BLOCK_FP8,
        "vision_config": {"num_hidden_layers": 27, "num_attention_heads": 16},
    }
    tensors = packed(tensors_of(SMALL), block_fp8) | {"visual.layers.26.w.weight": ("BF16", [9, 9])}
    plan = preflight(repository(config, tensors))
    assert plan.checkpoint.num_parameters == SMALL_PARAMETERS + 81
    assert (plan.checkpoint.quantization, kv_bytes(plan)) == ("fp8", 2 * 2 * 2 * 64 * 2)


def test_old_style_keys_are_read_and_buffers_are_not_counted(preflight):
    config = {"architectures": ["GPT2LMHeadModel"], "model_type": "gpt2", "vocab_size": 10}
    config |= {"n_layer": 6, "n_head": 12, "n_embd": 768, "n_positions": 2048}
    layer = {"attn.c_attn.weight": [768, 2304], "mlp.c_fc.weight": [768, 8]}
    layer |= {"attn.bias": [1, 1, 1024, 1024]}
    tensors = {f"h.{n}.{name}": ("F32", shape) for n in range(6) for name, shape in layer.items()}
    plan = preflight(repository(config, tensors | {"wte.weight": ("F32", [10, 768])}))
    assert (plan.checkpoint.num_parameters, kv_bytes(plan)) == (768 * 13_882, 2 * 6 * 768 * 2)


def mixed(module):
    return 8 if "self_attn" in module else 4


def gptq(rows, columns, module):
    return {
        "qweight": ("I32", [columns * mixed(module) // 32, rows]),
        "qzeros": ("I32", [columns // 128, rows * mixed(module) // 32]),
        "scales": ("F16", [columns // 128, rows]),
        "g_idx": ("I32", [columns]),
    }


def awq(rows, columns, _module):
    return {
        "qweight": ("I32", [columns, rows // 8]),
        "qzeros": ("I32", [columns // 128, rows // 8]),
        "scales": ("F16", [columns // 128, rows]),
    }


def compressed(rows, columns, module):
    return {
        "weight_packed": ("I32", [rows, columns * mixed(module) // 32]),
        "weight_scale": ("BF16", [rows, columns // 128]),
        "weight_shape": ("I64", [2]),
    }


def fp4(rows, columns, _module):
    return {
        "weight": ("U8", [rows, columns // 2]),
        "weight_scale": ("U8", [rows, columns // 32]),
        "weight_scale_2": ("F32", []),
        "input_scale": ("F32", []),
    }


def bitsandbytes(rows, columns, _module):
    return {
        "weight": ("U8", [rows * columns // 2, 1]),
        "weight.absmax": ("U8", [rows * columns // 64]),
        "weight.nested_quant_map": ("F32", [256]),
        "weight.quant_state.bitsandbytes__nf4": ("U8", [170]),
    }


def int8(rows, columns, _module):
    return {"weight": ("I8", [rows, columns]), "weight_scale": ("BF16", [rows, 1])}


GROUPS = {
    "quant_method": "compressed-tensors",
    "config_groups": {f"g{n}": {"weights": {"num_bits": n, "group_size": 128}} for n in (8, 4)},
}


@pytest.mark.parametrize(
    ("layout", "place", "declared", "name"),
    [
        (block_fp8, "quantization_config", BLOCK_FP8["quantization_config"], "fp8"),
        (block_fp8, "nowhere", {}, "fp8"),
        (gptq, "quantization_config", {"quant_method": "auto-round", "bits": 4}, "auto-round"),
        (gptq, "quantize_config.json", {"bits": 4, "group_size": -1}, "gptq"),
        (awq, "quant_config.json", {"w_bit": 4, "q_group_size": 128}, "awq"),
        (awq, "quantization_config.json", {"quant_method": "AWQ", "bits": 4}, "awq"),
        (compressed, "compression_config", GROUPS, "w4a16"),
        (int8, "quantization_config", {"quant_method": "compressed-tensors"}, "int8"),
        (fp4, "hf_quant_config.json", {"quantization": {"quant_algo": "NVFP4"}}, "modelopt"),
        (fp4, "quantization_config", {"quant_method": "quark"}, "mxfp4"),
        (bitsandbytes, "quantization_config", {"quant_method": "bitsandbytes"}, "bitsandbytes"),
    ],
)
def test_a_quantized_model_has_as_many_parameters_as_before(
    preflight, layout, place, declared, name
):
    in_file = place.endswith(".json")
    config = SMALL if in_file else SMALL | {place: declared}
    files = repository(config, packed(tensors_of(SMALL), layout))
    files |= {place: json.dumps(declared)} if in_file else {}
    plan = preflight(files, policy={"formats": {"nvidia": ["default", "bitsandbytes"]}})
    assert (plan.checkpoint.quantization, plan.checkpoint.num_parameters) == (
        name,
        SMALL_PARAMETERS,
    )
    assert plan.checkpoint.weights_bytes < 2 * SMALL_PARAMETERS
    assert (place in {file.name for file in plan.weights.files}) == in_file


def test_fused_fp4_experts_count_two_to_a_byte(preflight):
    experts = {
        "model.mlp.experts.down_proj_blocks": ("U8", [4, 256, 8, 16]),
        "model.mlp.experts.down_proj_scales": ("U8", [4, 256, 8]),
    }
    config = SMALL | {"quantization_config": {"quant_method": "mxfp4"}}
    checkpoint = preflight(repository(config, tensors_of(SMALL) | experts)).checkpoint
    assert checkpoint.quantization == "mxfp4"
    assert checkpoint.num_parameters == SMALL_PARAMETERS + 4 * 256 * 256


def test_an_integer_table_does_not_make_a_model_quantized(preflight):
    tensors = tensors_of(SMALL) | {"model.token_order": ("I32", [1000])}
    assert preflight(repository(SMALL, tensors)).checkpoint.quantization == "none"


def test_a_declaration_that_the_tensors_belie_is_not_believed(preflight, caplog):
    assert preflight(repository(SMALL | BLOCK_FP8)).checkpoint.quantization == "none"
    assert "tensors are not quantized" in caplog.text


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ("{", "not valid JSON: line 1"),
        ("\N{BYTE ORDER MARK}{}", "BOM"),
        ("[]", "not a JSON object"),
        (b"\xff\xfe{\0}\0", "UTF-8"),
        ("{}", "names no class"),
        (json.dumps(SMALL | {"num_attention_heads": 0}), "num_attention_heads"),
        (json.dumps(SMALL | {"num_hidden_layers": "many"}), "num_hidden_layers"),
        (json.dumps(SMALL | {"rope_scaling": {"factor": float("inf")}}), "rope_scaling.factor"),
        (json.dumps(SMALL | {"num_hidden_layers": 3}), "3 layers"),
        (Virtual(b"{", 10**9), "over the limit"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_a_malformed_config_is_refused(preflight, hub, config, cause):
    with pytest.raises(RefusedError, match=f"(?s)config.json.*{cause}"):
        preflight(repository() | {"config.json": config})
    assert hub.bytes_served < 10_000


KEYS = st.sampled_from(
    [
        *SMALL,
        *("text_config", "auto_map", "AutoModelForCausalLM", "rope_scaling", "factor", "type"),
        *("quantization_config", "config_groups", "weights", "bits", "weight_block_size"),
    ]
)
VALUES = st.recursive(
    st.sampled_from([None, True, 0, 1, -1, 3, 10**30, 0.5, "", "yarn", "a--\ud800"]),
    lambda values: st.lists(values, max_size=2) | st.dictionaries(KEYS, values, max_size=3),
    max_leaves=4,
)


@pytest.mark.slow
@settings(suppress_health_check=list(HealthCheck))
@given(changes=st.dictionaries(KEYS, VALUES, min_size=1, max_size=2))
def test_any_config_is_either_planned_or_refused(preflight, changes):
    files = repository(SMALL | changes, packed(tensors_of(SMALL), compressed))
    try:
        plan = preflight(files | {"quantization_config.json": json.dumps(GROUPS)})
    except RefusedError as refusal:
        assert "Next: " in str(refusal)
    else:
        assert type(plan).model_validate_json(plan.model_dump_json()) == plan
