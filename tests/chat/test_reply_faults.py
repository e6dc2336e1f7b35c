"""Templates and models that could lose the persona or the reply. All text is model-written."""

import itertools

import pytest

from corral.chat.chat_template import ChatTemplate
from corral.chat.conversation import Conversation
from corral.chat.prompter import Prompter
from corral.chat.vocabulary import Vocabulary
from corral.spec.submission import Submission
from tests.fixtures.chat import chat, client_of, reply_of, responder_of, vocabulary_with
from tests.standins.models import tiny_tokenizer

TURNS = "{% for m in messages %}[{{ m.role }}]{{ m.content }}{% endfor %}"
RULES = "Follow the house rules. " * 6
PERSONA = "Mira keeps the lighthouse."


def build(template, conversation):
    files = {"tokenizer.json": tiny_tokenizer().to_str(), "chat_template.jinja": template}
    vocabulary = Vocabulary({name: text.encode() for name, text in files.items()})
    submission = Submission(model_repo="a/b", generation_params={"max_input_tokens": 256})
    return Prompter(submission, vocabulary).build(conversation)


@pytest.mark.parametrize(
    "opening", [RULES, f"{{% if messages[0].role != 'system' %}}{RULES * 2}{{% endif %}}"]
)
@pytest.mark.parametrize("memory", [PERSONA, PERSONA * 50])
def test_a_templates_own_words_do_not_cost_the_persona(opening, memory):
    prompt = build(opening + TURNS, chat(*["The lamp needs oil."] * 30, "Where?", memory=memory))
    assert PERSONA in prompt.model_input
    assert prompt.model_input.endswith("The lamp needs oil.[user]Where?")
    assert prompt.input_tokens <= 256


@pytest.mark.parametrize(
    ("cue", "closing"),
    [
        ("<think>\n", "\n</think>\n\n"),
        ("<think>", "</think>"),
        ("<seed:think>", "</seed:think>"),
        ("[THINK]", "[/THINK]"),
        ("<|START_THINKING|>", "<|END_THINKING|>"),
        ("<think>\n\n</think>\n\n", ""),
        ("", ""),
    ],
)
def test_a_thought_that_the_template_opens_is_closed(cue, closing):
    template = ChatTemplate(TURNS + "{{ cue }}", {"cue": cue})
    assert template.format(chat("I <think>")) == f"[user]I <think>{cue}{closing}"


@pytest.mark.parametrize("dialect", ["vllm", "transformers"])
@pytest.mark.parametrize(
    ("writes", "reply", "requests"),
    [
        ("Wipe your boots.\nAnd shut the door.", "Wipe your boots.", 1),
        ("\nWipe your boots.\nAnd shut the door.", "Wipe your boots.", 2),
        (" \n\nWipe your boots.###\n", "Wipe your boots.", 2),
        ("\nUser: May I come in?", "", 2),
        ("", "", 1),
    ],
)
def test_a_reply_ends_at_its_first_line_break_but_not_at_a_leading_one(
    make_responder, engine_server, dialect, writes, reply, requests
):
    engine_server.dialect, engine_server.replies = dialect, itertools.repeat(writes)
    responder = make_responder(stopping_words=["\n", "###"])
    assert reply_of(responder, chat("Hello")).model_output == reply
    assert len(engine_server.requests) == requests


def test_a_template_that_writes_lines_of_dialogue_gets_one_line(engine_server):
    engine_server.replies = itertools.repeat("One.\nuser: Two?")
    lines = "{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}assistant:"
    limited = {"generation_params": {"max_input_tokens": 256}}
    with responder_of(vocabulary_with(lines), client_of(engine_server), **limited) as responder:
        assert reply_of(responder, chat("Hello")).model_output == "One."


def test_only_the_candidates_that_began_so_are_sampled_again(make_responder, engine_server):
    engine_server.replies = iter(["\nLost.", "Yes.", "\nLost.", "\nNo.", "Perhaps."])
    reply = reply_of(make_responder(best_of=3), chat("Well?"))
    assert [each.text for each in reply.candidates] == ["No.", "Yes.", "Perhaps."]


@pytest.mark.parametrize(
    ("bot_name", "from_user"), [("Mira", [True, True, False]), ("Sam", [False, True, False])]
)
def test_a_sender_with_the_users_name_is_the_user(bot_name, from_user):
    history = [{"sender": sender, "message": "Hi"} for sender in (" sam", "User", "Mira")]
    conversation = Conversation(chat_history=history, user_name="Sam", bot_name=bot_name)
    assert [turn.is_user for turn in conversation.chat_history] == from_user
