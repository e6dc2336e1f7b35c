"""What is streamed is the reply that would have been returned."""

import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from corral.basics.loop import blocking
from corral.chat.requests import ChatRequest
from corral.engines.documents import text_of
from corral.engines.stopping import StopFilter, before_first, settled
from tests.fixtures.gateway import HELLO

texts = st.text("ab \n", max_size=12)


@given(st.lists(texts.filter(bool), max_size=3).map(tuple), texts, texts)
def test_what_is_settled_survives_any_sequel(words, text, sequel):
    shown = settled(words, text)
    assert before_first(words, text + sequel).startswith(shown)
    assert settled(words, text + sequel).startswith(shown)
    held = text.removeprefix(shown)
    assert not held or any(word.startswith(held) or held.startswith(word) for word in words)


@given(st.lists(texts.filter(bool), max_size=3).map(tuple), st.lists(texts, max_size=6))
def test_a_filter_passes_the_same_text_however_it_is_cut(words, pieces):
    stops = StopFilter(words)
    passed = "".join(map(stops.feed, pieces)) + stops.feed("", is_last=True)
    assert passed == before_first(words, "".join(pieces))
    assert stops.has_stopped == (passed != "".join(pieces))


@pytest.mark.parametrize("dialect", ["vllm", "transformers"])
@pytest.mark.parametrize(
    ("writes", "reply", "ending"),
    [
        ("  Go north, then east and on", "Go north,", "stop"),
        ("Go north, then west ", "Go north, then west", "stop"),
        ("\n Wipe your boots.\nAnd shut the door.", "Wipe your boots.", "stop"),
        ("1 2 3 4 5 6 7 8 9", "1 2 3 4 5 6 7 8", "length"),
        ("\n1 2 3 4 5 6 7 8 9", "1 2 3 4 5 6 7 8", "length"),
        ("\nUser: May I?", "", "stop"),
    ],
)
def test_a_growing_reply_is_never_taken_back(
    make_responder, engine_server, dialect, writes, reply, ending
):
    engine_server.dialect, engine_server.replies = dialect, itertools.repeat(writes)
    engine_server.latency_seconds = 0.02
    words = ["\n", "#1", "#2", "#3", "then east"]  # vLLM is told only four.
    responder, seen = make_responder(stopping_words=words, max_output_tokens=8), []

    async def note(chunks):
        seen.extend(text_of(choice) for chunk in chunks for choice in chunk["choices"])

    request = ChatRequest.parse({"model": "m", "messages": HELLO, "stream": True})
    whole = blocking(responder.serve(request, note, on_truncated=bool))

    assert ("".join(seen), whole.text, whole.finish_reason) == (reply, reply, ending)
