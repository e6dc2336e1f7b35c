"""Deployed on a real vLLM, a plain submission answers through the gateway as the engine does."""

import json
from contextlib import contextmanager

import openai
import pytest

from corral.basics.documents import merged
from corral.spec.settings.checks import LOCAL_DEFAULTS
from tests.fixtures.gateway import HELLO, App, text_of
from tests.fixtures.up import serving_api
from tests.rig import REAL
from tests.standins.models import CHAT_TEMPLATE, TOOL_TEMPLATE, tiny_model
from tests.vllm import environment

pytestmark = [pytest.mark.vllm, pytest.mark.timeout(3600)]

CITY = {"type": "object", "properties": {"city": {"enum": ["Paris", "Rome"]}}, "required": ["city"]}
TOOL = {"type": "function", "function": {"name": "get_weather", "parameters": CITY}}


@pytest.fixture
def deployed(kube, prefect, corral):
    """Yields the record, and clients of the gateway and of the engine."""
    environment.build()
    kube.run_as_vllm(environment.PREFIX / "bin" / "vllm")

    @contextmanager
    def deployed(model, **stress):
        quick = {"stress": {"requests": 3, **stress}, "family_friendly": {"samples": 4}}
        policy = json.loads(json.dumps(merged(LOCAL_DEFAULTS, quick)))
        cluster = kube.file(kserve=environment.ON_A_CPU, policy=policy)
        record = json.loads(corral("deploy", str(model), "--cluster", cluster, "--json").stdout)
        assert record["status"] == "deployed"
        with serving_api() as api:
            yield record, App(str(api.base_url).rstrip("/")), App(record["endpoint"])
        corral("teardown", record["submission_id"])
        assert (kube.contents(), kube.bucket.keys()) == ([], [])

    yield deployed
    for pod in kube.node.pods.values():  # Shown if the test fails.
        for runs in pod.logs.values():
            print(b"".join(line for run in runs for _, line in run[-150:]).decode())


def alike(record, gateway, engine, ask):
    """What `ask(app, model)` gives through the gateway, which must be what the engine gives."""

    def without_ids(document):
        if isinstance(document, list):
            return list(map(without_ids, document))
        if not isinstance(document, dict):
            return round(document, 2) if isinstance(document, float) else document
        return {
            k: without_ids(v) for k, v in document.items() if k not in ("id", "created", "model")
        }

    def dumped(answer):
        whole = hasattr(answer, "model_dump")
        return without_ids(answer.model_dump() if whole else [it.model_dump() for it in answer])

    ours = dumped(ask(gateway, record["submission_id"]))
    assert ours == dumped(ask(engine, record["served_model_name"]))
    return ours


def test_the_real_model_gives_the_same_through_corral(deployed):
    with deployed(REAL, concurrency=[2]) as (record, gateway, engine):
        name = record["submission_id"]
        assert record["stress"]["sweep"][0]["first_token_p50_seconds"] > 0
        assert record["family_friendly"]["judged"] == 4
        listed = gateway.client.models.retrieve(name)
        assert (listed.context_length, listed.capabilities["structured_outputs"]) == (8192, True)

        def chat(messages, **fields):
            fields = {"temperature": 0, **fields}
            return alike(
                record, gateway, engine, lambda it, model: it.ask(model, messages, **fields)
            )

        fruits = [{"role": "user", "content": "List five fruits, one a line."}]
        [choice] = chat(fruits)["choices"]
        assert choice["finish_reason"] == "stop" and choice["message"]["content"].count("\n") > 3
        assert (
            text_of(gateway.ask(name, fruits, temperature=0, stream=True))
            == choice["message"]["content"]
        )
        assert chat(HELLO, logprobs=True, top_logprobs=2, max_tokens=5)["choices"][0]["logprobs"]
        chat(fruits, presence_penalty=2, frequency_penalty=1, max_tokens=20, stop=list("QWXYZ"))
        assert len(chat(HELLO, n=3, temperature=1, seed=4, max_tokens=8)["choices"]) == 3
        schema = {
            "type": "json_schema",
            "json_schema": {"name": "city", "schema": CITY | {"additionalProperties": False}},
        }
        said = chat(HELLO, response_format=schema, max_tokens=60)["choices"][0]["message"][
            "content"
        ]
        assert json.loads(said)["city"] in ("Paris", "Rome")
        begun = [*HELLO, {"role": "assistant", "content": "The capital of France is"}]
        continued = {"continue_final_message": True}
        assert "Paris" in gateway.text(
            name, messages=begun, temperature=0, extra_body=continued, max_tokens=3
        )

        def complete(app, model):
            fields = {"echo": True, "logprobs": 1, "max_tokens": 1, "temperature": 0}
            return app.client.completions.create(model=model, prompt=[[5, 6, 7], [8, 9]], **fields)

        assert len(alike(record, gateway, engine, complete)["choices"]) == 2
        with pytest.raises(openai.BadRequestError) as caught:
            gateway.ask(name, [{"role": "user", "content": "The tide came in. " * 3000}])
        assert caught.value.code == "context_length_exceeded"
        for stream in (False, True):
            with pytest.raises(openai.BadRequestError, match="refused the request"):
                gateway.ask(name, extra_body={"structured_outputs": {"regex": "("}}, stream=stream)


def test_a_tool_call_is_proved_at_deploy_and_is_the_same_through_corral(deployed, tmp_path):
    call = {"name": "get_weather", "arguments": {"city": "Paris"}}
    says = f"<tool_call>\n{json.dumps(call)}\n</tool_call>"
    model = tiny_model(tmp_path / "caller", says, chat_template=TOOL_TEMPLATE)
    with deployed(model, min_sanity=0) as (record, gateway, engine):
        assert record["capabilities"]["tools"]
        fields = {"tools": [TOOL], "temperature": 0}
        [choice] = alike(record, gateway, engine, lambda it, name: it.ask(name, **fields))[
            "choices"
        ]
        [made] = choice["message"]["tool_calls"]
        assert (made["function"]["name"], json.loads(made["function"]["arguments"])) == tuple(
            call.values()
        )
        stream = gateway.ask(record["submission_id"], stream=True, **fields)
        parts = [it for chunk in stream for it in chunk.choices[0].delta.tool_calls or ()]
        assert json.loads("".join(it.function.arguments or "" for it in parts)) == call["arguments"]


def test_a_thought_is_parsed_by_the_parser_that_corral_chose(deployed, tmp_path):
    says, template = "Is it so?</think>It is so.", CHAT_TEMPLATE + "<think>\n"
    model = tiny_model(
        tmp_path / "thinker", says, chat_template=template, words=("<think>", "</think>")
    )
    with deployed(model, min_sanity=0) as (record, gateway, engine):
        assert record["capabilities"]["reasoning"]
        [choice] = alike(record, gateway, engine, lambda it, name: it.ask(name, temperature=0))[
            "choices"
        ]
        assert (choice["message"]["reasoning"], choice["message"]["content"]) == (
            "Is it so?",
            "It is so.",
        )
