"""Only what is safe and understood gets past the reading of a request."""

import json

import orjson
import pytest
from hypothesis import given
from hypothesis import strategies as st

from corral.basics.errors import BadRequestError
from corral.basics.json_bytes import parse_json
from corral.chat.requests import ChatRequest, CompletionRequest
from tests.fixtures.gateway import HELLO, TOOL

CHAT = {"model": "m", "messages": HELLO}
IMAGE = "data:image/png;base64,AA=="


def saying(content, role="user", **more):
    return {"messages": [{"role": role, "content": content, **more}]}


def with_schema(schema):
    return {"response_format": {"type": "json_schema", "json_schema": {"schema": schema}}}


@pytest.mark.parametrize(
    ("param", "fields"),
    [
        ("temperature", {"temperature": 2.5}),
        ("max_tokens", {"max_tokens": 0}),
        ("seed", {"seed": 2**63}),
        ("top_k", {"top_k": 2**40}),
        ("n", {"n": 129}),
        ("top_logprobs", {"logprobs": True, "top_logprobs": -1}),
        ("stop", {"stop": [0] * 500_000}),
        ("messages", {"messages": []}),
        ("messages.0.role", {"messages": [{}] * 340_000}),
        ("messages.0.content", saying(4)),
        ("tool_choice", {"tool_choice": "required"}),
        ("continue_final_message", {"continue_final_message": True}),
        ("thinking_token_budget", {"thinking_token_budget": 0}),
        ("reasoning_effort", {"reasoning_effort": "off"}),
        ("messages.0.function_call", saying("", "assistant", function_call={"name": "f"})),
        ("chat_template", {"chat_template": "{{ 1 }}"}),
        ("kv_transfer_params", {"kv_transfer_params": {"remote_host": "elsewhere"}}),
        ("truncate_prompt_tokens", {"truncate_prompt_tokens": 10}),
        ("structured_outputs._backend", {"structured_outputs": {"_backend": "other"}}),
        ("response_format", with_schema({"$ref": "file:///schema.json"})),
        ("response_format", with_schema(json.loads('{"items":' * 100 + "{}" + "}" * 100))),
        *(
            ("messages.0.content", saying([part]))
            for part in (
                {"type": "image_url", "image_url": {"url": "http://images.invalid/a.png"}},
                {"type": "image_url", "image_url": "file:///a.png"},
                {"image_url": {"url": "http://images.invalid/a.png"}},
                {"type": "video_url", "video_url": {"url": IMAGE}},
                {"type": "image_embeds", "image_embeds": "AA=="},
            )
        ),
        (
            "messages.0.tool_calls",
            saying(
                "",
                "assistant",
                tool_calls=[{"id": "1", "function": {"name": "f", "arguments": "{"}}],
            ),
        ),
    ],
)
def test_a_bad_or_unsafe_field_is_named(param, fields):
    with pytest.raises(BadRequestError) as caught:
        ChatRequest.parse(CHAT | fields)
    assert caught.value.param.startswith(param) or param.startswith(caught.value.param)
    assert caught.value.message.startswith(f"{caught.value.param}: ")


def test_no_stray_key_of_a_message_or_a_part_goes_on():
    stray = {"uuid": "1", "video_url": {"url": "http://images.invalid/a.mp4"}}
    parts = [{"type": "text", "text": "Look"}, {"type": "image_url", "image_url": {"url": IMAGE}}]
    given = saying([part | stray for part in parts], tool_calls=[], audio={"id": "1"})
    assert ChatRequest.parse(CHAT | given).fields == saying(parts)


def test_each_thing_has_one_name_afterwards():
    choice = {"type": "function", "function": {"name": "get_weather"}}
    tools = {"tools": [TOOL], "tool_choice": choice}
    request = ChatRequest.parse(
        CHAT | tools | {"max_completion_tokens": 9, "stop": "x", "user": "u"}
    )
    assert request.fields == {"messages": HELLO, "max_tokens": 9, "stop": ["x"], **tools}


def test_a_completion_may_score_its_prompt_alone():
    scoring = {"prompt": [[1, 2], [3]], "echo": True, "logprobs": 0, "max_tokens": 0}
    assert CompletionRequest.parse({"model": "m"} | scoring).fields == scoring
    for bad in ({"prompt": []}, {"prompt": ""}, {"echo": False}, {"prompt": ["a"] * 65, "n": 2}):
        with pytest.raises(BadRequestError):
            CompletionRequest.parse({"model": "m"} | scoring | bad)


WORDS = st.sampled_from(["role", "content", "type", "text", "user", "assistant", "image_url", ""])
ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-2, 2) | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=3),
    max_leaves=6,
)


@pytest.mark.parametrize("kind", [ChatRequest, CompletionRequest])
@given(data=st.data())
def test_any_document_is_read_or_refused(kind, data):
    fields = data.draw(
        st.dictionaries(st.sampled_from(list(kind.model_fields)), ANY_JSON, max_size=2)
    )
    usual = (
        CHAT | saying(data.draw(ANY_JSON)) if kind is ChatRequest else {"model": "m", "prompt": "a"}
    )
    try:
        request = kind.parse(usual | fields)
    except BadRequestError as error:
        assert error.param
    else:
        assert None not in request.fields.values() and orjson.dumps(request.fields)
        assert isinstance(request.speaker, str)


@given(st.text("a\\u\ud83e\udd8a\N{FOX FACE}", max_size=6))
def test_half_a_character_is_replaced_and_nothing_else_changes(text):
    expected = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    assert parse_json(json.dumps(text).encode()) == expected
