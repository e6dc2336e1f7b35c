"""Staging an adapter. test_merging_like_peft.py checks the sums of each kind."""

import json

import numpy as np
import pytest
from safetensors.numpy import load

from corral.basics.errors import RefusedError
from tests.fixtures.sources import files_in
from tests.standins.adapters import QUERY, lora, rename_keys, split_in_two, write_adapter
from tests.standins.models import tiny_model

BASE = "acme/base"


@pytest.fixture
def base(hub, tmp_path):
    hub.publish(BASE, folder := split_in_two(tiny_model(tmp_path / "base")))
    return files_in(folder)


def test_only_the_touched_shard_is_made_anew(base, place, stager, hub, home, tmp_path):
    place.write(write_adapter(tmp_path / "adapter", BASE))
    stager.stage(stager.chosen(BASE))
    weights = stager.chosen(place.repo)
    hub.served.clear()

    staged = stager.stage(weights)

    merged, stored = stager.contents(weights), stager.stored(weights)
    assert [name for name in base | merged if base[name] != merged[name]] == ["first.safetensors"]
    before, after = load(base["first.safetensors"]), load(merged["first.safetensors"])
    a, b = lora().values()
    before[f"{QUERY}.weight"] += 2 * b @ a
    np.testing.assert_equal(after, before)
    assert staged.bytes_copied == sum(map(len, base.values()))
    assert max(hub.served[name] for name in ("first.safetensors", "second.safetensors")) < 2000
    assert stored.verify(stored.manifest(), full=True) == {}
    assert stored.manifest().merge.base_repo == BASE
    assert list((home / "scratch").iterdir()) == []


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("", "_orig_mod."),
        ("", "module._orig_mod."),
        ("", "base_model.model."),
        ("model.layers", "_orig_mod.model.layers"),
        ("self_attn", "_fsdp_wrapped_module._checkpoint_wrapped_module.self_attn"),
        ("lora_A.", "lora_A._fsdp_wrapped_module."),
    ],
)
def test_a_trainers_wrapper_in_the_keys_changes_nothing(base, to_folder, tmp_path, old, new):
    plain, wrapped = (
        write_adapter(tmp_path / name, BASE, alpha_pattern={f"^{QUERY}": 3}) for name in "ab"
    )
    sets = to_folder.chosen(plain), to_folder.chosen(rename_keys(wrapped, old, new))
    for weights in sets:
        to_folder.stage(weights)

    assert sets[0].digest != sets[1].digest
    assert to_folder.contents(sets[0]) == to_folder.contents(sets[1]) != base


def test_the_digest_follows_the_adapter_its_config_and_its_base(base, hub, to_folder, tmp_path):
    def digest(repo="acme/adapter", **options):
        hub.publish(repo, write_adapter(tmp_path / "adapter", BASE, **options))
        return to_folder.chosen(repo).digest

    digests = [digest(), digest(tensors=lora(seed=1)), digest(lora_alpha=9)]
    assert digest("other/fork") == digests[0]
    hub.publish(BASE, tiny_model(tmp_path / "newer", seed=1))
    assert len({*digests, digest()}) == 4


def test_an_adapters_tokenizer_displaces_every_form_of_its_bases(base, hub, to_folder, tmp_path):
    hub.publish(BASE, base | {"chat_template.jinja": b"the base's"})
    adapter = write_adapter(tmp_path / "adapter", BASE)
    (adapter / "tokenizer.model").write_text("own")
    kept = to_folder.chosen(adapter)
    (adapter / "tokenizer_config.json").write_text(json.dumps({"chat_template": "own"}))

    to_folder.stage(weights := to_folder.chosen(adapter))

    merged = to_folder.contents(weights)
    assert "chat_template.jinja" in [file.name for file in kept.files]
    assert merged.keys() == base.keys() - {"tokenizer.json"} | {"tokenizer.model"}
    assert merged["tokenizer_config.json"] == b'{"chat_template": "own"}'


def test_an_adapter_that_diverged_stores_nothing(base, to_folder, tmp_path):
    tensors = lora()
    tensors[f"{QUERY}.lora_B.weight"][3, 1] = np.nan
    weights = to_folder.chosen(write_adapter(tmp_path / "adapter", BASE, tensors))

    with pytest.raises(RefusedError, match=f"{QUERY}.weight values that are not finite"):
        to_folder.stage(weights)
    assert to_folder.left_behind(weights) == []


@pytest.mark.slow
@pytest.mark.torch
def test_the_merged_model_is_what_gets_quantized(base, to_folder, tmp_path):
    adapter = write_adapter(tmp_path / "adapter", BASE)
    to_folder.stage(plain := to_folder.chosen(adapter))
    for name, content in to_folder.contents(plain).items():
        (tmp_path / name).write_bytes(content)
    sets = [to_folder.chosen(repo, "fp8") for repo in (adapter, tmp_path, BASE)]
    for weights in sets:
        to_folder.stage(weights)

    at_once, in_two_steps, untuned = (
        to_folder.contents(each)["first.safetensors"] for each in sets
    )
    assert at_once == in_two_steps != untuned
