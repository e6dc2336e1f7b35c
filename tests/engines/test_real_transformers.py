"""Requests relayed to the real `transformers serve`."""

import json

import pytest

from corral.basics.errors import ContextLengthError
from corral.chat.model_configs import GenerationConfig
from corral.checks.turns import unended_turns
from corral.engines.documents import text_of
from tests.fixtures.chat import chat, reply_of, responder_of, served, vocabulary_of
from tests.fixtures.gateway import HELLO, TOOL
from tests.standins.models import TOOL_TEMPLATE, tiny_model, tiny_tokenizer

pytestmark = [pytest.mark.slow, pytest.mark.torch]

SAYS = "Go north,\nthen east; mind the well"


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def outcome(responder, **fields):
    [answer] = served(responder, **fields)
    [choice] = answer["choices"]
    return text_of(choice), choice["finish_reason"], answer["usage"]["completion_tokens"]


def test_each_field_that_is_let_through_takes_effect(real_engine, tmp_path):
    folder = tiny_model(tmp_path, SAYS)
    vocabulary, first = vocabulary_of(folder), tiny_tokenizer().get_vocab_size()
    with responder_of(vocabulary, real_engine(folder)) as responder:
        assert outcome(responder, messages=HELLO) == (SAYS, "stop", 8)
        assert outcome(responder, prompt="Hi", max_tokens=2) == ("Go north,", "length", 2)
        assert outcome(responder, messages=HELLO, stop="east")[:2] == ("Go north,\nthen ", "stop")
        assert outcome(responder, prompt="Hi", stop_token_ids=[first + 1])[1:] == ("stop", 2)
        assert outcome(responder, prompt="Hi", max_tokens=30, ignore_eos=True)[1:] == ("length", 30)
        assert outcome(responder, prompt="Hi", min_tokens=12, max_tokens=12)[2] == 12
        assert not outcome(responder, prompt="Hi", max_tokens=1, logit_bias={first: -100})[
            0
        ].startswith("Go")
        begun = [*HELLO, {"role": "assistant", "content": "Well."}]
        assert outcome(responder, messages=begun, continue_final_message=True)[0] == SAYS


def test_the_context_ends_a_reply_and_refuses_a_prompt(real_engine, tmp_path):
    folder = tiny_model(tmp_path, SAYS)
    short = {"context_tokens": 1200}
    with responder_of(vocabulary_of(folder), real_engine(folder), model=short) as responder:
        assert outcome(responder, prompt="Hi", min_tokens=5000)[1:] == ("length", 1197)
        assert outcome(responder, prompt="a" * 1197)[1:] == ("length", 2)
        with pytest.raises(ContextLengthError):
            served(responder, prompt="a" * 1199)


def test_a_tokenizer_that_appends_an_end_token_does_not_end_the_prompt(real_engine, tmp_path):
    folder = tiny_model(tmp_path, SAYS)
    framing = json.loads((folder / "tokenizer.json").read_text())["post_processor"]
    framing["single"].append({"SpecialToken": {"id": "</s>", "type_id": 0}})
    edit(folder / "tokenizer.json", post_processor=framing)
    limited = {"generation_params": {"max_input_tokens": 256}}
    with responder_of(vocabulary_of(folder), real_engine(folder), **limited) as responder:
        assert responder.model.framing.has_suffix
        assert reply_of(responder, chat("Hi")).model_output == SAYS


def test_a_tool_call_comes_back_as_one(real_engine, tmp_path):
    call = {"name": "get_weather", "arguments": {"city": "Paris"}}
    folder = tiny_model(
        tmp_path, f"<tool_call>{json.dumps(call)}</tool_call>", chat_template=TOOL_TEMPLATE
    )
    calls = {"open": "<tool_call>", "close": "</tool_call>", "repeats": True, "content": "json"}
    fields = {
        "tool_calls": calls | {"transform": {"type": "function", "function": "{content}"}},
        "content": {"close": "</s>", "content": "text"},
    }
    described = {"start_anchor": "<|im_start|>assistant\n", "fields": fields}
    edit(folder / "tokenizer_config.json", response_template=described)
    with responder_of(vocabulary_of(folder), real_engine(folder)) as responder:
        [choice] = served(responder, messages=HELLO, tools=[TOOL])[0]["choices"]
    [made] = choice["message"]["tool_calls"]
    assert (choice["finish_reason"], choice["message"]["content"]) == ("tool_calls", None)
    assert made["function"] == {"name": "get_weather", "arguments": '{"city": "Paris"}'}


def test_a_model_whose_config_has_its_bases_end_token_still_ends_its_turn(
    real_engine, real_model_folder, tmp_path
):
    for name in ("model.safetensors", "tokenizer.json", "tokenizer_config.json"):
        (tmp_path / name).symlink_to(f"{real_model_folder}/{name}")
    files = {}
    for name in ("config.json", "generation_config.json"):
        with open(f"{real_model_folder}/{name}") as file:  # noqa: PTH123
            files[name] = json.dumps(json.load(file) | {"eos_token_id": 0}).encode()
        (tmp_path / name).write_bytes(files[name])
    model = {"shipped": GenerationConfig(files)}
    with responder_of(vocabulary_of(tmp_path), real_engine(tmp_path), model=model) as responder:
        asked = [{"role": "user", "content": "What is the capital of France?"}]
        assert outcome(responder, messages=asked)[:2] == ("The capital of France is Paris.", "stop")
        assert unended_turns(responder) == ()
