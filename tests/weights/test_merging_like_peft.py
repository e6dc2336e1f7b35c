"""Adapters that PEFT saved, merged by Corral and judged by PEFT."""

import dataclasses
import json

import pytest

from corral.checkpoints.adapter_config import HARMLESS, KNOWN_PEFT, VARIANTS, AdapterConfig
from tests.checkpoints.transformers_renames import RENAMES_FILE, rules_of, without_weights
from tests.rig import REAL
from tests.standins.adapters import rename_keys

pytestmark = [
    pytest.mark.slow,
    pytest.mark.torch,
    pytest.mark.filterwarnings("ignore::UserWarning"),
]

_LLAMA = {"hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 2, "vocab_size": 40}
_LLAMA |= {"num_attention_heads": 4, "num_key_value_heads": 2, "attention_bias": True}
_EYES = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
BASES = {
    "llama": ("llama", _LLAMA),
    "tied": ("llama", _LLAMA | {"tie_word_embeddings": True}),
    "gpt2": ("gpt2", {"n_embd": 16, "n_layer": 2, "n_head": 2, "vocab_size": 40}),
    "gemma3": ("gemma3", {"text_config": _LLAMA | {"head_dim": 4}, "vision_config": _EYES}),
}
QUERIES, ENDS = ["q_proj"], ["embed_tokens", "lm_head"]
ADAPTERS = {
    "plain": ("llama", {"target_modules": "all-linear"}),
    "rslora": ("llama", {"use_rslora": True}),
    "patterns": (
        "llama",
        {"rank_pattern": {r"1\.self_attn.q_proj": 2, "q_proj": 3}, "alpha_pattern": {"v_proj": 1}},
    ),
    "ends": ("llama", {"target_modules": ENDS}),
    "saved": ("llama", {"modules_to_save": [*ENDS, "input_layernorm"]}),
    "biases": ("llama", {"bias": "all", "lora_bias": True}),
    "dora": ("llama", {"use_dora": True, "target_modules": ["k_proj", "embed_tokens"]}),
    "resized": ("llama", {"rows": 47, "target_modules": [*QUERIES, *ENDS]}),
    "tied": ("tied", {}),
    "tied, head saved": ("tied", {"modules_to_save": ENDS[1:]}),
    "tied, embedding saved": ("tied", {"modules_to_save": ENDS[:1]}),
    "tied, head targeted": ("tied", {"target_modules": ENDS[1:]}),
    "tied, embedding targeted": ("tied", {"target_modules": ENDS[:1]}),
    "tied, resized": ("tied", {"rows": 47}),
    "tied, resized and targeted": ("tied", {"rows": 47, "target_modules": ENDS[:1]}),
    "kept tied, saved": ("tied", {"modules_to_save": ENDS[:1], "ensure_weight_tying": True}),
    "kept tied, targeted": ("tied", {"target_modules": ENDS[:1], "ensure_weight_tying": True}),
    "conv1d": ("gpt2", {"target_modules": ["c_attn", "c_proj", "lm_head"]}),
    "conv1d dora": ("gpt2", {"target_modules": ["c_proj"], "use_dora": True}),
    "multimodal": ("gemma3", {"target_modules": QUERIES, "modules_to_save": ["lm_head"]}),
}


def tuned(model, folder, **options):
    """With every trainable value moved, since a new adapter changes nothing."""
    import torch
    from peft import LoraConfig, get_peft_model

    model = get_peft_model(model, LoraConfig(r=4, lora_alpha=6, **options)).eval()
    with torch.no_grad():
        for parameter in model.parameters():
            parameter += parameter.requires_grad * 0.1 * torch.randn_like(parameter)
    model.save_pretrained(folder)
    return model


def merged(stager, adapter, **options):
    from transformers import AutoModelForCausalLM

    stager.stage(weights := stager.chosen(adapter))
    folder = stager.stored(weights).local_path
    model, report = AutoModelForCausalLM.from_pretrained(
        folder, output_loading_info=True, **options
    )
    assert not any(report.values())
    return model


@pytest.mark.parametrize(("base", "options"), ADAPTERS.values(), ids=ADAPTERS)
def test_the_merged_model_computes_what_the_adapted_one_does(
    to_folder, tmp_path, monkeypatch, base, options
):
    """Not PEFT's merge but its logits, since it merges tied models wrongly."""
    import torch

    monkeypatch.setattr("corral.weights.shard_merge.BLOCK_VALUES", 100)
    model, options = saved_base(tmp_path / "base", *BASES[base]), dict(options)
    rows = len(model.resize_token_embeddings(options.pop("rows", 40), mean_resizing=False).weight)
    tokens = torch.arange(rows)[None]
    untuned = model(tokens).logits

    expected = tuned(model, tmp_path / "adapter", **options)(tokens).logits

    assert (expected - untuned).abs().max() > 1e-3
    torch.testing.assert_close(merged(to_folder, tmp_path / "adapter")(tokens).logits, expected)


_EXPERTS = _LLAMA | {"head_dim": 4, "num_experts_per_tok": 2}
_ROUTED = {"num_local_experts": 3}
_FINE = {"num_experts": 3, "moe_intermediate_size": 8}  # Which makes gate_up_proj square.
_MAMBA = {"mamba_num_heads": 4, "mamba_head_dim": 4, "n_groups": 1, "ssm_state_size": 4}
_NEMOTRON = {"layers_block_type": ["mamba", "attention", "moe"], "n_routed_experts": 3}
_NEMOTRON |= {"moe_intermediate_size": 12, "moe_shared_expert_intermediate_size": 8}
STACKED = {"target_modules": QUERIES, "target_parameters": ["down_proj", "experts.gate_up_proj"]}
ALL_LINEAR = {"target_modules": "all-linear"}
CONVERTED = {
    "qwen3_moe": ("qwen3_moe", _EXPERTS | _FINE, ALL_LINEAR),
    "mixtral": ("mixtral", _EXPERTS | _ROUTED, ALL_LINEAR),
    "one stack, and the router": (
        "mixtral",
        _EXPERTS | _ROUTED,
        {"target_parameters": ["gate_up_proj", "gate.weight"], "use_rslora": True}
        | {"rank_pattern": {"gate.weight": 2}, "alpha_pattern": {r"1\.mlp.*gate_up_proj": 1}},
    ),
    "stacked on disk": ("granitemoe", _EXPERTS | _ROUTED, STACKED),
    "stacked and transposed": ("gpt_oss", _EXPERTS | _ROUTED | {"intermediate_size": 16}, STACKED),
    "nemotron_h": (
        "nemotron_h",
        _EXPERTS | _MAMBA | _NEMOTRON,
        {"target_modules": ["in_proj", "q_proj"], "target_parameters": ["up_proj", "down_proj"]},
    ),
    "gpt_neox": ("gpt_neox", _LLAMA, {"target_modules": ["dense", "lm_head"]}),
    "gemma3": (*BASES["gemma3"], ALL_LINEAR),
}


def saved_base(folder, family, sizes):
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM

    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_config(AutoConfig.for_model(family, **sizes))
    model.save_pretrained(folder, max_shard_size="8KB")
    return AutoModelForCausalLM.from_pretrained(folder)


def assert_same_weights(ours, theirs):
    import torch

    torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), rtol=0, atol=1e-6)


@pytest.mark.parametrize(("family", "sizes", "options"), CONVERTED.values(), ids=CONVERTED)
def test_a_base_that_transformers_renames_or_stacks_gets_pefts_own_weights(
    to_folder, tmp_path, monkeypatch, family, sizes, options
):
    monkeypatch.setattr("corral.weights.shard_merge.BLOCK_VALUES", 100)
    model = tuned(saved_base(tmp_path / "base", family, sizes), tmp_path / "adapter", **options)

    assert_same_weights(merged(to_folder, tmp_path / "adapter"), model.merge_and_unload())


@pytest.mark.parametrize("tower", ["vision_tower.", "vision_tower.vision_model."])
def test_a_tower_is_found_under_the_name_that_the_hub_has(to_folder, tmp_path, tower):
    """transformers 4 had `vision_model` in its names too."""
    from safetensors.torch import save_file

    model = saved_base(base := tmp_path / "base", *BASES["gemma3"])
    hubs = {
        name.replace("model.vision_tower.", "vision_tower.vision_model.")
        .replace("model.language_model.", "language_model.model.")
        .replace("model.multi_modal", "multi_modal"): values
        for name, values in model.named_parameters()
    }
    for file in base.glob("model*"):
        file.unlink()
    save_file(hubs, base / "model.safetensors")
    expected = tuned(model, tmp_path / "adapter", **ALL_LINEAR).merge_and_unload()

    adapter = rename_keys(tmp_path / "adapter", "vision_tower.", tower)
    assert_same_weights(merged(to_folder, adapter), expected)


def test_every_setting_of_peft_is_read_harmless_or_refused():
    import peft

    settings = {field.name for field in dataclasses.fields(peft.LoraConfig)}
    assert settings - HARMLESS - AdapterConfig.model_fields.keys() == VARIANTS
    assert peft.__version__ == ".".join(map(str, KNOWN_PEFT))


def test_the_renames_are_those_of_transformers():
    """If not, `python -m tests.checkpoints.transformers_renames` renews them."""
    import transformers

    listed = json.loads(RENAMES_FILE.read_text())
    assert listed["version"] == transformers.__version__
    assert listed["rules"]["gemma3"] == rules_of(without_weights("gemma3"))


def test_the_real_model_gets_pefts_own_weights_within_a_rounding_step(tmp_path):
    import torch
    from transformers import AutoModelForCausalLM

    from corral.spec.settings.storage import StoreSettings
    from tests.fixtures.staging import Stager
    from tests.standins.clock import VirtualClock

    stager = Stager(StoreSettings(url=str(tmp_path / "store")), VirtualClock())
    stager.stage(base := stager.chosen(REAL))
    model = AutoModelForCausalLM.from_pretrained(stager.stored(base).local_path, dtype="float32")
    model.name_or_path = REAL
    torch.manual_seed(0)

    expected = tuned(model, tmp_path / "real", target_modules="all-linear").merge_and_unload()

    ours, rounded = merged(stager, tmp_path / "real"), expected.bfloat16().state_dict()
    torch.testing.assert_close(ours.state_dict(), rounded, rtol=2**-7, atol=1e-7)
    differing = sum((each != rounded[name]).sum() for name, each in ours.state_dict().items())
    assert differing < ours.num_parameters() / 1000
