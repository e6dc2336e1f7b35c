import pytest

from corral.engines.hardware_needs import HardwareNeeds
from corral.spec.settings.hardware import PreflightPolicy
from tests.standins.shapes import (
    DEEPSEEK_V3,
    SCALED_CONTEXTS,
    SMALL,
    repository,
    tensors_of,
    without,
)

CONFIG = SMALL | {"num_hidden_layers": 4}
SOUND = tensors_of(CONFIG)
LAYER_BYTES = 2 * 2 * 64 * 2  # A key and a value, two heads of 64, 16 bits.
STATE = {"A_log": [8], "conv1d.weight": [512, 1, 4], "in_proj.weight": [512, 256]}


def needs_of(plan):
    return HardwareNeeds.of(
        plan.checkpoint, plan.weights, plan.submission, PreflightPolicy(concurrency=1)
    )


def in_layers(numbers, block, shapes):
    return {
        f"model.layers.{n}.{block}.{name}": ("BF16", shape)
        for n in numbers
        for name, shape in shapes.items()
    }


def named(architecture, model_type, **more):
    return CONFIG | {"architectures": [architecture], "model_type": model_type, **more}


HYBRID = without(SOUND, "*.[012].self_attn.*") | in_layers(range(3), "linear_attn", STATE)
NO_COUNT = {key: value for key, value in CONFIG.items() if key != "num_hidden_layers"}
KINDS = ["linear_attention"] * 3 + ["full_attention"]


@pytest.mark.parametrize(
    ("config", "tensors", "layers"),
    [
        (CONFIG | {"layer_types": ["sliding_attention", "full_attention"] * 2}, SOUND, 4),
        (CONFIG | {"layer_types": KINDS}, HYBRID, 1),
        (CONFIG | {"full_attention_interval": 4}, HYBRID, 1),
        (NO_COUNT | {"layers_block_type": KINDS}, HYBRID, 1),
        (NO_COUNT | {"hybrid_override_pattern": "MMM*"}, HYBRID, 1),
        (CONFIG | {"attn_layer_indices": [3]}, SOUND | in_layers(range(3), "self_attn", STATE), 1),
        (CONFIG, SOUND | in_layers(range(4), "mamba", STATE), 4),
        (CONFIG | {"num_kv_shared_layers": 1}, without(SOUND, "*.3.self_attn.[kv]_*"), 3),
        (
            CONFIG | {"layer_types": ["sliding_attention"] * 3 + ["full_attention"]},
            SOUND
            | in_layers(
                [3], "self_attn", {"k_proj.weight": [256, 256], "v_proj.weight": [256, 256]}
            ),
            5,
        ),
        (
            named("DeciLMForCausalLM", "nemotron-nas", num_key_value_heads=None)
            | {"block_configs": [{"attention": {"no_op": n == 2}} for n in range(4)]},
            without(SOUND, "*.2.self_attn.*"),
            3,
        ),
    ],
)
def test_only_what_each_layer_caches_is_counted(preflight, config, tensors, layers):
    needs = needs_of(preflight(repository(config, tensors)))
    assert needs.kv_bytes_per_token() == layers * LAYER_BYTES
    assert needs.kv_bytes_per_token(gpus=2) == layers * LAYER_BYTES // 2


def test_two_attentions_in_a_layer_have_two_caches(preflight):
    one = DEEPSEEK_V3 | {"num_hidden_layers": 2}
    tensors = {
        name.replace("self_attn.", f"self_attn.{n}."): each
        for name, each in tensors_of(one).items()
        for n in range(2)
    }
    config = one | {"architectures": ["LongcatFlashForCausalLM"], "model_type": "longcat_flash"}
    config |= {"num_layers": 2, "num_hidden_layers": 4}
    assert needs_of(preflight(repository(config, tensors))).kv_bytes_per_token() == 4608


def test_recurrent_state_limits_the_sequences_that_run_at_once(preflight):
    state = {
        "linear_num_value_heads": 512,
        "linear_value_head_dim": 128,
        "linear_key_head_dim": 1020,
    }
    plan = preflight(repository(CONFIG | state | {"layer_types": KINDS}, HYBRID))
    assert needs_of(plan).state_bytes() == 2**30
    assert plan.fit.max_num_seqs == 121  # Of the 122 GiB that an H200 has to spare.


@pytest.mark.parametrize(("changes", "tokens"), SCALED_CONTEXTS)
def test_the_context_is_what_vllm_derives(preflight, changes, tokens):
    assert preflight(repository(SMALL | changes)).checkpoint.shape.context_tokens == tokens
