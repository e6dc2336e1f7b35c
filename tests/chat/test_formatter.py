from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from corral.basics.documents import validate
from corral.basics.errors import RefusedError
from corral.chat.conversation import Conversation
from corral.chat.prompter import DIALOGUE, format_conversation
from corral.spec.settings.replies import Formatter, GenerationParams
from corral.spec.submission import read_submission
from tests.fixtures.chat import chat

EXAMPLE = Path(__file__).parents[2] / "examples" / "submission.json"


def formatter(**templates):
    return Formatter.model_validate(dict(DIALOGUE) | templates)


def test_the_example_submission_gives_the_reference_prompt():
    conversation = chat("Hello.", "Who are you?", memory="A poet.", prompt="x", bot_name="Ada")
    assert format_conversation(read_submission(str(EXAMPLE)).formatter, conversation) == (
        "[gMASK]<sop><|system|>\nAda's persona: A poet."
        "<|assistant|>\nAda: Hello.<|user|>\nWho are you?"
        "<|assistant|>\n<think></think>\nAda:"
    )


def test_braces_in_any_text_stay_text():
    text = "{message} {0} {bot_name.__class__} {{x}} }{"
    conversation = chat(text, text, memory=text, prompt=text, bot_name=text, user_name=text)
    assert format_conversation(DIALOGUE, conversation).count(text) == 8


def test_doubled_braces_in_a_template_are_literal():
    assert format_conversation(
        formatter(response_template='{{"as": "{bot_name}"'), chat()
    ).endswith('{"as": "Bot"')


@pytest.mark.parametrize(
    "template",
    [
        "{memory}",
        "{message.__class__}",
        "{message[0]}",
        "{message:>999999999}",
        "{message!r}",
        "{}",
        "{0}",
        "{message:{user_name}}",
        "{ message }",
        "{message",
        "}",
    ],
)
def test_a_template_may_name_only_its_own_placeholders(template):
    with pytest.raises(ValidationError, match="literal braces"):
        formatter(user_template=template)


@given(st.lists(st.sampled_from([*"{}!:.[]0 r", "message", "memory", "{message}"])).map("".join))
def test_any_template_that_is_accepted_can_be_filled(template):
    try:
        accepted = formatter(user_template=template)
    except ValidationError:
        return
    assert len(format_conversation(accepted, chat("Hi"))) <= len(template) + 30


def test_all_wrong_parameters_are_reported_together():
    wrong = {"top_p": 0, "best_of": 65, "stopping_words": [""], "temprature": 1}
    with pytest.raises(RefusedError, match=r"(?s)4 problems.*did you mean temperature"):
        validate(GenerationParams, wrong, "It")


def test_repeated_stopping_words_are_dropped():
    assert GenerationParams(stopping_words=["b", "a", "b"]).stopping_words == ("b", "a")


def test_an_oversized_conversation_is_refused():
    with pytest.raises(RefusedError, match="at most 200,000 characters"):
        validate(Conversation, {"memory": "m" * 150_000, "prompt": "p" * 150_000}, "It")
