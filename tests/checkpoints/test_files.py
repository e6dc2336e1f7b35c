import json

import pytest

from corral.basics.errors import RefusedError
from corral.checkpoints.files import INDEX
from tests.standins.shapes import SMALL, repository

SHARDED = repository(shards=3)
SECOND = "model-00002-of-00003.safetensors"


@pytest.fixture
def chosen(hub, to_folder):
    def choose(files, quantization="none"):
        hub.publish("acme/model", files)
        return to_folder.chosen("acme/model", quantization)

    return choose


def names(weights):
    return {file.name for file in weights.files}


def index(weight_map):
    return {INDEX: json.dumps({"weight_map": weight_map})}


def test_only_what_serving_needs_is_chosen(chosen):
    needed = "generation_config.json preprocessor_config.json chat_template.jinja tokenizer.model"
    clutter = (
        "consolidated.safetensors pytorch_model.bin original/tokenizer.model onnx/config.json "
        "checkpoint-9/model.safetensors README.md adapter_config.json train.py trainer_state.json "
        "model-00001-of-00002.safetensors"
    )
    files = SHARDED | dict.fromkeys(f"{needed} {clutter}".split(), "{}")
    assert names(chosen(files)) == {*SHARDED, *needed.split()}


def test_code_is_chosen_when_the_model_names_it(chosen):
    config = SMALL | {"auto_map": {"AutoModelForCausalLM": "modeling.Model"}}
    assert "modeling.py" in names(chosen(repository(config) | {"modeling.py": ""}))


def test_an_index_left_behind_by_a_merge_is_ignored(chosen):
    assert names(chosen(repository() | {INDEX: SHARDED[INDEX]})) == set(repository())


@pytest.mark.parametrize("quantization", ["none", "fp8", "w4a16"])
def test_the_uploader_arrives_at_the_digest_that_was_planned(chosen, preflight, quantization):
    assert chosen(SHARDED, quantization) == preflight(SHARDED, quantization=quantization).weights


@pytest.mark.parametrize(
    ("files", "cause", "remedy"),
    [
        (["adapter_config.json", "adapter_model.safetensors"], "not a LoRA", "merge_and_unload"),
        (["adapter_model.safetensors"], "not its adapter_config", "save_pretrained"),
        (["model-q4.gguf"], "GGUF", "made from"),
        (["config.json", "pytorch_model.bin"], "pickled", "safetensors"),
        (["config.json", "run/model.safetensors"], "top level", "save_pretrained"),
        (["README.md"], "no model weights", "revision"),
    ],
)
def test_a_repository_without_servable_weights_is_refused(chosen, files, cause, remedy):
    with pytest.raises(RefusedError, match=cause) as refusal:
        chosen(dict.fromkeys(files, "{}"))
    assert remedy in refusal.value.remedy


def test_a_shard_that_was_never_uploaded_is_named(chosen):
    with pytest.raises(RefusedError, match=f"lacks shards.*{SECOND}"):
        chosen({name: body for name, body in SHARDED.items() if name != SECOND})


def test_a_shard_that_the_index_leaves_out_is_named(chosen):
    weight_map = json.loads(SHARDED[INDEX])["weight_map"]
    with pytest.raises(RefusedError, match=f"leaves out.*{SECOND}"):
        chosen(SHARDED | index({name: file for name, file in weight_map.items() if file != SECOND}))


@pytest.mark.parametrize("shard", ["pytorch_model.bin", "../model.safetensors", "a/b.safetensors"])
def test_an_index_cannot_bring_in_pickles_or_other_folders(chosen, shard):
    with pytest.raises(RefusedError, match="not a safetensors file beside it"):
        chosen({"pytorch_model.bin": "x", "a/b.safetensors": "x"} | index({"weight": shard}))


@pytest.mark.parametrize("weight_map", [None, {}, [], {"weight": ["a"]}])
def test_an_index_without_a_map_is_refused(chosen, weight_map):
    with pytest.raises(RefusedError, match="no weight_map"):
        chosen(SHARDED | index(weight_map))
