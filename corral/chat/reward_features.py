"""What a trained reward model sees of a reply. A change here is a new version of its format."""

import math
import re
import zlib
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from corral.chat.conversation import Conversation, query_of
from corral.chat.encoder import WIDTH, Encoder, Floats


class Measures(NamedTuple):
    """Each is of the reply's substance, and lies between about 0 and 1."""

    waste: float
    """The share of the reply that is not substance."""
    repetition: float
    straying: float
    """The share of its words that come after it has left the topic."""
    excess: float
    """Grows with the length beyond `_ENOUGH_WORDS`."""
    is_unfinished: float
    variety: float
    """Grows with the number of different words. From here on, what strays does not count."""
    copying: float
    overlap: float
    relevance: float
    """These three compare it with the query: by phrases, by words and by meaning."""


_LAYERS = [3, 6]  # Tone, and topic.
_BUCKETS = 2048
MEASURES = slice(0, len(Measures._fields))
TERMS = slice(MEASURES.stop, MEASURES.stop + _BUCKETS)
MEANING = slice(TERMS.stop, TERMS.stop + len(_LAYERS) * WIDTH)

_READ_CHARACTERS = 8000
_ENOUGH_WORDS = 50
_LONG_TAIL_CHARACTERS = 60  # A closing line may well turn to something else.
_ON_TOPIC = 0.3  # A cosine. Unrelated sentences have about 0.1.
_WORD = re.compile(r"[^\W\d]\w*")
_TERM = re.compile(r"\w+|\S")
_STOP = r"[.!?…。！？][\"'”’*)]*"  # noqa: RUF001
_SENTENCE = re.compile(rf".+?(?:(?<!\d){_STOP}(?:\s+|$)|\n\s*|$)", re.DOTALL)
_FINISHED = re.compile(rf"{_STOP}\s*$")
_PROSE = re.compile(r"[\"“*(]?[^\W\d]")
_CUT_OFF = re.compile(rf"{_PROSE.pattern}.*[\w,]")
_STUTTER = re.compile(r"\b([^\W\d].{0,200}?)(?:\W{1,4}\1\b)+", re.IGNORECASE)
_ROW_OF_MARKS = re.compile(r"([^\w\s]{1,3}?)\1{3,}")


def substance(reply: str, user_name: str = "User") -> str:
    """A reply less what it repeats, what it says in the user's turn, and an end that breaks off.

    Only this is scored, so that none of those can earn anything.
    """
    speakers = rf"(?:^|(?<=[.!?] ))[ #*]*(?:user|human|you|{re.escape(user_name)})\**:"
    own = re.split(speakers, reply[:_READ_CHARACTERS], maxsplit=1, flags=re.I | re.M)[0]
    kept: list[str] = []
    said: set[tuple[str, ...]] = set()
    for sentence in _SENTENCE.findall(own):
        sentence = _ROW_OF_MARKS.sub(r"\1", _STUTTER.sub(r"\1", sentence))
        phrases = set(_phrases(_words(sentence)))
        if not phrases or len(phrases & said) < 0.8 * len(phrases):
            kept.append(sentence)
            said |= phrases
    if len(kept) > 1 and _FINISHED.search(kept[-2]) and _CUT_OFF.fullmatch(kept[-1].strip()):
        kept.pop()
    return "".join(kept).strip()


def features(encoder: Encoder, replies: Sequence[tuple[Conversation, str]]) -> Floats:
    """A row for each reply in its conversation: `MEASURES`, then `TERMS`, then `MEANING`."""
    queries = [query_of(conversation) for conversation, _ in replies]
    cores = [substance(reply, conversation.user_name) for conversation, reply in replies]
    texts = list(dict.fromkeys([*queries, *(each for core in cores for each in _sentences(core))]))
    meaning = dict(zip(texts, _unit(encoder.embed(texts)[:, _LAYERS]), strict=True))
    rows = np.zeros((len(replies), MEANING.stop), np.float32)
    for row, query, core, (_, reply) in zip(rows, queries, cores, replies, strict=True):
        row[MEASURES] = _measure(query, reply, core, meaning)
        row[TERMS] = _count_terms(core)
        row[MEANING] = _blend(_sentences(core), meaning).ravel()
    return rows


def _measure(query: str, reply: str, core: str, meaning: Mapping[str, Floats]) -> Measures:
    apt = _before_straying(query, _sentences(core), meaning)
    words, apt_words, asked = _words(core), _words(" ".join(apt)), _words(query)
    phrases, apt_phrases = _phrases(words), set(_phrases(apt_words))
    return Measures(
        waste=1 - len(core) / max(1, len(reply.strip())),
        repetition=(len(phrases) - len(set(phrases))) / max(1, len(phrases)),
        straying=(len(words) - len(apt_words)) / max(1, len(words)),
        excess=math.log10(max(1, len(words) / _ENOUGH_WORDS)),
        is_unfinished=not _FINISHED.search(core),
        variety=math.log1p(min(len(set(apt_words)), _ENOUGH_WORDS)) / math.log1p(_ENOUGH_WORDS),
        copying=len(apt_phrases & set(_phrases(asked))) / max(1, len(apt_phrases)),
        overlap=len(set(apt_words) & set(asked)) / max(1, len(set(apt_words))),
        relevance=_blend(apt, meaning)[-1] @ meaning[query][-1],
    )


def _before_straying(query: str, sentences: list[str], meaning: Mapping[str, Floats]) -> list[str]:
    """Less a long tail of prose that bears neither on the query nor on what came before it."""
    weighted = np.array([meaning[each][-1] * (len(each) + 1) for each in sentences])
    sums = weighted.cumsum(0)
    for at, sentence in enumerate(sentences):
        is_long = len(" ".join(sentences[at:])) >= _LONG_TAIL_CHARACTERS
        if at and is_long and _PROSE.match(sentence) and _FINISHED.search(sentence):
            topics = _unit(np.array([meaning[query][-1], sums[at - 1]]))
            tails = _unit(np.array([weighted[at], sums[-1] - sums[at - 1]]))
            if (topics @ tails.T).max() < _ON_TOPIC:
                return sentences[:at]
    return sentences


def _blend(sentences: Sequence[str], meaning: Mapping[str, Floats]) -> Floats:
    return _unit(np.sum([meaning[each] * (len(each) + 1) for each in sentences], axis=0))


def _unit(vectors: Floats) -> Floats:
    scaled: Floats = vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)
    return scaled


def _sentences(text: str) -> list[str]:
    return [each.strip() for each in _SENTENCE.findall(text)] or [""]


def _count_terms(text: str) -> Floats:
    """Words and marks, with the first and the last again. Hashed, so no user's word is stored."""
    terms = _TERM.findall(text.casefold())
    terms += [f"^{each}" for each in terms[:1]] + [f"{each}$" for each in terms[-1:]]
    buckets = [zlib.crc32(each.encode(errors="replace")) % _BUCKETS for each in terms]
    counts: Floats = np.bincount(np.array(buckets, int), minlength=_BUCKETS).astype(np.float32)
    return np.log1p(counts)


def _words(text: str) -> list[str]:
    return _WORD.findall(text.casefold())


def _phrases(words: list[str]) -> list[tuple[str, ...]]:
    """Every three words in a row, or the whole if it is shorter."""
    return [tuple(words[at : at + 3]) for at in range(max(bool(words), len(words) - 2))]
