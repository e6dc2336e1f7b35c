"""A question whose answer a rule can check."""

import re
import unicodedata

import regex

from corral.basics.errors import RefusedError
from corral.basics.values import Value
from corral.chat.conversation import Conversation

USUAL_TOKENS = 16
_PATTERN_SECONDS = 1
_WORD = regex.compile(
    r"(?:(?<![\w)])-)?\d+(?:\.\d+)?|[\p{Han}\p{Katakana}\p{Hiragana}\p{Thai}]"
    r"|[[\p{L}\p{M}]--[\p{Han}\p{Katakana}\p{Hiragana}\p{Thai}]]+|[+#]",
    regex.V1,
)


class Answer(Value):
    """The registry keeps these, so a new field needs a default."""

    text: str = ""
    has_ended: bool = False
    """It stopped by itself, and wrote nobody else's turn."""
    refusal: str = ""
    """Why the model could not be asked, as when the prompt outgrows its context."""
    log_probability: float = 0
    """Of a text that it was given to score."""
    is_likeliest: bool = False
    """Whether each token of that text was its first choice."""


class Task(Value):
    category: str
    conversation: Conversation
    answers: tuple[str, ...] = ()
    """The reply must have one of these, as whole words and in any case."""
    pattern: str = ""
    """And match this regular expression, anywhere."""
    must_end: bool = False
    max_tokens: int = USUAL_TOKENS

    @property
    def question(self) -> str:
        return self.conversation.chat_history[-1].message

    def accepts(self, answer: Answer) -> bool:
        said = _words(answer.text)
        has_answer = any(_words(each) in said for each in self.answers) or not self.answers
        has_ended = answer.has_ended or not self.must_end
        return bool(answer.text) and has_answer and has_ended and self._matches(answer.text)

    def _matches(self, text: str) -> bool:
        try:
            return bool(regex.search(self.pattern, text, timeout=_PATTERN_SECONDS))
        except TimeoutError as error:
            message = f"The pattern {self.pattern[:100]!r} took too long on a reply."
            raise RefusedError(message, "Simplify it.") from error


def has_words(text: str) -> bool:
    return bool(_words(text).strip())


def _words(text: str) -> str:
    """With a space around each, so that 12 is found in "12." but not in 120, 1.12 or -12."""
    text = unicodedata.normalize("NFKC", text).casefold().replace("\N{MINUS SIGN}", "-")
    text = re.sub(r"(?<=\d),(?=\d{3}\b)|(?<=\d)\.0+\b(?!\.\d)", "", text)
    return f" {' '.join(_WORD.findall(text))} "
