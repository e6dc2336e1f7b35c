import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from corral.spec.address import parse_address


@pytest.mark.parametrize(
    ("text", "revision"),
    [
        ("01-ai/Yi-1.5", None),
        ("  01-ai/Yi-1.5\n", None),
        ("\N{ZERO WIDTH SPACE}01-ai / Yi-1.5\N{NO-BREAK SPACE}", None),
        ("<https://huggingface.co/01-ai/Yi-1.5/>", None),
        ("huggingface.co/01-ai/Yi-1.5.git", None),
        ("https://hf.co/01-ai/Yi-1.5?library=transformers#usage", None),
        ("https://huggingface.co/01-ai/Yi-1.5/discussions/3", None),
        (" https://huggingface.co/01-ai/Yi-1.5/tree/v2 ", "v2"),
        ("01-ai/Yi-1.5/tree/main/", "main"),
        ("https://huggingface.co/01-ai/Yi-1.5/tree/refs%2Fpr%2F7", "refs/pr/7"),
        ("https://huggingface.co/01-ai/Yi-1.5/tree/refs/pr/7", "refs/pr/7"),
        ("https://huggingface.co/01-ai/Yi-1.5/blob/v2/README.md", "v2"),
        ("https://huggingface.co/01-ai/Yi-1.5/commit/abc123", "abc123"),
    ],
)
def test_a_pasted_address_just_works(text, revision):
    assert parse_address(text) == ("01-ai/Yi-1.5", revision)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("", "owner/name"),
        ("gpt2", "owner/name"),
        ("a/b/c", "owner/name"),
        ("a/../b", "owner/name"),
        ("a/my model", "owner/name"),
        ("https://github.com/acme/model", "owner/name"),
        ("https://huggingface.co/acme", "owner/name"),
        ("https://huggingface.co/datasets/acme/chats", "datasets"),
        ("https://huggingface.co/acme/model/tree/main/checkpoint-500", "folder"),
    ],
)
def test_what_is_not_one_model_is_refused(text, reason):
    with pytest.raises(ValueError, match=reason):
        parse_address(text)


@given(st.lists(st.sampled_from(["hf.co/", "a", "/", ".", " ", "tree", "?", ".git", "%2F", "é"])))
def test_an_accepted_name_is_two_plain_parts(pieces):
    with contextlib.suppress(ValueError):
        owner, name = parse_address("".join(pieces)).repo.split("/")
        assert all(part.isascii() and part[0].isalnum() for part in (owner, name))
        assert not set(owner + name) & set(" ?%")
