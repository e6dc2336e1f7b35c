import json

import pytest

from corral.basics.errors import BadRequestError, TransientError
from corral.basics.loop import blocking
from corral.engines.engine import Framing
from corral.engines.json_requests import Connection
from corral.engines.transformers.support import UNSUPPORTED_PARAMS
from corral.engines.vllm.client import VllmClient
from corral.spec.settings.replies import SAMPLING
from tests.fixtures import chat
from tests.fixtures.chat import closing_client, complete
from tests.standins.engine import StandInEngine
from tests.standins.models import tiny_model

ENGINES = ("vllm", "transformers")
SAYS = "Go north, then east; mind the well"


def ask(engine, prompt="Hi", timeout_seconds=120, **fields):
    return complete(engine, prompt, timeout_seconds, framing=Framing("<s>"), **fields)


def client_of(server):
    return closing_client(chat.client_of(server))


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
        with closing_client(
            request.getfixturevalue("real_engine")(tiny_model(tmp_path, SAYS))
        ) as engine:
            yield engine


class TestEveryEngine:
    @pytest.mark.parametrize("stream", [False, True])
    def test_gives_as_many_choices_as_asked(self, engine, stream):
        blocking(engine.ping(120))
        completion = ask(engine, n=3, stream=stream)
        assert completion.texts == (SAYS,) * 3
        assert completion.output_tokens >= 3 * len(SAYS.split())
        assert not stream or completion.first_token_seconds > 0

    def test_stops_before_the_first_of_more_than_four_words(self, engine):
        words = ["#1", "#2", "#3", "well", "</s>", " then east"]
        assert ask(engine, stop=words).texts == ("Go north,",)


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
        ask(server.engine, timeout_seconds=0.1 if "within" in says else 60, n=2)
    assert "never-show-this" not in str(caught.value)


def test_a_rejected_request_is_refused_but_a_rejected_probe_is_not(server):
    server.faults = ["reject", "reject"]
    with pytest.raises(BadRequestError, match="refused the request: CUDA"):
        ask(server.engine)
    with pytest.raises(TransientError, match="refused the request"):
        blocking(server.engine.ping(60))


def test_a_missing_server_is_named(dead_url):
    with (
        closing_client(VllmClient(Connection(dead_url), "m")) as engine,
        pytest.raises(TransientError, match="The model server cannot be reached"),
    ):
        blocking(engine.ping(60))


def test_a_unicode_line_break_does_not_split_an_event():
    with StandInEngine(replies=["a\u2028b\x85c"]) as server, client_of(server) as engine:
        assert ask(engine, stream=True).texts == ("a\u2028b\x85c",)


def test_the_model_sees_one_bos(server):
    for prompt in ("<s>Hi", "Hi"):
        ask(server.engine, prompt)
        body = server.requests[-1]
        assert "<s>" * body.get("add_special_tokens", True) + body["prompt"] == "<s>Hi"


def test_every_parameter_reaches_the_server_or_is_declared_unsupported(server):
    changes = {
        **dict.fromkeys(SAMPLING, 0.5),
        **dict.fromkeys(("top_k", "n", "max_tokens", "seed"), 3),
        "stop": ["x"],
        "stop_token_ids": [3],
    }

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
    with closing_client(real_engine(tiny_model(tmp_path, sentences))) as engine:

        def texts(**params):
            return set(ask(engine, n=16, **params).texts)

        assert len(texts()) > 1
        for narrowing in ({"top_k": 1}, {"top_p": 0.01}, {"min_p": 0.99}, {"temperature": 0.001}):
            assert texts(**narrowing) == {sentences[0]}, narrowing
        assert texts(top_k=1, max_tokens=2) == {"Word0 and0"}
