"""The context and the parsers that a model is served with. The templates are model-written."""

import json

import pytest
import yaml

from corral.basics.errors import RefusedError
from corral.clusters.kserve.manifests import render_service
from corral.spec.settings.cluster import LOCAL, read_cluster_file
from tests.fixtures.preflight import EXAMPLES
from tests.standins.models import CHAT_TEMPLATE, THINKING_TEMPLATE, TOOL_MARKS, TOOL_TEMPLATE
from tests.standins.shapes import SMALL, repository


def model(template=CHAT_TEMPLATE, tokens=("</think>",), **config):
    return repository(SMALL | config) | {
        "chat_template.jinja": template,
        "tokenizer.json": json.dumps(tokens),
    }


def arguments_of(plan):
    service = yaml.safe_load(
        render_service(plan, read_cluster_file(EXAMPLES / "cluster-h200.yaml"))
    )
    return service["spec"]["predictor"]["containers"][0]["args"]


@pytest.mark.parametrize(
    ("own", "params", "policy", "context"),
    [
        (8192, {}, {}, 8192),
        (1024, {}, {}, 1024),
        (131_072, {}, {}, 32_768),
        (131_072, {}, {"max_context_tokens": 65_536}, 65_536),
        (131_072, {"best_of": 2}, {}, 32_768),
        (131_072, {"max_output_tokens": 200}, {}, 32_768),
        (131_072, {"max_input_tokens": 1500, "max_output_tokens": 80}, {}, 1580),
        (131_072, {"max_input_tokens": 60_000, "max_output_tokens": 5000}, {}, 65_000),
    ],
)
def test_the_context_is_the_models_own_up_to_the_ceiling(preflight, own, params, policy, context):
    plan = preflight(model(max_position_embeddings=own), policy=policy, generation_params=params)
    assert f"--max-model-len={context}" in arguments_of(plan)


@pytest.mark.parametrize(("marks", "parser"), TOOL_MARKS.items())
def test_the_tool_parser_follows_how_the_template_writes_a_call(preflight, marks, parser):
    plan = preflight(model(f"{CHAT_TEMPLATE}{{% if tools %}}{marks}{{% endif %}}"))
    assert plan.chat.tool_parser == parser
    assert (f"--tool-call-parser={parser}" in arguments_of(plan)) == bool(parser)


@pytest.mark.parametrize(
    ("files", "parser"),
    [
        (model(THINKING_TEMPLATE), "qwen3"),
        (model(CHAT_TEMPLATE + "<think>\n"), "deepseek_r1"),
        # That parser needs the tags as tokens, and would take a plain answer for a thought.
        (model(CHAT_TEMPLATE + "<think>\n", tokens=()), ""),
        (model(TOOL_TEMPLATE + "{# content.split('</think>') and <think> #}"), ""),
    ],
)
def test_a_reasoning_parser_is_only_for_a_model_that_is_sure_to_think(preflight, files, parser):
    assert preflight(files).chat.reasoning_parser == parser


def test_a_vision_tower_is_used_or_not_loaded(preflight):
    seeing = model(vision_config={"hidden_size": 8})
    plain = preflight(seeing)
    formatted = preflight(seeing, generation_params={"best_of": 2})
    assert "--allowed-media-domains=none.invalid" in arguments_of(plain)
    assert "--language-model-only" in set(arguments_of(formatted)) - set(arguments_of(plain))
    assert plain.can_serve(formatted.submission, formatted.weights, formatted.chat)
    assert not formatted.can_serve(plain.submission, plain.weights, plain.chat)


@pytest.mark.parametrize("name", ["presence_penalty", "frequency_penalty"])
def test_a_penalty_that_the_engine_would_ignore_is_refused(preflight, name):
    with pytest.raises(RefusedError, match=f"would ignore {name}(?s:.*)vLLM"):
        preflight(model(), LOCAL, generation_params={name: 1})
    assert preflight(model(), generation_params={name: 1}).fit.gpus
