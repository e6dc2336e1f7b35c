"""A prompt that Corral writes begins as the model's own do, and ends with its cue."""

import json
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import Tokenizer, processors

from corral.chat.formatted_requests import _conversation, prompt_for
from corral.chat.model_configs import GenerationConfig
from corral.chat.prompter import DIALOGUE, Prompter
from corral.chat.requests import ChatRequest
from corral.chat.vocabulary import Vocabulary
from corral.spec.submission import Submission
from tests.fixtures.chat import chat, client_of, reply_of, responder_of, vocabulary_with
from tests.standins.models import CHAT_TEMPLATE, tiny_tokenizer

TURNS = "{% for m in messages %}{{ m.content }}{% endfor %}>"


def files_of(framing, template):
    tokenizer = tiny_tokenizer()
    special = [("<s>", 0), ("</s>", 1), ("<|im_start|>", 2)]
    tokenizer.post_processor = processors.TemplateProcessing(framing, special_tokens=special)
    config = json.dumps({"bos_token": "<s>", "chat_template": template})
    return {"tokenizer.json": tokenizer.to_str().encode(), "tokenizer_config.json": config.encode()}


def as_the_server_reads(body, files):
    """transformers serve frames a completion's prompt, and never a chat's."""
    tokenizer = Tokenizer.from_buffer(files["tokenizer.json"])
    text = body.get("prompt") or body["chat_template_kwargs"]["verbatim"]
    ids = tokenizer.encode(
        text, add_special_tokens=body.get("add_special_tokens", "prompt" in body)
    ).ids
    return tokenizer.decode(ids, skip_special_tokens=False), len(ids)


@pytest.mark.parametrize("dialect", ["vllm", "transformers"])
@pytest.mark.parametrize(
    ("framing", "template", "from_template", "probe"),
    [
        ("<s> $A", "{{ bos_token }}" + TURNS, "<s>Hi>", "<s>1, 2"),
        ("<s> $A", TURNS, "<s>Hi>", "<s>1, 2"),
        ("<s> $A </s>", TURNS, "<s>Hi>", "<s>1, 2"),
        ("$A </s>", TURNS, "Hi>", "1, 2"),
        (
            "<s> <|im_start|> $A",
            "<s><|im_start|>" + TURNS,
            "<s><|im_start|>Hi>",
            "<s><|im_start|>1, 2",
        ),
        ("<s> $A", "\n{{ bos_token }}" + TURNS, "\n<s>Hi>", "<s>1, 2"),
        ("$A", "{{ bos_token }}" + TURNS, "<s>Hi>", "<s>1, 2"),
        (
            "$A",
            "{% for m in messages %}<s>{{ m.role }}{{ m.content }}{% endfor %}",
            "<s>userHi",
            "1, 2",
        ),
    ],
)
def test_the_model_sees_its_first_tokens_once_and_nothing_after_the_cue(
    engine_server, dialect, framing, template, from_template, probe
):
    engine_server.dialect, files = dialect, files_of(framing, template)
    vocabulary, limited = Vocabulary(files), {"generation_params": {"max_input_tokens": 256}}
    with responder_of(vocabulary, client_of(engine_server), **limited) as responder:
        tokens = reply_of(responder, chat("Hi")).input_tokens
        responder.complete("1, 2", 6)
    with responder_of(vocabulary, client_of(engine_server), formatter=DIALOGUE) as responder:
        reply_of(responder, chat("Hi"))
    templated, probed, formatted = (as_the_server_reads(it, files) for it in engine_server.requests)
    assert (templated, probed[0]) == ((from_template, tokens), probe)
    assert formatted[0] == probe.removesuffix("1, 2") + "Bot's persona: \n\n\nUser: Hi\nBot:"


@pytest.mark.parametrize(
    ("template", "ids"),
    [
        (CHAT_TEMPLATE, (1, 3)),
        (TURNS, (1,)),
        (CHAT_TEMPLATE + "{# <|channel|> #}", (1,)),
        ("{{", (1,)),
    ],
)
def test_end_tokens_come_from_the_tokenizer_and_the_template(template, ids):
    assert vocabulary_with(template).end_token_ids == ids


def test_a_stale_config_gives_way_to_the_generation_config():
    files = {"config.json": b'{"text_config": {"eos_token_id": 2}}'}
    assert GenerationConfig(files).end_token_ids == [2]
    files["generation_config.json"] = b'{"eos_token_id": [7, 9], "do_sample": false, "top_k": 5}'
    shipped = GenerationConfig(files)
    assert (shipped.end_token_ids, shipped.sampling) == ([7, 9], {"temperature": 0, "top_k": 5})


@settings(max_examples=30)
@given(turns=st.integers(1, 400), by_message=st.booleans())
def test_a_long_chat_gives_the_prompt_that_all_its_turns_would(vocabulary, turns, by_message):
    random = Random(turns)
    roles = random.choices(["user", "assistant", "system"], [random.random(), 1, 0.1], k=turns)
    longest = random.choice([2, 200])
    messages = [
        {"role": role, "content": "a" * random.randrange(longest)} for role in ["user", *roles]
    ]
    request = ChatRequest.parse({"model": "m", "messages": messages})
    formatter = DIALOGUE.model_copy(update={"truncate_by_message": by_message})
    prompter = Prompter(Submission(model_repo="a/b", formatter=formatter), vocabulary)
    assert prompt_for(request, prompter) == prompter.build(_conversation(request, "", messages))
