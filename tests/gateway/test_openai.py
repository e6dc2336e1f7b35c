"""The gateway as OpenAI's own client sees it."""

import itertools
import json
import logging

import openai
import pytest

from corral.spec.settings.replies import PLACEHOLDERS
from tests.fixtures.gateway import HELLO, text_of
from tests.programs import wait_until

SAYS = "Go north, then east; mind the well."
FORMATTER = {
    name: "".join(f"[{{{field}}}]" for field in fields) for name, fields in PLACEHOLDERS.items()
}


def test_a_chat_goes_through_the_formatter_and_comes_back_whole_or_streamed(app, enter):
    name, engine = enter(SAYS, model={"formatter": FORMATTER})
    messages = [
        {"role": "system", "content": "Keeps a lighthouse."},
        {"role": "developer", "content": [{"type": "text", "text": "Is terse."}]},
        app.ask(name).choices[0].message,
        {"role": "user", "content": "Where {now}?", "name": "sam"},
    ]
    extras = {"bot_name": "Mira", "user_name": "Sam", "prompt": "Night."}

    whole = app.ask(name, messages, extra_body=extras)
    usage = {"stream_options": {"include_usage": True}}
    *chunks, last = app.ask(name, messages, extra_body=extras, stream=True, **usage)

    memory = "[Mira][Keeps a lighthouse.\n\nIs terse.]"
    prompt = f"{memory}[Night.][Mira][{SAYS}][Sam][Where {{now}}?][Mira]"
    assert [body["prompt"] for body in engine.requests[1:]] == [prompt, prompt]
    assert whole.choices[0].message.content == text_of(chunks) == SAYS
    assert whole.choices[0].finish_reason == chunks[-1].choices[0].finish_reason == "stop"
    assert (whole.usage.prompt_tokens, whole.usage.completion_tokens) == (len(prompt) + 1, 7)
    assert (last.usage, last.choices, last.model) == (whole.usage, [], name)
    for stream in (False, True):
        assert app.headers(name, stream=stream)["X-Corral-Submission"] == name


def test_a_long_chat_is_truncated_as_the_checks_truncate_it(app, enter, rig):
    from corral.registry.deployed import responder_for
    from tests.fixtures.chat import chat

    name, engine = enter(SAYS, model={"generation_params": {"max_input_tokens": 256}})
    turns = [f"This is turn number {number} of ours." for number in range(21)]
    roles = itertools.cycle(["user", "assistant"])
    app.ask(name, [{"role": next(roles), "content": turn} for turn in turns])

    with responder_for(rig.registry.attempt(name), rig.settings) as responder:
        assert responder.reply(chat(*turns)).truncated
    assert engine.requests[0] == engine.requests[1]


def test_tokens_are_passed_on_before_the_model_has_finished(app, enter):
    name, engine = enter(SAYS)
    engine.may_finish.clear()
    stream, early = app.ask(name, stream=True), ""
    while early != "Go north, then east; mind the":
        early += text_of([next(stream)])
    engine.may_finish.set()
    assert text_of(stream) == " well."


def test_with_best_of_the_winner_is_streamed(app, enter, scorer):
    sampling, policy = {"generation_params": {"best_of": 3}}, {"reward": {"url": scorer.url}}
    name, engine = enter("", model=sampling, policy=policy)
    engine.replies = itertools.cycle(["Yes.", "The longest one.", "Maybe."])
    assert text_of(app.ask(name, stream=True, seed=7)) == "The longest one."
    assert [body["seed"] for body in engine.requests] == [7, 8, 9]


def test_a_request_changes_only_the_sampling_that_it_names(app, enter):
    usual = {"temperature": 0.7, "top_p": 0.8, "max_output_tokens": 20}
    name, engine = enter(SAYS, model={"generation_params": usual})

    def sent(**fields):
        choice = app.ask(name, **fields).choices[0]
        body = engine.requests[-1]
        config = json.loads(body["generation_config"])
        asked = config["temperature"], config["top_p"], body["max_tokens"], body["stop"]
        return *asked, choice.message.content, choice.finish_reason

    assert sent(max_tokens=500, n=1, tools=[], top_p=None) == (0.7, 0.8, 20, ["\n"], SAYS, "stop")
    assert sent(temperature=1.5, stop="; ") == (1.5, 0.8, 20, ["\n", "; "], SAYS[:19], "stop")
    assert sent(top_p=0.1, max_completion_tokens=2) == (0.7, 0.1, 2, ["\n"], "Go north,", "length")


def test_what_cannot_be_honoured_is_a_400_that_names_the_field(app, enter):
    name, engine = enter(SAYS)
    image = [{"type": "image_url", "image_url": {"url": "data:,"}}]
    call = [{"id": "1", "type": "function", "function": {"name": "f", "arguments": ""}}]
    for param, fields in {
        "tools": {"tools": [{"type": "function", "function": {"name": "f"}}]},
        "n": {"n": 2},
        "response_format": {"response_format": {"type": "json_object"}},
        "presence_penalty": {"presence_penalty": 1},
        "temperature": {"temperature": 2.5},
        "max_tokens": {"max_tokens": 0},
        "stop.0": {"stop": ""},
        "messages": {"messages": []},
        "messages.0.content": {"messages": [{"role": "user", "content": image}]},
        "messages.0.role": {"messages": [{"role": "tool", "content": "4"}]},
        "messages.0.tool_calls": {"messages": [{"role": "assistant", "tool_calls": call}]},
    }.items():
        with pytest.raises(openai.BadRequestError) as caught:
            app.ask(name, **fields)
        assert caught.value.param == param
        assert f"{param}: " in caught.value.body["message"]
    with pytest.raises(openai.BadRequestError, match="200,000 characters"):
        app.ask(name, [{"role": "user", "content": "a" * 150_000}] * 2)
    half = json.dumps({"model": name, "messages": [{"role": "user", "content": "\ud83d"}]})
    for content in (b"", b"{", b"[]", b"\xff", b"[" * 100_000, half.encode()):
        headers = {"Content-Type": "application/json"}
        refused = app.http.post("/v1/chat/completions", content=content, headers=headers)
        assert (refused.status_code, refused.json()["error"]["type"]) == (
            400,
            "invalid_request_error",
        )
    assert engine.requests == []


def test_models_are_the_routes_and_the_deployed_and_need_the_key(app, enter, board, rig):
    (name, _), pending = enter(SAYS), rig.submit()
    board.give(name)
    assert [model.id for model in app.client.models.list()] == ["story", name]
    assert app.client.models.retrieve("story").id == "story"
    with pytest.raises(openai.NotFoundError) as caught:
        app.ask(pending)
    assert caught.value.code == "model_not_found"
    with pytest.raises(openai.AuthenticationError) as caught:
        app.client.with_options(api_key="wrong").models.list()
    assert caught.value.code == "invalid_api_key"


def test_a_failure_is_a_status_before_the_first_token_and_an_event_after(app, enter):
    name, engine = enter(SAYS)
    engine.faults = ["error", "reject", "midstream"]
    for status in (503, 502):
        with pytest.raises(openai.InternalServerError, match="CUDA out of memory") as caught:
            app.ask(name, stream=True)
        assert caught.value.status_code == status
    engine.latency_seconds = 0.3
    with pytest.raises(openai.APIError, match="The engine died"):
        text_of(app.ask(name, stream=True))


def test_traffic_is_counted_and_its_words_are_kept_nowhere(app, enter, board, rig, caplog):
    caplog.set_level(logging.DEBUG, "corral")
    name, engine = enter(SAYS)
    board.give(name)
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
