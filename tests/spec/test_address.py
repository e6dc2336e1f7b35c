import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from corral.spec.address import parse_address, parse_model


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


@pytest.mark.parametrize(
    ("text", "place"),
    [
        ("runs/story", "runs/story"),
        ("./runs/story/", "{here}/runs/story"),
        (".", "{here}"),
        ("'./a/../my model'", "{here}/my model"),
        ("~/story", "/home/ada/story"),
        ("file:///runs/my%20model", "/runs/my model"),
        (" S3://runs/lr=1e-5/ ", "s3://runs/lr=1e-5"),
    ],
)
def test_only_its_spelling_makes_a_model_a_folder_or_a_bucket(text, place, tmp_path, monkeypatch):
    (tmp_path / "runs/story").mkdir(parents=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", "/home/ada")
    assert parse_model(text) == (place.format(here=tmp_path), None)


@pytest.mark.parametrize(
    "text",
    [
        "s3://",
        "s3:/runs",
        "s3://Runs",
        "s3://runs/a/../b",
        "s3://runs//a",
        "/a\nb",
        "/a" * 501,
        "gs://runs/a",
    ],
)
def test_a_malformed_place_is_refused(text):
    with pytest.raises(ValueError, match="must be"):
        parse_model(text)


@given(
    st.lists(st.sampled_from(["s3://abc", "file://", "a", "/", ".", "~", " ", "'", "%20", "\0"]))
)
def test_a_stored_place_reads_back_as_itself(pieces):
    try:
        place = parse_model("".join(pieces)).repo
    except ValueError:
        return
    assert parse_model(place).repo == place
