import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from corral.basics.errors import RefusedError
from corral.checkpoints.files import INDEX
from tests.standins.shapes import (
    GLM_45,
    GPTQ,
    SMALL,
    gptq,
    packed,
    renamed,
    repository,
    shard,
    tensors_of,
    without,
)

CONFIG = SMALL | {"num_hidden_layers": 3}
SOUND = tensors_of(CONFIG)
TIED = {"tie_word_embeddings": True}
HEADLESS = without(SOUND, "lm_head.*")
UNKNOWN = {"architectures": ["AcmeForCausalLM"], "model_type": "acme"}
MULTIMODAL = {"architectures": ["LlavaForConditionalGeneration"], "text_config": CONFIG}
TOWER = {f"vision_tower.layers.{n}.fc1.weight": ("BF16", [8, 8]) for n in range(50)}
WITH_TOWER = renamed(SOUND, "^", "language_model.") | TOWER


def reshaped(pattern, shape):
    return SOUND | dict.fromkeys(SOUND.keys() - without(SOUND, pattern), ("BF16", shape))


FAULTS = {
    "no head": ({}, HEADLESS, "no output head"),
    "a classifier's head": ({}, HEADLESS | {"score.weight": ("BF16", [1, 256])}, "no output head"),
    "no embedding": (TIED, without(SOUND, "*embed*"), "no input embedding"),
    "no final norm": ({}, without(SOUND, "model.norm.*"), "no final norm"),
    "a bare model": (TIED, renamed(HEADLESS, "^model.", ""), "embedding model"),
    "compiled": ({}, renamed(SOUND, "^", "_orig_mod."), "torch.compile"),
    "wrapped layers": ({}, renamed(SOUND, "mlp", "_checkpoint_wrapped_module.mlp"), "_checkpoint"),
    "DDP": ({}, renamed(SOUND, "^", "module."), "prefix `module.`"),
    "PEFT": ({}, renamed(SOUND, "^", "base_model.model."), "prefix `base_model.`"),
    "Lightning": (TIED, renamed(HEADLESS, "^", "model."), "prefix `model.`"),
    "any trainer": ({}, renamed(SOUND, "^", "actor.net."), "prefix `actor.net.`"),
    "cut from a VLM": ({}, renamed(SOUND, "^", "language_model."), "prefix `language_model.`"),
    "unmerged": ({}, SOUND | {"model.layers.0.q.lora_A.weight": ("F32", [8, 8])}, "never merged"),
    "resized": ({}, reshaped("*embed_tokens*", [1002, 256]), "1,002 rows in model.embed_tokens"),
    "a short head": ({}, reshaped("lm_head*", [999, 256]), "999 rows in lm_head"),
    "ZeRO-3": ({}, reshaped("*_proj.weight", [0]), "empty"),
    "FSDP": ({}, reshaped("*down_proj.weight", [4096]), "flattened"),
    "two models": ({}, SOUND | renamed(SOUND, "^", "ref."), "layers twice"),
    "a lost layer": ({}, without(SOUND, "*layers.1.*"), "lacks layer 1,"),
    "more layers": ({"num_hidden_layers": 2}, SOUND, "stores 3 layers"),
    "one lost mlp": ({}, without(SOUND, "*.2.mlp.*"), "mlp.down_proj.* in layer 2"),
    "every mlp lost": ({}, without(SOUND, "*.mlp.*"), "no feed-forward"),
    "most attention lost": ({}, without(SOUND, "*.[12].self_attn.*"), "no attention .* layer 1"),
    "another's heads": ({"num_key_value_heads": 4}, SOUND, "num_key_value_heads"),
    "another's width": ({"intermediate_size": 1024}, SOUND, "intermediate_size"),
}


@pytest.mark.parametrize(("changes", "tensors", "cause"), FAULTS.values(), ids=FAULTS)
def test_a_broken_checkpoint_is_refused_with_the_way_to_save_it(preflight, changes, tensors, cause):
    with pytest.raises(RefusedError, match=cause) as refusal:
        preflight(repository(CONFIG | changes, tensors))
    assert "save_pretrained" in refusal.value.remedy


def test_the_same_holds_inside_a_multimodal_model(preflight):
    assert preflight(repository(MULTIMODAL, WITH_TOWER)).checkpoint.shape.layers == 3
    for tensors, cause in (
        (without(WITH_TOWER, "*lm_head*"), "no output head"),
        (without(WITH_TOWER, "*model.layers.2.*"), "lacks layer 2"),
        (renamed(WITH_TOWER, "^", "module."), "prefix `module.`"),
    ):
        with pytest.raises(RefusedError, match=cause):
            preflight(repository(MULTIMODAL, tensors))


def test_the_same_holds_for_quantized_experts(preflight):
    config = GLM_45 | {"num_hidden_layers": 6, "n_routed_experts": 4, "quantization_config": GPTQ}
    tensors = packed(tensors_of(config), gptq)
    assert preflight(repository(config, tensors)).checkpoint.draft_parameters
    with pytest.raises(RefusedError, match=r"mlp\.experts\.3\.down_proj.* in layer 4"):
        preflight(repository(config, without(tensors, "*.4.mlp.experts.3.*")))


def test_a_tensor_in_two_shards_is_refused(preflight):
    stale = {"lm_head.weight": ("BF16", [990, 256]), "extra.bias": ("BF16", [1])}
    files = repository(CONFIG, SOUND) | {"old.safetensors": shard(stale)}
    index = dict.fromkeys(SOUND, "model.safetensors") | {"extra.bias": "old.safetensors"}
    with pytest.raises(RefusedError, match=r"lm_head\.weight twice"):
        preflight(files | {INDEX: json.dumps({"weight_map": index})})


@pytest.mark.parametrize(
    ("family", "model_type", "ties"),
    [("Gemma2", "gemma2", True), ("Cohere", "cohere", True), ("Llama", "llama", False)],
)
def test_a_config_that_is_silent_on_tying_means_its_classs_default(
    preflight, family, model_type, ties
):
    config = CONFIG | {"architectures": [f"{family}ForCausalLM"], "model_type": model_type}
    if ties:
        headless, stored = (preflight(repository(config, each)) for each in (HEADLESS, SOUND))
        assert headless.checkpoint.num_parameters == stored.checkpoint.num_parameters
    with pytest.raises(RefusedError, match="no output head"):
        preflight(repository(config | ({"tie_word_embeddings": False} if ties else {}), HEADLESS))


def test_an_unknown_architecture_gets_the_benefit_of_the_doubt(preflight, caplog):
    preflight(repository(CONFIG | UNKNOWN, without(SOUND, "*.1.mlp.*")))
    assert "in layer 1" in caplog.text
    assert "does not have AcmeForCausalLM built in" in caplog.text
    with pytest.raises(RefusedError, match="empty"):
        preflight(repository(CONFIG | UNKNOWN, reshaped("*_proj.weight", [0])))


@settings(max_examples=15, suppress_health_check=list(HealthCheck))
@given(lost=st.sampled_from(sorted(SOUND)))
def test_the_loss_of_any_one_tensor_is_noticed(preflight, lost):
    with pytest.raises(RefusedError):
        preflight(repository(CONFIG, without(SOUND, lost)))


@pytest.mark.slow
@pytest.mark.torch
@pytest.mark.parametrize(
    "model_type",
    [
        *("gpt2", "opt", "bloom", "gpt_neox", "gptj", "falcon", "phi", "olmo2", "mixtral"),
        *("gpt_oss", "gemma3", "gemma4_text", "nemotron_h", "lfm2", "falcon_h1", "zamba2"),
    ],
)
def test_what_transformers_itself_builds_is_accepted_and_counted(preflight, caplog, model_type):
    import torch
    import transformers

    config = transformers.AutoConfig.for_model(model_type)
    with torch.device("meta"):
        model = transformers.AutoModelForCausalLM.from_config(config)
    tensors = {name: ("BF16", list(each.shape)) for name, each in model.named_parameters()}
    document = json.loads(config.to_json_string()) | {"architectures": [type(model).__name__]}
    plan = preflight(repository(document, tensors), generation_params={"max_input_tokens": 256})
    assert plan.checkpoint.num_parameters == model.num_parameters()
    assert "unless its architecture" not in caplog.text
