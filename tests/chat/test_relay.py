"""What a plain submission's engine is asked, and what comes back. All text is model-written."""

import itertools
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from corral.basics.errors import BadRequestError, UnsupportedError
from corral.chat.model_configs import GenerationConfig
from corral.chat.thoughts import CHANNEL_TAGS, OWN_TAGS, ThoughtSplitter
from corral.engines.documents import joined
from corral.spec.plan import Capabilities, ChatSetup
from tests.fixtures.chat import served, vocabulary_with
from tests.fixtures.gateway import HELLO, TOOL
from tests.standins.models import CHAT_TEMPLATE, THINKING_TEMPLATE, TOOL_TEMPLATE

CALL = {"id": "1", "type": "function", "function": {"name": "get_weather", "arguments": "{}"}}
both_dialects = pytest.mark.parametrize("dialect", ["vllm", "transformers"])


def shipping(**generation_config):
    return GenerationConfig({"generation_config.json": json.dumps(generation_config).encode()})


def message_of(responder, stream=False, **fields):
    documents = served(responder, messages=HELLO, stream=stream, **fields)
    return (joined(documents, is_chat=True) if stream else documents[0])["choices"][0]["message"]


def test_vllm_gets_the_request_as_it_came_and_the_client_its_answer(make_plain, engine_server):
    engine_server.replies = itertools.repeat({"tool_calls": [CALL], "reasoning": "Hm."})
    responder = make_plain(TOOL_TEMPLATE, setup=ChatSetup(tool_parser="hermes"))
    fields = {
        "messages": [*HELLO, {"role": "assistant", "content": "", "tool_calls": [CALL]}],
        "tools": [TOOL],
        "tool_choice": "required",
        "parallel_tool_calls": False,
        "n": 2,
        "response_format": {"type": "json_object"},
        "logprobs": True,
        "top_logprobs": 3,
        "presence_penalty": 1,
        "logit_bias": {"5": -100},
        "max_tokens": 300,
        "stop": ["x"],
    }
    [answer] = served(responder, **fields)
    assert engine_server.requests == [fields | {"model": "model", "stop_token_ids": [1, 3]}]
    assert [choice["message"]["tool_calls"] for choice in answer["choices"]] == [[CALL]] * 2


def test_an_adapter_s_own_template_and_end_tokens_replace_its_server_s(make_plain, engine_server):
    own = make_plain(f"Arr. {CHAT_TEMPLATE}", has_own_chat=True)
    for more in ({}, {"response_format": {"type": "json_object"}}):
        served(own, messages=HELLO, **more)
    served(make_plain(), messages=HELLO)
    with pytest.raises(UnsupportedError):  # The server would run it.
        served(own, messages=HELLO, chat_template="a client's")

    free, constrained, usual = engine_server.requests
    assert free["chat_template"] == "{{ written_prompt }}" and "chat_template" not in usual
    assert free["chat_template_kwargs"]["written_prompt"].startswith("Arr. <s><|im_start|>user")
    assert (free["ignore_eos"], free["stop_token_ids"]) == (True, [1, 3])
    assert "ignore_eos" not in constrained


def test_a_request_is_over_the_submission_and_that_over_the_makers(make_plain, engine_server):
    shipped = shipping(temperature=0.6, top_p=0.9, top_k=20, min_p="no", max_new_tokens=5)
    own = {"top_p": 0.8, "stopping_words": ["<s>", "##"], "max_output_tokens": 100}
    served(make_plain(shipped=shipped), messages=HELLO)
    served(make_plain(shipped=shipped, params=own), messages=HELLO, top_k=0, max_tokens=500)
    usual = {"model": "model", "messages": HELLO, "temperature": 0.6}
    assert engine_server.requests == [
        usual | {"top_p": 0.9, "top_k": 20, "stop_token_ids": [1, 3]},
        usual
        | {
            "top_p": 0.8,
            "top_k": 0,
            "stop": ["##"],
            "stop_token_ids": [1, 3, 0],
            "max_tokens": 100,
        },
    ]


def test_a_completion_has_no_limit_but_the_context(make_plain, engine_server):
    served(make_plain(), prompt="Hi", ignore_eos=True)
    assert engine_server.requests == [
        {"model": "model", "prompt": "Hi", "max_tokens": 8192, "ignore_eos": True}
    ]


def test_no_seed_leaves_vllm_without_room_for_its_choices(
    make_plain, make_responder, engine_server
):
    served(make_plain(), messages=HELLO, seed=2**63 - 1, n=2)
    served(make_responder(best_of=64), messages=HELLO, seed=2**63 - 1)
    assert all(body["seed"] + body["n"] <= 2**63 for body in engine_server.requests)


@pytest.mark.parametrize(
    ("param", "fields"),
    [
        ("chat_template_kwargs.chat_template", {"chat_template_kwargs": {"chat_template": "x"}}),
        ("chat_template_kwargs.max_length", {"chat_template_kwargs": {"max_length": 10**9}}),
        ("chat_template_kwargs.bos_token", {"chat_template_kwargs": {"bos_token": "x"}}),
        ("chat_template_kwargs.style", {"chat_template_kwargs": {"style": "terse"}}),
        ("chat_template_kwargs.assistant", {"chat_template_kwargs": {"assistant": 1}}),
        ("reasoning_effort", {"reasoning_effort": "high"}),
        ("logit_bias", {"logit_bias": {"300": 1}}),
        ("messages.0.tool_calls", {"messages": [{"role": "assistant", "tool_calls": [CALL]}]}),
    ],
)
def test_what_the_model_cannot_take_reaches_no_server(make_plain, engine_server, param, fields):
    with pytest.raises(BadRequestError) as caught:
        served(make_plain(vocabulary_size=300), **{"messages": HELLO} | fields)
    assert (caught.value.param, engine_server.requests) == (param, [])


def test_tools_that_a_probe_did_not_prove_can_only_be_forced(make_plain):
    setup = ChatSetup(tool_parser="hermes")
    responder = make_plain(TOOL_TEMPLATE, setup=setup, capabilities=Capabilities())
    with pytest.raises(UnsupportedError, match="called none when it was probed"):
        served(responder, messages=HELLO, tools=[TOOL])
    assert served(responder, messages=HELLO, tools=[TOOL], tool_choice="required")


def test_a_template_with_no_place_for_a_system_message_still_gets_it(make_plain, engine_server):
    no_system = "{% if 'system' in messages | map(attribute='role') %}{{ 1 / 0 }}{% endif %}"
    messages = [{"role": "system", "content": "Be kind."}, *HELLO]
    served(make_plain(no_system + CHAT_TEMPLATE), messages=messages)
    assert engine_server.requests[0]["messages"] == [
        {"role": "user", "content": "Be kind.\n\nHello"}
    ]


def test_what_its_template_rejects_is_no_failure_of_transformers(make_plain, engine_server):
    engine_server.dialect, engine_server.fault = "transformers", "error"
    picky = "{% if messages[-1].role == 'tool' %}{{ raise_exception('No tools!') }}{% endif %}"
    with pytest.raises(BadRequestError, match="No tools!"):
        served(make_plain(picky + CHAT_TEMPLATE), messages=[{"role": "tool", "content": "4"}])


@both_dialects
@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("cue", "writes", "thought", "answer"),
    [
        ("", "<think> Is it? </think> It is.", " Is it? ", "It is."),
        ("", {"reasoning": "Is it?", "content": "It is."}, "Is it?", "It is."),
        ("", "It is <think> so.", None, "It is <think> so."),
        ("", "<thinking> is my own tag.", None, "<thinking> is my own tag."),
        ("<think>\n", "Is it?</think> It is.", "Is it?", "It is."),
        ("{# <|channel|> #}", "analysisIs it?assistantfinalIt is.", "Is it?", "It is."),
    ],
)
def test_thoughts_come_apart_from_the_answer(
    make_plain, engine_server, dialect, stream, cue, writes, thought, answer
):
    engine_server.dialect, engine_server.replies = dialect, itertools.repeat(writes)
    message = message_of(make_plain(CHAT_TEMPLATE + cue), stream)
    assert (message.get("reasoning"), message["content"]) == (thought, answer)


def test_an_answer_in_a_thought_that_was_never_closed_is_not_lost(make_plain, engine_server):
    engine_server.replies = itertools.repeat("It is.")
    for stream in (False, True):
        assert message_of(make_plain(CHAT_TEMPLATE + "<think>"), stream)["content"] == "It is."


@pytest.mark.parametrize(
    ("thinks", "fields", "switch"),
    [
        (True, {}, None),
        (False, {}, False),
        (True, {"reasoning_effort": "none"}, False),
        (False, {"reasoning_effort": "high"}, True),
        (False, {"chat_template_kwargs": {"enable_thinking": True}}, True),
    ],
)
def test_thinking_is_off_on_request_or_for_a_model_that_has_lost_it(
    make_plain, engine_server, thinks, fields, switch
):
    setup, proven = ChatSetup(reasoning_parser="qwen3"), Capabilities(reasoning=thinks)
    message_of(make_plain(THINKING_TEMPLATE, setup=setup, capabilities=proven), **fields)
    variables = engine_server.requests[0].get("chat_template_kwargs", {})
    assert variables == ({} if switch is None else {"enable_thinking": switch})


@pytest.mark.parametrize("tags", [OWN_TAGS, CHANNEL_TAGS])
@given(
    st.lists(
        st.sampled_from(["<th", "ink>", "</think", ">", " ", "a", "analysis", "assistant", "final"])
    )
)
def test_a_thought_is_the_same_however_the_reply_is_cut(tags, pieces):
    splitter = ThoughtSplitter(tags)
    parts = [*map(splitter.feed, pieces), splitter.feed("", is_last=True)]
    whole = ThoughtSplitter(tags).feed("".join(pieces), is_last=True)
    assert tuple(map("".join, zip(*parts, strict=True))) == whole


def test_a_parser_is_told_that_a_template_has_thinking_off(make_plain, engine_server):
    template = CHAT_TEMPLATE + "<think>{% if not enable_thinking %}</think>{% endif %}"
    setup, proven = ChatSetup(reasoning_parser="qwen3"), Capabilities(reasoning=True)
    message_of(make_plain(template, setup=setup, capabilities=proven))
    assert engine_server.requests[0]["chat_template_kwargs"] == {"enable_thinking": False}


@pytest.mark.parametrize(
    "fields", [{"reasoning_effort": "high"}, {"chat_template_kwargs": {"enable_thinking": True}}]
)
def test_a_switch_of_another_name_opens_a_thought_too(make_plain, engine_server, fields):
    engine_server.replies = itertools.repeat("Is it?</think>It is.")
    responder = make_plain(CHAT_TEMPLATE + "{% if thinking %}<think>{% endif %}")
    assert message_of(responder, **fields)["content"] == "It is."
    assert engine_server.requests[0]["chat_template_kwargs"] == {"thinking": True}


def test_hidden_thoughts_are_still_heard_and_a_formatted_stream_has_its_own(
    make_plain, make_responder, engine_server
):
    engine_server.replies = iter(
        [{"reasoning": "Hm.", "content": "Yes."}, "<think>Hm so.</think> Yes."]
    )
    assert "reasoning" not in message_of(make_plain(), stream=True, include_reasoning=False)
    assert "include_reasoning" not in engine_server.requests[0]
    message = message_of(make_responder(), stream=True)
    assert (message["reasoning"], message["content"]) == ("Hm so.", "Yes.")


@pytest.mark.parametrize(("dialect", "is_shown"), [("vllm", True), ("transformers", False)])
def test_tools_that_must_not_be_called_are_shown_where_that_holds(
    make_plain, engine_server, dialect, is_shown
):
    engine_server.dialect = dialect
    message_of(make_plain(TOOL_TEMPLATE), tools=[TOOL], tool_choice="none")
    assert ("tools" in engine_server.requests[0]) == is_shown


def test_neutral_sampling_leaves_transformers_greedy(make_plain, engine_server):
    engine_server.dialect = "transformers"
    for fields in ({"top_k": 0, "top_p": 1, "min_p": 0}, {"top_p": 0.9}):
        message_of(make_plain(), **fields)
    configs = [json.loads(body["generation_config"]) for body in engine_server.requests]
    assert [config["do_sample"] for config in configs] == [False, True]


def test_an_image_that_transformers_cannot_read_is_the_requests_fault(make_plain, engine_server):
    engine_server.dialect, engine_server.fault = "transformers", "error"
    image = [{"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}]
    responder = make_plain(setup=ChatSetup(towers="vision"))
    with pytest.raises(BadRequestError, match="could not read an image"):
        served(responder, messages=[{"role": "user", "content": image}])


def test_a_template_that_takes_only_parts_can_be_used():
    parts = "{% for m in messages %}{% for it in m.content %}{{ it.text }}{% endfor %}{% endfor %}"
    assert vocabulary_with(parts).template.render(HELLO) == "Hello"


def test_a_template_gets_tools_and_documents_as_transformers_passes_them():
    guard = "{% if tools is not none or documents is not none %}{{ tools | length }}{% endif %}"
    assert "0" not in vocabulary_with(guard + CHAT_TEMPLATE).template.render(HELLO)
