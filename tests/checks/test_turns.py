"""A model must end its turn, and is asked what else it can do. All text is model-written."""

import itertools

import pytest

from corral.basics.clock import Deadline
from corral.basics.errors import PermanentError
from corral.basics.loop import blocking
from corral.checks.capabilities import probe_capabilities
from corral.checks.stress import require_pass, run_stress_check
from corral.spec.plan import Capabilities, ChatSetup
from corral.spec.settings.checks import StressPolicy
from tests.fixtures.chat import chat
from tests.standins.engine import REPLIES
from tests.standins.models import CHAT_TEMPLATE, THINKING_TEMPLATE, TOOL_TEMPLATE

POLICY = StressPolicy(
    requests=2, warmup_requests=0, concurrency=(), max_p95_seconds=600, tail_floor_seconds=600
)
ENDLESS = " ".join(f"{word}{n}" for n in range(9) for word in " ".join(REPLIES).split())
LLAMA = CHAT_TEMPLATE.replace(
    "\n{{ message.content }}<|im_end|>\n", "<s>\n\n{{ message.content }}<|im_end|>"
)
CALL = {"id": "1", "type": "function", "function": {"name": "get_weather", "arguments": "{}"}}


def check(responder):
    return run_stress_check(responder, POLICY, Deadline(600))


@pytest.mark.parametrize(
    ("template", "writes", "evidence"),
    [
        (
            CHAT_TEMPLATE,
            "Paris.\nsystem\nBe kind.\nuser\nAnd Spain?",
            "running on into other turns",
        ),
        (LLAMA, "It is Paris.user\n\nAnd Spain?", "running on into other turns"),
        (CHAT_TEMPLATE, ENDLESS, "does not end its turn"),
    ],
)
def test_a_model_that_runs_on_fails_with_what_it_wrote(
    make_plain, engine_server, template, writes, evidence
):
    engine_server.replies = itertools.repeat(writes)
    with pytest.raises(PermanentError, match=evidence) as caught:
        require_pass(check(make_plain(template)))
    assert repr(writes[:20])[:-1] in str(caught.value) and "end token" in caught.value.remedy


@pytest.mark.parametrize(
    ("writes", "params"),
    [
        ("Ask the user\n\nfirst, and then the assistant.", {}),
        (ENDLESS, {"max_output_tokens": 30}),
        (f"<think>{ENDLESS}</think>Paris.", {}),
    ],
)
def test_words_alike_a_limit_of_its_own_or_a_long_thought_fail_no_model(
    make_plain, engine_server, writes, params
):
    engine_server.replies = itertools.repeat(writes)
    assert check(make_plain(LLAMA, params=params)).violations == ()


def test_a_thought_with_no_answer_is_no_sound_reply(make_plain, engine_server):
    engine_server.replies = itertools.repeat("<think>")
    with pytest.raises(PermanentError, match="The reply was empty"):
        require_pass(check(make_plain()))


def test_checks_ask_for_short_replies_with_no_thought_to_prompts_of_the_usual_length(
    make_plain, engine_server
):
    check(make_plain(THINKING_TEMPLATE))
    *loaded, _ = (body for body in engine_server.requests if "messages" in body)
    assert [(body["max_tokens"], body["chat_template_kwargs"]) for body in loaded] == [
        (64, {"enable_thinking": False})
    ] * 2
    assert 700 < max(sum(len(it["content"]) for it in body["messages"]) for body in loaded) < 1024


def test_a_model_that_must_think_gets_no_longer_an_answer_for_it(make_plain, engine_server):
    engine_server.replies = itertools.repeat({"reasoning": ENDLESS, "content": ENDLESS})
    reply = blocking(make_plain().brief_reply(chat("Well?"), 20))
    assert (reply.model_output, reply.finish_reason) == (ENDLESS[:20], "length")


@pytest.mark.parametrize(
    ("dialect", "template", "setup", "says", "can"),
    [
        ("transformers", CHAT_TEMPLATE, {}, "Paris.", set()),
        ("transformers", TOOL_TEMPLATE, {}, {"tool_calls": [CALL]}, {"tools"}),
        ("vllm", TOOL_TEMPLATE, {"tool_parser": "hermes"}, {"tool_calls": [CALL]}, {"tools"}),
        ("vllm", TOOL_TEMPLATE, {"tool_parser": "hermes"}, "get_weather(Paris)", set()),
        (
            "vllm",
            CHAT_TEMPLATE,
            {"towers": "vision"},
            "<think>Hm.</think>Red.",
            {"reasoning", "images"},
        ),
        ("vllm", THINKING_TEMPLATE, {"reasoning_parser": "qwen3"}, {"reasoning": "Paris."}, set()),
    ],
)
def test_only_what_a_probe_shows_is_recorded(
    make_plain, engine_server, dialect, template, setup, says, can
):
    engine_server.dialect, engine_server.replies = dialect, itertools.repeat(says)
    of_vllm = {"structured_outputs", "logprobs"} if dialect == "vllm" else set()
    found = probe_capabilities(make_plain(template, setup=ChatSetup(**setup)))
    assert found == Capabilities(**dict.fromkeys(can | of_vllm, True))
