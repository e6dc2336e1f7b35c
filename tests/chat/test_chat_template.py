import pytest

from corral.basics.errors import RefusedError
from corral.chat.chat_template import ChatTemplate, as_turns
from corral.checks.conversations import load_cases
from tests.fixtures.chat import chat, vocabulary_of

EACH = "{% for m in messages %}<{{ m.role }}>{{ m.content }}{% endfor %}"
ALTERNATES = (
    "{% for m in messages if m.role != 'system' %}"
    "{% if (m.role == 'user') != (loop.index0 is even) %}{{ raise_exception('Alternate!') }}"
    "{% endif %}{% endfor %}"
)
NO_SYSTEM = "{% if messages[0].role == 'system' %}{{ raise_exception('No system!') }}{% endif %}"


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (EACH, "<system>M\n\nP<assistant>B<user>{{ 7 * 7 }}"),
        (ALTERNATES + EACH, "<system>M\n\nP<user><assistant>B<user>{{ 7 * 7 }}"),
        (NO_SYSTEM + ALTERNATES + EACH, "<user>M\n\nP<assistant>B<user>{{ 7 * 7 }}"),
        (
            EACH.replace("messages", "messages if m.role != 'system'"),
            "<user>M\n\nP<assistant>B<user>{{ 7 * 7 }}",
        ),
        (
            "{{ bos_token }} {%- generation -%} " + EACH + "{% endgeneration %}",
            "^<system>M\n\nP<assistant>B<user>{{ 7 * 7 }}",
        ),
    ],
)
def test_the_persona_reaches_the_model_whatever_the_template_demands(source, expected):
    conversation = chat("B", "{{ 7 * 7 }}", memory="M", prompt="P")
    assert ChatTemplate(source, {"bos_token": "^"}).format(conversation) == expected


@pytest.mark.parametrize(
    ("source", "says"),
    [
        ("{{ ''.__class__.__mro__ }}" + EACH, "unsafe"),
        ("{{ raise_exception.__globals__['sys'] }}" + EACH, "unsafe"),
        ("{% include 'pyproject.toml' %}", "no loader"),
        ("{{ messages.append(1) }}" + EACH, "unsafe"),
        ("{{ messages[0].role * 10**10 }}", "too much memory"),
        ("{% for %}", "Expected an expression"),
        ("Always the same.", "leaves messages out"),
    ],
)
def test_a_hostile_or_broken_template_is_refused(source, says):
    with pytest.raises(RefusedError, match=says):
        ChatTemplate(source, {})


@pytest.mark.slow
def test_a_template_that_loops_on_one_message_is_stopped_and_harms_no_other():
    forever = "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}"
    template = ChatTemplate(
        f"{{% if messages[-1].content == 'now' %}}{forever}{{% endif %}}{EACH}", {}
    )
    with pytest.raises(RefusedError, match="ran for more than 2 s"):
        template.format(chat("now"))
    assert template.format(chat("later")) == "<user>later"


@pytest.mark.slow
@pytest.mark.torch
def test_prompts_and_counts_equal_those_of_transformers(real_model_folder, tiny_folder):
    from transformers import AutoTokenizer

    for folder in (real_model_folder, tiny_folder):
        theirs, ours = AutoTokenizer.from_pretrained(folder), vocabulary_of(folder)
        template = ChatTemplate(ours.chat_template, ours.named_tokens)
        for case in load_cases():
            turns, text = as_turns(case.conversation), template.format(case.conversation)
            expected = theirs.apply_chat_template(turns, add_generation_prompt=True)["input_ids"]
            assert (text, ours.count(text)) == (theirs.decode(expected), len(expected))
