import json

import pytest

from corral.basics.errors import RefusedError
from corral.preflight.planning import replan
from corral.spec.settings.cluster import ClusterSettings, read_cluster_file
from tests.fixtures.preflight import EXAMPLES
from tests.standins.shapes import SMALL, repository

AUTO_MAP = {"auto_map": {"AutoModelForCausalLM": "modeling.Model"}}
OWN_CODE = AUTO_MAP | {"architectures": ["AcmeForCausalLM"], "model_type": "acme"}


def test_the_revision_in_a_url_is_pinned(preflight, hub):
    commit = hub.publish("acme/model", repository(shards=2), branch="v2")
    plan = preflight(repository(), model_repo=" https://huggingface.co/acme/model/tree/v2 ")
    assert plan.weights.commit == commit


@pytest.mark.parametrize(
    ("submission", "advice"),
    [
        ({"model_repo": "acme/misspelt"}, "spelling"),
        ({"model_repo": "acme/private"}, "HF_TOKEN"),
        ({"model_repo": "acme/gated"}, "gated"),
        ({"model_revision": "v9"}, "no revision v9"),
    ],
)
def test_what_cannot_be_read_is_refused(preflight, hub, submission, advice):
    for access in ("private", "gated"):
        hub.publish(f"acme/{access}", repository(), access=access)
    with pytest.raises(RefusedError, match=advice):
        preflight(repository(), **submission)


@pytest.mark.parametrize(
    ("name", "cause"), [("tokenizer.json", "no tokenizer"), ("config.json", "is missing")]
)
def test_a_missing_file_is_refused(preflight, name, cause):
    files = repository() | {"tokenizer_config.json": "{}"}
    del files[name]
    with pytest.raises(RefusedError, match=cause):
        preflight(files)


@pytest.mark.parametrize(
    "config",
    [
        {"architectures": ["BertForSequenceClassification"]},
        {"architectures": ["Qwen3Model"]},
        {"architectures": ["T5ForConditionalGeneration"], "is_encoder_decoder": True},
    ],
)
def test_a_model_that_does_not_continue_text_is_refused(preflight, config):
    with pytest.raises(RefusedError, match="not a generative model"):
        preflight(repository(SMALL | config))


@pytest.mark.parametrize(
    "files",
    [
        repository(SMALL | OWN_CODE),
        repository() | {"tokenizer_config.json": '{"auto_map": {"AutoTokenizer": ["t.T", null]}}'},
        repository() | {"preprocessor_config.json": '{"auto_map": {"AutoProcessor": "p.P"}}'},
    ],
)
def test_remote_code_runs_only_where_policy_names_the_repository(preflight, files):
    with pytest.raises(RefusedError, match="allow_remote_code"):
        preflight(files, policy={"allow_remote_code": ["acme/other"]})
    plan = preflight(files, policy={"allow_remote_code": ["Acme/Model"]})
    assert plan.checkpoint.needs_remote_code


@pytest.mark.parametrize("model_type", ["qwen3", "phi3"])
def test_allowing_a_repository_does_not_allow_the_code_of_another(preflight, model_type):
    foreign = {"model_type": model_type, "auto_map": {"AutoConfig": "other/repo--config.Config"}}
    tokenizer = {"tokenizer_config.json": '{"auto_map": ["t.T", null]}'}
    files = repository(SMALL | foreign) | tokenizer
    with pytest.raises(RefusedError, match="another repository"):
        preflight(files, policy={"allow_remote_code": ["acme/model"]})


@pytest.mark.parametrize(
    "config",
    [
        {"max_position_embeddings": 2048},
        {"max_position_embeddings": 2048, "rope_scaling": {"rope_type": "llama3", "factor": 8}},
        {"max_position_embeddings": 512, "rope_scaling": {"type": "linear", "factor": 4.0}},
    ],
)
def test_input_and_output_must_fit_the_context(preflight, config):
    files = repository(SMALL | config)
    assert preflight(files, generation_params={"max_input_tokens": 1984}).fit.max_model_len == 2048
    with pytest.raises(RefusedError, match=r"is 2049.*is 2048"):
        preflight(files, generation_params={"max_input_tokens": 1985})


@pytest.mark.parametrize(
    ("architecture", "model_type", "on_vllm", "on_local"),
    [
        ("Qwen3ForCausalLM", "qwen3", False, False),
        ("ChatGLMModel", "chatglm", False, True),
        ("InternLM2ForCausalLM", "internlm2", True, True),
        ("AcmeForCausalLM", "qwen3", True, True),
    ],
)
def test_code_is_needed_only_if_the_engine_lacks_the_class_or_its_config(
    preflight, architecture, model_type, on_vllm, on_local
):
    files = repository(
        SMALL | AUTO_MAP | {"architectures": [architecture], "model_type": model_type}
    )
    for cluster, is_needed in (("h200", on_vllm), ("quick", on_local)):
        plan = preflight(files, cluster, policy={"allow_remote_code": ["acme/model"]})
        assert plan.checkpoint.needs_remote_code == is_needed


def test_only_an_amd_cluster_serves_the_amd_repository(preflight, hub):
    hub.publish("acme/for-amd", repository(shards=2))
    for cluster, repo in (("h200", "acme/model"), ("mi300x", "acme/for-amd")):
        assert preflight(repository(), cluster, amd_model_repo="acme/for-amd").weights.repo == repo


def test_a_local_cluster_measures_this_machine(preflight):
    assert preflight(repository(), ClusterSettings(name="local")).fit.gpus == 0
    with pytest.raises(RefusedError, match="GiB of memory"):
        preflight(repository(SMALL | {"vocab_size": 10**9, "hidden_size": 10**4}), "quick")


def test_a_redeploy_is_fitted_again_without_the_hub(preflight, hub):
    plan = preflight(repository(SMALL | {"vocab_size": 150_000_000}), "h200")
    hub.remove("acme/model")
    stored = type(plan).model_validate(json.loads(plan.model_dump_json()))
    again = replan(stored, read_cluster_file(EXAMPLES / "cluster-mi300x.yaml"), plan.owner)
    assert (plan.fit.gpus, again.fit.gpus, again.weights) == (2, 1, plan.weights)


def test_a_redeploy_obeys_a_policy_that_has_since_changed(preflight):
    plan = preflight(repository(SMALL | OWN_CODE), policy={"allow_remote_code": ["acme/model"]})
    with pytest.raises(RefusedError, match="remote code"):
        replan(plan, read_cluster_file(EXAMPLES / "cluster-h200.yaml"), plan.owner)
