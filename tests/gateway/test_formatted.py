"""A formatted submission, as OpenAI's own client sees it. All text is model-written."""

import itertools
import json

import openai
import pytest

from corral.spec.settings.replies import PLACEHOLDERS
from tests.fixtures.chat import reply_of
from tests.fixtures.gateway import TOOL, text_of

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
        assert reply_of(responder, chat(*turns)).truncated
    assert engine.requests[0] == engine.requests[1]


@pytest.mark.parametrize("formatter", [FORMATTER, None])
def test_a_cut_is_told_and_a_closing_instruction_stays_last(app, enter, formatter):
    limited = {"formatter": formatter, "generation_params": {"max_input_tokens": 1024}}
    name, engine = enter(SAYS, model=limited)
    messages = [
        {"role": "system", "content": "Lore of the isle. " * 300},
        {"role": "user", "content": "Hi"},
        {"role": "system", "content": "ANSWER IN FRENCH"},
    ]
    for stream in (False, True):
        assert app.headers(name, messages, stream=stream)["X-Corral-Truncated"] == "true"
    assert "X-Corral-Truncated" not in app.headers(name)
    assert engine.requests[0]["prompt"].endswith(
        "[User][Hi][System][ANSWER IN FRENCH][Bot]"
        if formatter
        else "Hi<|im_end|>\n<|im_start|>system\nANSWER IN FRENCH<|im_end|>\n<|im_start|>assistant\n"
    )
    assert app.metric("truncated_total") == 2


def test_with_best_of_the_winner_is_streamed_and_counted_apart(app, enter, scorer):
    sampling, policy = {"generation_params": {"best_of": 3}}, {"reward": {"url": scorer.url}}
    name, engine = enter("", model=sampling, policy=policy)
    engine.replies = itertools.cycle(["Yes.", "The longest one.", "Maybe."])
    assert text_of(app.ask(name, stream=True, seed=7)) == "The longest one."
    assert [body["seed"] for body in engine.requests] == [7, 8, 9]
    usage = app.ask(name).usage
    assert (usage.completion_tokens, usage.candidate_tokens) == (len("The longest one."), 5)


def test_a_request_changes_only_the_sampling_that_it_names(app, enter):
    usual = {"temperature": 0.7, "top_p": 0.8, "max_output_tokens": 20}
    name, engine = enter(SAYS, model={"generation_params": usual, "formatter": FORMATTER})

    def sent(**fields):
        choice = app.ask(name, **fields).choices[0]
        body = engine.requests[-1]
        config = json.loads(body["generation_config"])
        asked = config["temperature"], config["top_p"], body["max_tokens"], body["stop"]
        return *asked, choice.message.content, choice.finish_reason

    assert sent(max_tokens=500, n=1, tools=[], top_p=None) == (0.7, 0.8, 20, ["\n"], SAYS, "stop")
    assert sent(temperature=1.5, stop="; ") == (1.5, 0.8, 20, ["\n", "; "], SAYS[:19], "stop")
    assert sent(top_p=0.1, max_completion_tokens=2) == (0.7, 0.1, 2, ["\n"], "Go north,", "length")


@pytest.mark.parametrize(
    ("model", "stop", "reply"),
    [
        ({"formatter": FORMATTER}, ["\n"], "One."),
        ({"formatter": FORMATTER | {"bot_template": "{message}<|im_end|>"}}, None, "One.\nTwo."),
        ({"generation_params": {"max_input_tokens": 2000}}, None, "One.\nTwo."),
    ],
)
def test_only_lines_of_dialogue_end_at_a_line_break(app, enter, model, stop, reply):
    name, engine = enter("One.\nTwo.", model=model)
    answer = app.ask(name)
    [body] = engine.requests
    assert (answer.choices[0].message.content, body["stop"]) == (reply, stop)
    assert body["max_tokens"] == 8192 - answer.usage.prompt_tokens


def test_a_text_completion_passes_the_formatter_by(app, enter):
    name, engine = enter("One.\nTwo.", model={"formatter": FORMATTER})
    assert (
        app.client.completions.create(model=name, prompt="Count:").choices[0].text == "One.\nTwo."
    )
    assert engine.requests[0]["prompt"] == "Count:"


def test_what_formatting_would_ignore_is_a_400_that_names_the_field(app, enter):
    name, engine = enter(SAYS, model={"formatter": FORMATTER})
    image = [{"type": "image_url", "image_url": {"url": "data:image/png;base64,AA=="}}]
    call = [{"id": "1", "type": "function", "function": {"name": "f", "arguments": ""}}]
    for param, fields in {
        "tools": {"tools": [TOOL]},
        "n": {"n": 2},
        "response_format": {"response_format": {"type": "json_object"}},
        "presence_penalty": {"presence_penalty": 1},
        "messages.0.content": {"messages": [{"role": "user", "content": image}]},
        "messages.0.role": {"messages": [{"role": "tool", "content": "4"}]},
        "messages.0.tool_calls": {"messages": [{"role": "assistant", "tool_calls": call}]},
    }.items():
        with pytest.raises(openai.BadRequestError, match=f"{param}: .*vLLM") as caught:
            app.ask(name, **fields)
        assert caught.value.param == param
    with pytest.raises(openai.BadRequestError, match="200,000 characters"):
        app.ask(name, [{"role": "user", "content": "a" * 150_000}] * 2)
    assert engine.requests == []
