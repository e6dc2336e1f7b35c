"""Each form in which a repository can hold its tokenizer, read without running its code."""

import base64
import json
import os
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from itertools import pairwise
from typing import Any, NamedTuple

from corral.basics.errors import RefusedError

REMEDY = (
    "Load its tokenizer, or its base model's, with AutoTokenizer, save it beside the weights with "
    "save_pretrained, and upload the files."
)
# GPT-4's way to split text, which transformers assumes for a bare table of ranks.
_TIKTOKEN_PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
# Qwen's differs in taking digits one by one.
_QWEN_PATTERN = _TIKTOKEN_PATTERN.replace("{1,3}", "")
# The first special tokens of a tekken.json from before it listed them.
_OLD_TEKKEN_TOKENS = ("<unk>", "<s>", "</s>", "[INST]", "[/INST]")
_MOST_PIECES_KEPT = 100_000
_SAMPLE = "It's 2048:  the Caf\xe9 re-opens!\n\n\tdef f(x): return \u4f60\u597d \U0001f642 "

Config = dict[str, Any]


class Encoding(NamedTuple):
    count_tokens: Callable[[str], int]
    """The tokens in a text, without those that the tokenizer adds to it."""
    special_tokens: dict[str, int]
    prefix: tuple[str, ...]
    """The tokens that it puts before any text."""
    has_suffix: bool


def choose_tokenizer(repo: str, names: Collection[str]) -> tuple[str, ...]:
    """The files of the first form that the repository has."""
    forms = [("tokenizer.json",), ("tekken.json",), ("vocab.json", "merges.txt")]
    forms += [(name,) for name in ("tokenizer.model", "spiece.model", "tiktoken.model")]
    forms += [(name,) for name in sorted(names) if re.fullmatch(r"\w[\w.-]*\.tiktoken", name)]
    for form in forms:
        if all(name in names for name in form):
            return form
    raise RefusedError(
        f"{repo} has no tokenizer.json, nor a tokenizer in another form (tekken.json, vocab.json "
        "with merges.txt, tokenizer.model or a tiktoken file).",
        REMEDY,
    )


def read_encoding(files: Mapping[str, bytes], config: Config) -> Encoding:
    """Load a tokenizer, given its tokenizer_config.json. Each library raises errors of its own."""
    name = choose_tokenizer("The model", files)[0]
    if name == "tokenizer.json":
        return _whole(files[name])
    if name == "tekken.json":
        return _tekken(json.loads(files[name]), config)
    if name == "vocab.json":
        return _byte_pairs(json.loads(files[name]), files["merges.txt"].decode(), config)
    if re.match(rb"[\w+/=]+ \d+\r?\n", files[name]):  # Llama 3 calls this tokenizer.model too.
        lines = map(bytes.split, files[name].strip().splitlines())
        ranks = {base64.b64decode(token): int(rank) for token, rank in lines}
        return _with_added_tokens(_ranked(ranks, _TIKTOKEN_PATTERN), {}, config)
    return _sentencepiece(files[name], config)


def identity_of(files: Mapping[str, bytes]) -> object:
    """Equal for a tokenizer.json and the same one as a trainer has saved it again."""
    from tokenizers import Tokenizer

    if "tokenizer.json" not in files:
        return files
    tokenizer = Tokenizer.from_buffer(files["tokenizer.json"])
    tokenizer.no_truncation()
    tokenizer.no_padding()
    special = {n for n, token in tokenizer.get_added_tokens_decoder().items() if token.special}
    return tokenizer.get_vocab(), special, tokenizer.encode(_SAMPLE).ids


def named_tokens(config: Config) -> dict[str, str]:
    """The tokens that have a name, such as `bos_token`, which chat templates use."""
    return {
        key: value["content"] if isinstance(value, dict) else value
        for key, value in config.items()
        if key.endswith("_token") and isinstance(value, str | dict)
    }


def pattern_for_any(tokens: Iterable[str]) -> str:
    """A regular expression that matches the longest of them that it can, and nothing else."""
    return "|".join(map(re.escape, sorted(tokens, key=len, reverse=True))) or "(?!)"


def _whole(content: bytes) -> Encoding:
    from tokenizers import Tokenizer

    os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")  # Other requests need the cores.
    tokenizer = Tokenizer.from_buffer(content)
    tokenizer.no_truncation()
    tokenizer.no_padding()
    added, sample = tokenizer.get_added_tokens_decoder(), tokenizer.encode("a")
    # These always match as written, and no token reaches across the start of one.
    fences = [
        token.content
        for token in added.values()
        if token.special and not (token.lstrip or token.single_word or token.normalized)
    ]

    def count_each(texts: list[str]) -> Iterable[int]:
        # Unlike `encode`, this works out no offsets, and lets other threads run meanwhile.
        return map(len, tokenizer.encode_batch_fast(texts, add_special_tokens=False))

    prefix = tuple(sample.tokens[: [*sample.special_tokens_mask, 0].index(0)])
    return Encoding(
        _by_pieces(count_each, fences),
        {token.content: token_id for token_id, token in added.items() if token.special},
        prefix,
        has_suffix=sum(sample.special_tokens_mask) > len(prefix),
    )


def _by_pieces(
    count_each: Callable[[list[str]], Iterable[int]], fences: Collection[str]
) -> Callable[[str], int]:
    """Each request of a chat repeats its earlier turns, so their counts are kept, by hash alone."""
    fence = re.compile(pattern_for_any(fences))
    known: dict[int, int] = {}

    def count_all(text: str) -> int:
        cuts = [0, *(found.start() for found in fence.finditer(text)), len(text)]
        pieces = [text[start:end] for start, end in pairwise(cuts)]
        counts = {piece: known.get(hash(piece), -1) for piece in pieces}
        if new := [piece for piece, tokens in counts.items() if tokens < 0]:
            counts.update(zip(new, count_each(new), strict=True))
            if len(known) >= _MOST_PIECES_KEPT:
                known.clear()
            known.update((hash(piece), counts[piece]) for piece in new)
        return sum(map(counts.__getitem__, pieces))

    return count_all


def _tekken(document: dict[str, Any], config: Config) -> Encoding:
    settings = document["config"]
    size = settings["default_vocab_size"] - settings["default_num_special_tokens"]
    ranks = {base64.b64decode(e["token_bytes"]): e["rank"] for e in document["vocab"][:size]}
    listed = {each["token_str"]: each["rank"] for each in document.get("special_tokens") or ()}
    special = listed or {token: rank for rank, token in enumerate(_OLD_TEKKEN_TOKENS)}
    count = _ranked(ranks, settings["pattern"])
    return _with_added_tokens(count, special, {"bos_token": "<s>"} | config)


def _byte_pairs(vocabulary: dict[str, int], merges: str, config: Config) -> Encoding:
    from tokenizers import Regex, Tokenizer, models, pre_tokenizers

    lines = [line for line in merges.splitlines() if line and not line.startswith("#version")]
    tokenizer = Tokenizer(models.BPE(vocabulary, [tuple(line.split(" ")) for line in lines]))
    is_qwen = str(config.get("tokenizer_class")).startswith("Qwen")
    steps = [pre_tokenizers.Split(Regex(_QWEN_PATTERN), "isolated")] if is_qwen else []
    steps.append(pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=not is_qwen))
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(steps)
    named = (*named_tokens(config).values(), "<|endoftext|>")
    special = {token: vocabulary[token] for token in named if token in vocabulary}
    return _with_added_tokens(lambda text: len(tokenizer.encode(text)), special, config)


def _sentencepiece(content: bytes, config: Config) -> Encoding:
    from sentencepiece import SentencePieceProcessor

    model = SentencePieceProcessor(model_proto=content)
    special = {model.id_to_piece(n): n for n in range(len(model)) if model.is_control(n)}
    usual = {"bos_token": "<s>", "add_bos_token": "<s>" in special}
    return _with_added_tokens(lambda text: len(model.encode(text)), special, usual | config)


def _ranked(ranks: dict[bytes, int], pattern: str) -> Callable[[str], int]:
    import tiktoken

    # tiktoken panics at either, which is no Exception.
    if len(set(ranks.values())) < len(ranks) or any(bytes([n]) not in ranks for n in range(256)):
        raise ValueError("it repeats a rank, or lacks a token for some byte")
    encoding = tiktoken.Encoding("", pat_str=pattern, mergeable_ranks=ranks, special_tokens={})
    return lambda text: len(encoding.encode(text))


def _with_added_tokens(
    count_plain: Callable[[str], int], special: dict[str, int], config: Config
) -> Encoding:
    """In these forms it is the config that lists added tokens, and says whether there is a BOS."""
    added = config.get("added_tokens_decoder", {})
    special = special | {e["content"]: int(n) for n, e in added.items() if e.get("special")}
    whole = {*special, *(entry["content"] for entry in added.values())} - {""}
    separator = re.compile(pattern_for_any(whole))
    bos = named_tokens(config).get("bos_token", "") if config.get("add_bos_token") else ""

    def count(text: str) -> int:
        between = separator.split(text)
        return sum(map(count_plain, between)) + len(between) - 1

    return Encoding(count, special, (bos,) if bos else (), bool(config.get("add_eos_token")))
