import json
from contextlib import closing

import pytest

from corral.basics.errors import PermanentError, TransientError
from corral.engines.engine import Request
from corral.engines.json_requests import Address
from corral.engines.transformers import UNSUPPORTED_PARAMS, TransformersEngine
from corral.engines.vllm import VllmEngine
from corral.spec.settings.replies import GenerationParams
from tests.standins.engine import StandInEngine
from tests.standins.models import tiny_model

ENGINES = {"vllm": VllmEngine, "transformers": TransformersEngine}
SAYS = "Go north, then east; mind the well"


def ask(engine, prompt="Hi", timeout_seconds=120, *, stream=False, **params):
    request = Request(prompt, GenerationParams(**params), "<s>", {"</s>": 1}, stream)
    return engine.complete(request, timeout_seconds)


def client_of(server):
    return closing(ENGINES[server.dialect](Address(server.url), "m"))


@pytest.fixture(params=ENGINES)
def server(request):
    with StandInEngine(request.param, replies=[SAYS]) as server, client_of(server) as server.engine:
        yield server


@pytest.fixture(
    params=[
        *ENGINES,
        pytest.param("real transformers", marks=[pytest.mark.slow, pytest.mark.torch]),
    ]
)
def engine(request, tmp_path):
    if request.param in ENGINES:
        with StandInEngine(request.param, replies=[SAYS]) as server, client_of(server) as engine:
            yield engine
    else:
        with closing(request.getfixturevalue("real_engine")(tiny_model(tmp_path, SAYS))) as engine:
            yield engine


class TestEveryEngine:
    @pytest.mark.parametrize("stream", [False, True])
    def test_gives_as_many_choices_as_best_of(self, engine, stream):
        engine.ping(120)
        completion = ask(engine, best_of=3, stream=stream)
        assert completion.texts == (SAYS,) * 3
        assert completion.output_tokens >= 3 * len(SAYS.split())
        assert not stream or completion.first_token_seconds > 0

    def test_stops_before_the_first_of_more_than_four_words(self, engine):
        words = ["#1", "#2", "#3", "well", "</s>", " then east"]
        assert ask(engine, stopping_words=words).texts == ("Go north,",)

    def test_samples_once_at_temperature_zero(self, engine):
        assert ask(engine, temperature=0, best_of=8, stopping_words=[]).texts == (SAYS,)


@pytest.mark.parametrize(
    ("fault", "says"),
    [
        ("error", "answered 500: CUDA out of memory"),
        ("hang", "did not answer within 0.1 s"),
        ("trickle", "did not answer within 0.1 s"),
        ("drop", "broke off its answer"),
        ("garbage", "should not give|finished 0 of 1"),
        ("too_few", r"finished \d of \d choices"),
    ],
)
def test_a_faulty_server_is_a_transient_error_without_headers(server, fault, says):
    server.fault = fault
    with pytest.raises(TransientError, match=says) as caught:
        ask(server.engine, timeout_seconds=0.1 if "within" in says else 60, best_of=2)
    assert "never-show-this" not in str(caught.value)


def test_a_rejected_request_is_permanent_but_a_rejected_probe_is_not(server):
    server.faults = ["reject", "reject"]
    with pytest.raises(PermanentError, match="answered 400"):
        ask(server.engine)
    with pytest.raises(TransientError, match="answered 400"):
        server.engine.ping(60)


def test_a_missing_server_is_named(dead_url):
    with (
        closing(VllmEngine(Address(dead_url), "m")) as engine,
        pytest.raises(TransientError, match="The model server cannot be reached"),
    ):
        engine.ping(60)


def test_a_unicode_line_break_does_not_split_an_event():
    with StandInEngine(replies=["a\u2028b\x85c"]) as server, client_of(server) as engine:
        assert ask(engine, stream=True).texts == ("a\u2028b\x85c",)


def test_the_model_sees_one_bos(server):
    for prompt in ("<s>Hi", "Hi"):
        ask(server.engine, prompt)
        body = server.requests[-1]
        assert "<s>" * body.get("add_special_tokens", True) + body["prompt"] == "<s>Hi"


def test_vllm_stops_at_a_special_token_by_its_id(engine_server):
    with client_of(engine_server) as engine:
        ask(engine, stopping_words=["</s>", "\n"])
    (body,) = engine_server.requests
    assert (body["stop"], body["stop_token_ids"]) == (["\n"], [1])


def test_every_parameter_reaches_the_server_or_is_declared_unsupported(server):
    changes = {
        **dict.fromkeys(("temperature", "top_p", "min_p"), 0.5),
        **dict.fromkeys(("presence_penalty", "frequency_penalty"), 0.5),
        **dict.fromkeys(("top_k", "best_of", "max_output_tokens"), 3),
        "stopping_words": ["x"],
    }
    assert {*changes, "max_input_tokens"} == set(GenerationParams.model_fields)

    def sent(**params):
        server.requests.clear()
        ask(server.engine, **params)
        return json.dumps(server.requests)

    ignored = {name for name, value in changes.items() if sent(**{name: value}) == sent()}
    assert ignored == (set(UNSUPPORTED_PARAMS) if server.dialect == "transformers" else set())


@pytest.mark.slow
@pytest.mark.torch
def test_sampling_parameters_take_effect_on_real_transformers(real_engine, tmp_path):
    sentences = [f"Word{number} and{number} more{number}" for number in range(8)]
    with closing(real_engine(tiny_model(tmp_path, sentences))) as engine:

        def texts(**params):
            return set(ask(engine, best_of=16, **params).texts)

        assert len(texts()) > 1
        for narrowing in ({"top_k": 1}, {"top_p": 0.01}, {"min_p": 0.99}, {"temperature": 0.001}):
            assert texts(**narrowing) == {sentences[0]}, narrowing
        assert texts(top_k=1, max_output_tokens=2) == {"Word0 and0"}
