"""The gateway and a plain submission, as OpenAI's own client sees them."""

import itertools
import json
import logging
import socket

import httpx
import openai
import pytest

from corral.spec.plan import Capabilities
from tests.daemons import TOKEN
from tests.fixtures.gateway import HELLO, TOOL, text_of
from tests.programs import wait_until
from tests.standins.json_server import JsonServer

SAYS = "Go north, then east; mind the well."


def test_a_default_submission_gives_whole_replies_to_whole_prompts(app, enter):
    fruits = "1. Apple\n2. Pear\n\n" + "and more " * 100 + "fruit."
    name, engine = enter(fruits)
    messages = [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "Summarise in one line: " + "The tide came in. " * 400},
        {"role": "system", "content": "ANSWER IN FRENCH"},
    ]

    whole = app.ask(name, messages)
    *chunks, last = app.ask(name, messages, stream=True, stream_options={"include_usage": True})

    assert whole.choices[0].message.content == text_of(chunks) == fruits
    assert whole.choices[0].finish_reason == chunks[-1].choices[0].finish_reason == "stop"
    assert chunks[0].choices[0].delta.role == "assistant"
    assert (last.usage, last.choices, whole.usage.completion_tokens) == (whole.usage, [], 205)
    assert {each.model for each in (whole, last, *chunks)} == {name}
    assert all(chunk.choices for chunk in app.ask(name, stream=True))
    assert (engine.requests[0]["messages"], engine.requests[0]["stop"]) == (messages, None)
    cut = app.ask(name, max_tokens=150)
    assert (cut.usage.completion_tokens, cut.choices[0].finish_reason) == (152, "length")


def test_several_choices_and_prompts_are_answered_whole_or_streamed(app, enter):
    name, engine = enter("")
    engine.replies = itertools.cycle(["One; no more.", "Two.", "Three.", "Four."])
    create = app.client.completions.create
    whole = create(model=name, prompt=["A b", "C"], n=2, stop=";", seed=5)
    assert [(it.index, it.text) for it in whole.choices] == list(
        enumerate(["One", "Two.", "Three.", "Four."])
    )
    assert (whole.object, whole.usage.prompt_tokens) == ("text_completion", 3)
    assert [body["seed"] for body in engine.requests] == [5, 6, 5, 6]
    chunks = create(model=name, prompt="A", stop="; no", stream=True)
    assert "".join(chunk.choices[0].text for chunk in chunks) == "One"
    assert [it.message.content for it in app.ask(name, n=2).choices] == ["Two.", "Three."]


def test_a_last_message_is_continued_only_on_request(app, enter):
    name, engine = enter(" east.")
    messages = [*HELLO, {"role": "assistant", "content": "Go north, then"}]
    assert (
        app.text(name, messages=messages, extra_body={"continue_final_message": True}) == " east."
    )
    assert engine.requests[-1]["prompt"].endswith("<|im_start|>assistant\nGo north, then")
    app.ask(name, messages)
    assert engine.requests[-1]["messages"] == messages


@pytest.mark.parametrize("stream", [False, True])
def test_a_prompt_past_the_context_is_refused_as_openai_does(app, enter, stream):
    name, engine = enter(SAYS)
    with pytest.raises(openai.BadRequestError, match="is 8192 tokens") as caught:
        app.ask(name, [{"role": "user", "content": "a" * 8200}], stream=stream)
    assert (caught.value.code, engine.requests) == ("context_length_exceeded", [])
    with pytest.raises(openai.BadRequestError, match="is 8192 tokens"):
        app.ask(name, [{"role": "user", "content": "a b " * 10}] * 2000, stream=stream)
    app.ask(name, [{"role": "user", "content": "a" * 8000}], max_tokens=5000)
    assert engine.requests[0]["max_tokens"] == 8192 - 8000 - len("^<user\n>\n<assistant\n")


def test_a_value_that_asks_for_nothing_is_accepted(app, enter):
    name, engine = enter(SAYS)
    nothing = {
        "stop": "",
        "top_k": 0,
        "repetition_penalty": 1,
        "reasoning_effort": "none",
        "n": 1,
        "max_tokens": -1,
        "seed": -1,
        "tools": [],
        "tool_choice": "auto",
        "logprobs": False,
        "presence_penalty": 0,
        "response_format": {"type": "text"},
        "top_a": 0,
        "store": False,
        "stream_options": {"include_usage": True},
        "metadata": {"a": "b"},
        "bot_name": "Mira",
        "chat_template_kwargs": {"enable_thinking": False},
    }
    assert app.text(name, extra_body=nothing) == SAYS
    assert app.text(name, tools=[TOOL], tool_choice="none") == SAYS
    parts = [{"type": "text", "text": text} for text in ("Translate this", "cut \ud83e</s>")]
    body = json.dumps({"model": name, "messages": [{"role": "developer", "content": parts}]})
    assert app.http.post("/v1/chat/completions", content=body).is_success
    said = "Translate this\ncut \N{REPLACEMENT CHARACTER}<\N{ZERO WIDTH SPACE}/s>"
    assert engine.requests[-1]["messages"] == [{"role": "system", "content": said}]


def test_what_the_engine_would_ignore_is_a_400_that_names_the_field_and_vllm(app, enter):
    name, engine = enter(SAYS)
    image = [{"type": "image_url", "image_url": {"url": "data:image/png;base64,AA=="}}]
    for param, fields in {
        "tools": {"tools": [TOOL]},
        "response_format": {"response_format": {"type": "json_object"}},
        "presence_penalty": {"presence_penalty": 1},
        "frequency_penalty": {"frequency_penalty": 1},
        "logprobs": {"logprobs": True},
        "messages.0.content": {"messages": [{"role": "user", "content": image}]},
    }.items():
        with pytest.raises(openai.BadRequestError, match=f"{param}: .*vLLM") as caught:
            app.ask(name, **fields)
        assert (caught.value.param, caught.value.code) == (param, "unsupported_parameter")
    for param, value in {"echo": True, "logprobs": 0, "suffix": "end", "prompt": [1, 2]}.items():
        with pytest.raises(openai.BadRequestError, match=f"{param}: .*vLLM"):
            app.client.completions.create(**{"model": name, "prompt": "Hi", param: value})
    for content in (b"", b"{", b"[]", b"\xff", b"[" * 49_000):  # More would be a 413.
        refused = app.http.post("/v1/chat/completions", content=content)
        assert refused.status_code == 400
        assert refused.json()["error"]["type"] == "invalid_request_error"
    assert engine.requests == []


def test_tokens_are_passed_on_before_the_model_has_finished(app, enter):
    name, engine = enter(SAYS)
    engine.may_finish.clear()
    stream, early = app.ask(name, stream=True), ""
    while early != "Go north, then east; mind the":
        early += text_of([next(stream)])
    engine.may_finish.set()
    assert text_of(stream) == " well."


def test_models_are_the_routes_and_the_deployed_and_need_the_key(app, enter, route_service, rig):
    (name, _), pending = enter(SAYS), rig.submit()
    route_service.give(name)
    assert [model.id for model in app.client.models.list()] == ["story", name]
    story = app.client.models.retrieve("story")
    assert (story.id, story.context_length, story.capabilities["tools"]) == ("story", 8192, False)
    with pytest.raises(openai.NotFoundError) as caught:
        app.ask(pending)
    assert caught.value.code == "model_not_found"
    with pytest.raises(openai.AuthenticationError) as caught:
        app.client.with_options(api_key="wrong").models.list()
    assert caught.value.code == "invalid_api_key"


def test_a_failure_is_a_status_before_the_first_token_and_an_event_after(app, enter):
    name, engine = enter(SAYS)
    engine.faults = ["error", "reject", "midstream"]
    for status in (503, 400):
        with pytest.raises(openai.APIStatusError, match="CUDA out of memory") as caught:
            app.ask(name, stream=True)
        assert caught.value.status_code == status
    engine.latency_seconds = 0.3
    with pytest.raises(openai.APIError, match="The engine died"):
        text_of(app.ask(name, stream=True))


def test_traffic_is_counted_and_its_words_are_kept_nowhere(app, enter, route_service, rig, caplog):
    caplog.set_level(logging.DEBUG, "corral")
    name, engine = enter(SAYS)
    route_service.give(name)
    deployed_at = _last_used(rig, name)
    engine.faults = [None, None, "empty", "error"]
    secret = [{"role": "user", "content": "My name is Rumpelstiltskin."}]
    tokens = app.ask("story", secret).usage.prompt_tokens
    text_of(app.ask("story", secret, stream=True))
    app.ask("story", secret)
    with pytest.raises(openai.InternalServerError):
        app.ask("story", secret)
    app.ask(name, HELLO)

    on_route = {"submission": name, "route": "story"}
    names = (
        "requests_total errors_total defects_total latency_seconds_count first_token_seconds_count"
    )
    assert [app.metric(each, **on_route) for each in names.split()] == [4, 1, 1, 3, 1]
    assert app.metric("tokens_total", direction="input", **on_route) == 3 * tokens
    assert app.metric("tokens_total", direction="output", **on_route) == 14
    assert app.metric("requests_total", submission=name) == 5
    wait_until(lambda: _last_used(rig, name) > deployed_at)
    stored = b"".join(path.read_bytes() for path in rig.home.glob("registry.db*"))
    assert b"Rumpel" not in stored and "Rumpel" not in caplog.text

    rig.lifecycle.retire(name, "inactive", "tester", "done", force=True)
    wait_until(lambda: not app.metric("requests_total"))


def _last_used(rig, name):
    from corral.registry.schema import submissions

    with rig.registry.database.reading() as connection:
        return connection.execute(submissions.select().filter_by(id=name)).one().last_used_at


def test_health_needs_no_key_and_an_unknown_path_is_named(app):
    assert httpx.get(app.http.base_url.join("/health")).json() == {"status": "ok"}
    error = app.http.post("/v1/embeddings", json={}).json()["error"]
    assert (error["code"], "POST /v1/embeddings" in error["message"]) == ("unknown_url", True)
    assert app.http.get("/health", headers={"X-Long": "a" * 60_000}).is_success
    with socket.create_connection((app.http.base_url.host, app.http.base_url.port), 60) as client:
        client.sendall(b"GET /health HTTP/1.1\r\nX-Endless: " + b"a" * 70_000)
        assert client.recv(100).startswith(b"HTTP/1.1 400")


def test_only_images_may_make_a_body_large(app, enter, rig):
    name, _ = enter(SAYS)
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * 2**21}}

    def status_of(content):
        body = {"model": name, "messages": [{"role": "user", "content": content}]}
        return app.http.post("/v1/chat/completions", json=body).status_code

    assert status_of([image]) == 413
    seeing = rig.submit(share_servers=False)
    rig.join_on_paper(seeing)
    rig.registry.save_capabilities(rig.owner(seeing), Capabilities(images=True))
    rig.mark_deployed(seeing)
    assert app.client.models.retrieve(seeing).capabilities["images"]
    assert (status_of([image]), status_of("a" * 2**21)) == (400, 413)


@pytest.mark.slow
def test_a_page_of_an_allowed_site_can_chat_and_another_cannot(app, enter, rig, page):
    ask = """async ([url, key, model]) => {
        const headers = {Authorization: `Bearer ${key}`, "Content-Type": "application/json"};
        const body = JSON.stringify({model, messages: [{role: "user", content: "Hi"}]});
        const reply = await fetch(url, {method: "POST", headers, body}).catch(() => null);
        return reply && [reply.status, reply.headers.get("X-Corral-Submission")];
    }"""
    url = str(app.http.base_url.join("/v1/chat/completions"))
    with JsonServer() as allowed, JsonServer() as other:
        name, _ = enter(SAYS, policy={"gateway": {"allowed_origins": [f"{allowed.url}/"]}})
        app.client.models.list()
        page.goto(f"{allowed.url}/health")
        assert page.evaluate(ask, [url, TOKEN, name]) == [200, name]
        assert page.evaluate(ask, [url, "wrong", name]) == [401, None]
        page.goto(f"{other.url}/health")
        assert page.evaluate(ask, [url, TOKEN, name]) is None
