"""The rendered arguments and the client's requests, read by the pinned release's own code."""

import pytest
import yaml

from corral.chat.requests import ChatRequest, CompletionRequest
from corral.clusters.kserve.manifests import render_service
from corral.engines.engine import Framing
from corral.engines.vllm import parsers
from corral.engines.vllm.client import request_body
from corral.engines.vllm.engine import chat_arguments
from corral.spec.plan import ChatSetup
from corral.spec.settings.cluster import read_cluster_file
from corral.spec.settings.kserve import KServeSettings
from corral.spec.submission import read_submission
from tests.fixtures.preflight import EXAMPLES
from tests.standins.shapes import GLM_45, repository

pytestmark = [pytest.mark.vllm, pytest.mark.timeout(3600)]


def test_this_is_the_release_of_both_images(ask):
    version, images = ask("describe")["version"], KServeSettings()
    assert images.nvidia_image.endswith(f":v{version}")
    assert images.amd_image.endswith(f":v{version}")


@pytest.mark.parametrize("cluster", ["h200", "mi300x"])
@pytest.mark.parametrize("loading", ["fetch", "streaming"])
def test_vllm_reads_the_rendered_command_as_meant(ask, preflight, cluster, loading):
    settings = read_cluster_file(EXAMPLES / f"cluster-{cluster}.yaml")
    kserve = KServeSettings(weights_loading=loading, engine_arguments=["--max-num-seqs=64"])
    plan = preflight(repository(GLM_45, shards=8), cluster)
    checkpoint = plan.checkpoint.model_copy(update={"needs_remote_code": cluster == "h200"})
    plan = plan.model_copy(update={"checkpoint": checkpoint})
    service = yaml.safe_load(render_service(plan, settings.model_copy(update={"kserve": kserve})))
    [server] = service["spec"]["predictor"]["containers"]

    parsed = ask("parse_arguments", server["command"][1:] + server["args"])
    expected = {
        "model_tag": server["args"][0],
        "load_format": "runai_streamer" if loading == "streaming" else "safetensors",
        "served_model_name": [plan.owner.name],
        "port": server["ports"][0]["containerPort"],
        "tensor_parallel_size": plan.fit.gpus,
        "max_model_len": plan.fit.max_model_len,
        "gpu_memory_utilization": 0.9,
        "generation_config": "vllm",
        "trust_remote_code": cluster == "h200",
        "max_num_seqs": 64,
    }
    assert {name: parsed.get(name) for name in expected} == expected, parsed.get("error")
    ours = {each["name"] for each in server["env"] if each["name"].startswith("VLLM_")}
    assert ours and ours <= set(ask("describe")["variables"])


def test_vllm_reads_the_arguments_for_adapters(ask, preflight, tiny_folder):
    settings = read_cluster_file(EXAMPLES / "cluster-h200.yaml")
    service = yaml.safe_load(render_service(preflight(tiny_folder), settings))
    server, _ = service["spec"]["predictor"]["containers"]

    parsed = ask("parse_arguments", server["command"][1:] + server["args"])
    expected = {"enable_lora": True, "max_loras": 8, "max_lora_rank": 64}
    expected["trust_request_chat_template"] = True
    assert {name: parsed.get(name) for name in expected} == expected, parsed.get("error")
    assert "VLLM_ALLOW_RUNTIME_LORA_UPDATING" in ask("describe")["variables"]


def test_the_probe_refuses_what_vllm_refuses(ask):
    assert "--swap-space" in ask("parse_arguments", ["serve", "model", "--swap-space=4"])["error"]
    body = {"model": "m", "prompt": "Hi"}
    assert "stop" in ask("parse_request", body | {"stop": list("abcde")})["error"]
    assert "greedy" in ask("parse_request", body | {"n": 2, "temperature": 0})["error"]
    assert ask("parse_request", body | {"best_of": 8})["ignored"] == ["best_of"]


@pytest.mark.parametrize("streams", [False, True])
@pytest.mark.parametrize(
    "sampling",
    [
        {},
        read_submission(str(EXAMPLES / "submission.json")).generation_params.sampling,
        {"min_p": 0.1, "presence_penalty": -2, "frequency_penalty": 2, "repetition_penalty": 1.1},
    ],
)
def test_every_field_of_a_request_takes_effect(ask, sampling, streams):
    request = {"prompt": "<s>Hi", "max_tokens": 80, "n": 64, "stream": streams, **sampling}
    request |= {"stop": ["##", "\n"], "stop_token_ids": [2]}
    parsed = ask("parse_request", {"model": "m", **request_body(request, Framing("<s>"))})
    expected = {
        "temperature": 1,
        "top_k": 0,
        "min_p": 0,
        "repetition_penalty": 1,
        **sampling,
        "n": 64,
        "max_tokens": 80,
        "stop": ["\n", "##"],
        "stop_token_ids": [2],
        "add_special_tokens": False,
        "ignored": [],
    }
    assert {name: parsed.get(name) for name in expected} == expected, parsed.get("error")


@pytest.mark.parametrize("kind", [ChatRequest, CompletionRequest])
def test_vllm_knows_every_field_that_is_relayed(ask, kind):
    ours = kind.model_construct(set(kind.model_fields), **dict.fromkeys(kind.model_fields)).fields
    scene = {"prompt"} if kind is ChatRequest else set()
    assert ours.keys() - scene <= set(ask("list_request_fields", kind.path))


def test_vllm_has_every_parser_that_corral_chooses_and_reads_its_arguments(ask):
    tools = {parser for _, parser in parsers._TOOL_PARSERS} | {"hf"}
    thoughts = {
        *parsers._REASONING_PARSERS.values(),
        "qwen3",
        "deepseek_r1",
        "mistral",
        "kimi_k2",
    }
    known = ask("list_parsers")
    assert (tools - {*known["tools"]}, thoughts - {*known["reasoning"]}) == (set(), set())

    def parsed(**setup):
        return ask("parse_arguments", ["serve", "m", *chat_arguments(ChatSetup(**setup))])

    seeing = parsed(tool_parser="hermes", reasoning_parser="qwen3", towers="vision")
    assert (seeing["tool_call_parser"], seeing["reasoning_parser"]) == ("hermes", "qwen3")
    assert seeing["limit_mm_per_prompt"] == {"video": 0, "audio": 0}
    assert parsed(towers="unloaded")["language_model_only"]
