"""Adapters that PEFT saved, merged by Corral and judged by PEFT."""

import pytest

from tests.rig import REAL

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
    from transformers import AutoConfig, AutoModelForCausalLM

    monkeypatch.setattr("corral.weights.shard_merge.BLOCK_VALUES", 100)
    torch.manual_seed(0)
    (family, sizes), options = BASES[base], dict(options)
    model = AutoModelForCausalLM.from_config(AutoConfig.for_model(family, **sizes))
    model.save_pretrained(tmp_path / "base", max_shard_size="8KB")
    model = AutoModelForCausalLM.from_pretrained(tmp_path / "base")
    rows = len(model.resize_token_embeddings(options.pop("rows", 40), mean_resizing=False).weight)
    tokens = torch.arange(rows)[None]
    untuned = model(tokens).logits

    expected = tuned(model, tmp_path / "adapter", **options)(tokens).logits

    assert (expected - untuned).abs().max() > 1e-3
    torch.testing.assert_close(merged(to_folder, tmp_path / "adapter")(tokens).logits, expected)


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
