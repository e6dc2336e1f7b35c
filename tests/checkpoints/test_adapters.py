"""What Preflight makes of an adapter, from its config and headers."""

import json
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from corral.basics.errors import RefusedError
from corral.checkpoints import patterns
from corral.checkpoints.patterns import Patterns
from tests.rig import TINY
from tests.standins.adapters import QUERY, lora, write_adapter
from tests.standins.models import tiny_model
from tests.standins.shapes import BLOCK_FP8, QWEN3_4B, SMALL, repository, shard, tensors_of


def zeros(*shape, dtype=np.float32):
    return np.zeros(shape, dtype)


@pytest.fixture
def plan(rig, tmp_path):
    def plan(tensors=None, config=None, base=TINY, **submission):
        folder = write_adapter(tmp_path / "adapter", base, tensors, **config or {})
        return rig.plan({"model_repo": str(folder), **submission})

    return plan


def test_a_large_adapter_is_planned_from_headers_and_pinned_with_its_base(hub, preflight):
    base_commit = hub.publish("acme/base", repository(QWEN3_4B, shards=3))
    tensors = {
        f"base_model.model.{QUERY}.lora_A.weight": ("BF16", [2**16, 2560]),
        f"base_model.model.{QUERY}.lora_B.weight": ("BF16", [4096, 2**16]),
        "base_model.model.lm_head.weight": ("BF16", [151936, 2560]),
    }
    config = {"peft_type": "LORA", "base_model_name_or_path": "acme/base", "r": 2**16}
    config["modules_to_save"] = ["lm_head"]
    files = {"adapter_config.json": json.dumps(config), "adapter_model.safetensors": shard(tensors)}

    plan = preflight(files)

    assert (plan.weights.repo, plan.weights.merge.base_commit) == ("acme/model", base_commit)
    assert plan.checkpoint.num_parameters == 4_022_468_096 + 151936 * 2560
    assert plan.weights.merge.added_bytes == 2 * 151936 * 2560
    assert plan.fit.quantizer_storage_gib >= 7, "the adapter, and a shard twice"
    assert hub.bytes_served < 200_000


def test_the_base_is_the_submissions_or_else_the_configs(rig, plan, tmp_path):
    main = rig.plan().weights.commit
    other = rig.hub.publish(TINY, tiny_model(tmp_path / "other", seed=1), branch="v2")
    url = f"https://huggingface.co/{TINY}/tree/v2"
    plans = [
        plan(),
        plan(config={"revision": "v2"}),
        plan(config={"revision": "v2"}, base_model_revision=main),
        plan(base="/gone", base_model_repo=url),
        plan(base="acme/gone", config={"revision": "v2"}, base_model_repo=TINY),
    ]
    assert [each.weights.merge.base_commit for each in plans] == [main, other, main, other, main]
    assert plans[0].weights.digest != rig.plan().weights.digest


@pytest.mark.parametrize(
    ("tensors", "config", "cause"),
    [
        (lora(inputs=64), {}, r"shape \[4, 64\].*calls for \[4, 128\]"),
        (lora(outputs=64), {}, r"shape \[64, 4\]"),
        (lora(rank=2), {}, r"shape \[2, 128\]"),
        (lora(), {"rank_pattern": {"q_proj": 2}}, r"calls for \[2, 128\]"),
        (lora() | lora("model.layers.1.self_attn.q_proj"), {}, "layers.1.*unused"),
        (lora() | lora(f"model.{QUERY}"), {}, "unused"),
        (lora() | lora("model.norm"), {}, "model.norm.*unused"),
        (lora() | {"score.weight": zeros(2, 128)}, {}, "score.weight unused"),
        (lora() | {f"{QUERY}.lora_magnitude_vector": zeros(128)}, {}, "magnitude_vector unused"),
        (lora() | {f"{QUERY}.lora_B.bias": zeros(128)}, {"lora_bias": True}, "bias unused"),
        (lora() | {f"{QUERY}.lora_A.default.weight": zeros(4, 128)}, {}, "default.weight unused"),
        ({f"{QUERY}.lora_A.weight": zeros(4, 128)}, {}, "lacks .*lora_B.weight"),
        (lora(), {"use_dora": True}, "lacks .*magnitude_vector"),
        ({"model.norm.weight": zeros(64)}, {}, r"shape \[64\]"),
        ({"model.norm.weight": zeros(128, dtype=np.int8)}, {}, "no floats"),
        ({"lm_head.weight": zeros(999, 128)}, {}, "resizes the vocabulary in only some"),
        ({}, {}, "empty or partial save.*holds no tensors"),
        (dict.fromkeys(lora(), zeros(0)), {}, r"(?s)empty or partial save.*shape \[0\].*ZeRO-3"),
        (dict.fromkeys(lora(), zeros(512)), {}, r"(?s)partial save.*shape \[512\].*FSDP"),
        (lora() | {"lm_head.weight": zeros(0)}, {}, r"empty.*lm_head.weight the shape \[0\]"),
        ({f"{QUERY}.lora_a": zeros(128, 4)}, {}, "mlx_lm.fuse"),
        (None, {"peft_type": None, "fine_tune_type": "lora"}, "mlx_lm.fuse"),
        (lora("elsewhere"), {}, '(?s)unused.*strict_adapter_check="error"'),
        (None, {"peft_type": "IA3"}, "peft_type is IA3"),
        (None, {"init_lora_weights": "pissa_niter_4"}, "rewrites the base"),
        (None, {"init_lora_weights": "loftq"}, "rewrites the base"),
        (None, {"layer_replication": [[0, 1]]}, "uses layer_replication"),
        (None, {"trainable_token_indices": [0]}, "uses trainable_token_indices"),
        (None, {"use_next_years_idea": True}, "uses use_next_years_idea"),
        (None, {"use_mora": True}, "(?s)uses use_mora.*only a note, remove it"),
        (None, {"lora_scaling": 2}, "uses lora_scaling"),
        (None, {"peft_version": "0.100.0", "gating": "soft"}, "uses gating"),
        (None, {"r": 0}, "has a problem"),
        (None, {"lora_alpha": None}, "has a problem"),
        (None, {"lora_alpha": float("nan")}, "has a problem"),
        (None, {"alpha_pattern": {"(": 1}}, "unusable key"),
        (None, {"alpha_pattern": {"(a{9999}){9999}": 1}}, "repeats too much"),
        (None, {"base_model_name_or_path": "gpt2"}, "does not say where its base is"),
        (None, {"base_model_name_or_path": "/trainer/base"}, "base of .* cannot be found"),
    ],
)
def test_an_adapter_that_would_not_merge_whole_is_refused(plan, tensors, config, cause):
    with pytest.raises(RefusedError, match=cause):
        plan(tensors, config)


@pytest.mark.parametrize(
    "config",
    [
        {"unsloth_training_method": "qlora", "unsloth_load_in_4bit": True, "peft_version": "9.0.0"},
        {"lorap_lr_ratio": 16.0, "lorap_emb_lr": 1e-6, "lora_dtype": "bfloat16"},
        {"trained_by": "acme", "training_config": {"epochs": 3}, "peft_version": "0.22.0"},
        {"use_gradient_checkpointing": "unsloth", "fine_tune_type": "lora"},
        {"init_lora_weights": "nora"},
    ],
)
def test_what_only_records_the_training_is_accepted(plan, config):
    assert plan(config=config).weights.merge


@pytest.mark.parametrize("config", [None, {"fine_tune_type": "lora", "model": TINY}])
def test_an_adapter_that_mlx_saved_is_sent_back_to_mlx(rig, tmp_path, config):
    folder = write_adapter(tmp_path / "mlx", TINY, {f"{QUERY}.lora_a": zeros(128, 4)})
    (folder / "adapter_model.safetensors").rename(folder / "adapters.safetensors")
    (folder / "adapter_config.json").unlink()
    if config:
        (folder / "adapter_config.json").write_text(json.dumps(config))
    with pytest.raises(RefusedError, match=r"(?s)MLX's layout.*mlx_lm\.fuse"):
        rig.plan(str(folder))


def test_a_tensor_that_is_saved_both_in_and_out_of_a_wrapper_is_refused(plan):
    with pytest.raises(RefusedError, match="unused"):
        plan(lora() | lora(f"_orig_mod.{QUERY}"))


def test_a_base_must_be_a_whole_unquantized_model(rig, plan, tmp_path):
    fp8 = tensors_of(SMALL) | {f"{QUERY}.weight": ("F8_E4M3", [256, 256])}
    rig.hub.publish("acme/fp8", repository(SMALL | BLOCK_FP8, fp8))
    with pytest.raises(RefusedError, match=r"is quantized \(fp8\)"):
        plan(base="acme/fp8")
    with pytest.raises(RefusedError, match="is an adapter itself"):
        plan(base=write_adapter(tmp_path / "first", TINY))
    with pytest.raises(RefusedError, match="is no adapter"):
        rig.plan({"base_model_repo": TINY})


def test_a_model_that_vllm_always_ties_is_not_untied(rig, plan):
    gemma = SMALL | {"model_type": "gemma2", "tie_word_embeddings": True}
    rig.hub.publish("acme/gemma", repository(gemma))
    with pytest.raises(RefusedError, match="cannot serve a gemma2 model"):
        plan(lora("lm_head", inputs=256, outputs=1000), base="acme/gemma")


def test_an_adapter_beside_a_whole_model_is_merged_only_when_a_base_is_named(rig, tmp_path, caplog):
    both = str(write_adapter(tiny_model(tmp_path / "both"), TINY))
    assert rig.plan(both).weights.merge is None
    assert "without its adapter" in caplog.text
    assert rig.plan({"model_repo": both, "base_model_repo": TINY}).weights.merge


def test_only_a_trusted_bases_code_runs(rig, plan, tmp_path):
    config = json.loads((tiny_model(base := tmp_path / "base") / "config.json").read_text())
    config |= {"model_type": "own", "auto_map": {"AutoModelForCausalLM": "modeling.Model"}}
    (base / "config.json").write_text(json.dumps(config))
    for trusted in (tmp_path / "adapter", tmp_path / "BASE"):
        rig.changes = {"policy": {"preflight": {"allow_remote_code": [str(trusted)]}}}
        with pytest.raises(RefusedError, match="remote code"):
            plan(base=base)
    rig.changes = {"policy": {"preflight": {"allow_remote_code": [str(base)]}}}
    assert plan(base=base).checkpoint.needs_remote_code

    (tmp_path / "adapter/tokenizer_config.json").write_text('{"auto_map": ["mine.Tokenizer"]}')
    with pytest.raises(RefusedError, match="names code that its base does not"):
        plan(base=base)


def test_a_pattern_that_backtracks_for_ever_is_given_up(monkeypatch):
    monkeypatch.setattr(patterns, "MAX_CPU_SECONDS", 0.05)
    with pytest.raises(RefusedError, match="takes more than"):
        Patterns({r"(.|..|...)+(.|..)+\3\4\d": 1}, "rank_pattern").get("a" * 200, 8)


_KEY_PARTS = ["q_proj", "proj", ".", r"\.", ".*", "^", "layers", r"\d{1,2}", "1", "|", "[qk]_"]
_KEYS = st.lists(st.sampled_from(_KEY_PARTS), max_size=4).map("".join)


@given(st.lists(_KEYS, unique=True), st.sampled_from([QUERY, "layers.11.k_proj", "proj"]))
def test_the_first_key_that_matches_after_a_dot_wins(keys, module):
    matching = (key for key in keys if re.match(rf"(.*\.)?({key})$", module))
    assert Patterns({key: key for key in keys}, "").get(module, None) == next(matching, None)
