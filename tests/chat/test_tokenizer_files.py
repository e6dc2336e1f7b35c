"""Each form of tokenizer counts as transformers, which the servers use, does."""

import base64
import io
import json
from functools import cache

import pytest
from hypothesis import given
from hypothesis import strategies as st

from corral.chat.tokenizer_files import read_encoding
from corral.chat.vocabulary import Vocabulary
from corral.checks.conversations import load_cases

TEXTS = [*(case.message for case in load_cases()[::6]), "In 2048, naïve 語 🙂\n\n  x"]
PIECES = [bytes([n]) for n in range(256)] + [b" t", b"he", b" the", b"in", b"20", b"204"]
SPECIAL = ("<unk>", "<s>", "</s>", "<pad>", "[INST]")


def tekken(_):
    vocab = [{"rank": n, "token_bytes": base64.b64encode(p).decode()} for n, p in enumerate(PIECES)]
    sizes = {"default_vocab_size": 10 + len(PIECES) - 1, "default_num_special_tokens": 10}
    document = {
        "config": {"pattern": r" ?\S+|\s+", **sizes},
        "vocab": vocab,
        "special_tokens": [{"rank": n, "token_str": token} for n, token in enumerate(SPECIAL)],
    }
    return {"tekken.json": json.dumps(document)}, {"tokenizer_class": "TokenizersBackend"}


def tiktoken(_):
    lines = [f"{base64.b64encode(piece).decode()} {rank}\n" for rank, piece in enumerate(PIECES)]
    added = {str(len(PIECES)): {"content": "</s>", "special": True}}
    config = {"tokenizer_class": "TokenizersBackend", "added_tokens_decoder": added}
    return {"tiktoken.model": "".join(lines)}, config


def sentencepiece(_):
    from sentencepiece import SentencePieceTrainer

    model = io.BytesIO()
    options = {"model_type": "bpe", "vocab_size": 400, "byte_fallback": True, "minloglevel": 2}
    options |= {"normalization_rule_name": "identity", "remove_extra_whitespaces": False}
    SentencePieceTrainer.train(sentence_iterator=iter(TEXTS), model_writer=model, **options)
    config = {"tokenizer_class": "LlamaTokenizer", "add_bos_token": True}
    return {"tokenizer.model": model.getvalue()}, config


def byte_pairs(real_folder, kind="GPT2Tokenizer"):
    with open(f"{real_folder}/tokenizer.json", "rb") as file:  # noqa: PTH123
        model = json.load(file)["model"]
    merges = [each if isinstance(each, str) else " ".join(each) for each in model["merges"]]
    files = {"vocab.json": json.dumps(model["vocab"]), "merges.txt": "\n".join(merges)}
    return files, {"tokenizer_class": kind, "eos_token": "<|im_end|>"}


def qwen(real_folder):
    return byte_pairs(real_folder, "Qwen2Tokenizer")


@pytest.mark.slow
@pytest.mark.torch
@pytest.mark.parametrize("form", [tekken, tiktoken, sentencepiece, byte_pairs, qwen])
def test_counts_equal_those_of_transformers(form, real_model_folder, tmp_path, monkeypatch):
    from transformers import AutoTokenizer

    monkeypatch.setenv("TIKTOKEN_CACHE_DIR", "")
    files, config = form(real_model_folder)
    for name, content in (files | {"tokenizer_config.json": json.dumps(config)}).items():
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    ours = Vocabulary({path.name: path.read_bytes() for path in tmp_path.iterdir()})
    theirs = AutoTokenizer.from_pretrained(tmp_path)
    end = config.get("eos_token", "</s>")
    for text in (*TEXTS, f"the end{end}"):
        assert ours.count(text) == len(theirs.encode(text)), text
    assert ours.special_tokens[end] == theirs.convert_tokens_to_ids(end)


def test_a_tekken_file_from_before_it_listed_special_tokens_is_read():
    document = json.loads(tekken(None)[0]["tekken.json"]) | {"special_tokens": None}
    vocabulary = Vocabulary({"tekken.json": json.dumps(document).encode()})
    assert vocabulary.count("[INST]in the</s>") == 4


def test_a_table_that_cannot_spell_every_byte_is_an_error_and_no_panic():
    with pytest.raises(ValueError, match="some byte"):
        Vocabulary({"tiktoken.model": b"YQ== 0\n"})


@pytest.mark.parametrize("kind", ["bytes", "metaspace"])
@given(parts=st.lists(st.sampled_from(["<s>", "<e>", "<e>>", "<l>", "<r>", "<", " ", "\n", "ab"])))
def test_a_text_counted_piece_by_piece_has_the_tokens_of_the_whole(kind, parts):
    tokenizer, count = _with_awkward_special_tokens(kind)
    text = "".join(parts)
    assert count(text) == len(tokenizer.encode(text, add_special_tokens=False))


@cache
def _with_awkward_special_tokens(kind):
    from tokenizers import AddedToken, Tokenizer, models, pre_tokenizers, processors, trainers

    tokenizer = Tokenizer(models.BPE())
    metaspace = pre_tokenizers.Metaspace(prepend_scheme="first")
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel() if kind == "bytes" else metaspace
    tokenizer.train_from_iterator(
        ["ab  ab\n\n<e> <s> <l><r>>"], trainers.BpeTrainer(show_progress=False)
    )
    stripping = AddedToken("<l>", lstrip=True), AddedToken("<r>", rstrip=True)
    tokenizer.add_special_tokens(["<s>", "<e>", "<e>>", *stripping])
    bos = [("<s>", tokenizer.token_to_id("<s>"))]
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=bos)
    return tokenizer, read_encoding(
        {"tokenizer.json": tokenizer.to_str().encode()}, {}
    ).count_tokens
