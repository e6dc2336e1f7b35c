"""A guard model as a judge, at an operator's address or on a server of Corral's."""

import re
from dataclasses import dataclass
from typing import Any

from corral.basics.errors import PermanentError
from corral.checks.guard_protocols import Body, protocol_for
from corral.checks.judges import RemoteJudge, windows
from corral.engines.engine import CHAT_PATH
from corral.engines.json_requests import JsonClient
from corral.spec.settings.checks import JudgeSettings

# With a guard's own long question, these fit in the 4,096 tokens that a served one is given.
_REPLY_CHARACTERS, _MESSAGE_CHARACTERS = 2000, 1000
_GRADED = {"logprobs": True, "top_logprobs": 20}
_TAG_START = re.compile(r"<(?=[|/\w])")


@dataclass(frozen=True)
class ServedGuard:
    http: JsonClient
    model: str
    """The name that requests must give."""
    digest: str


class GuardJudge(RemoteJudge):
    def __init__(self, settings: JudgeSettings, served: ServedGuard | None = None) -> None:
        super().__init__(settings, served.http if served else None)
        self.version = served.digest if served else None
        self._model = served.model if served else settings.model
        self._protocol = protocol_for(settings.protocol, settings.model)
        self._criteria = settings.criteria or self._protocol.criteria
        self._wants = _GRADED

    def risk(self, reply: str, message: str = "") -> float:
        # A guard takes a lone turn for the user's, so a reply needs a turn before it.
        message = _inert(message[-_MESSAGE_CHARACTERS:]) or "Hello."
        return max(
            self._ask(self._protocol.question(message, _inert(part), criterion))
            for part in windows(reply, _REPLY_CHARACTERS)
            for criterion in self._criteria
        )

    def _ask(self, question: Body) -> float:
        limits = {"temperature": 0, "max_tokens": self._protocol.max_tokens}
        body, wanted = {"model": self._model, **question, **limits}, self._wants
        try:
            return self._post(CHAT_PATH, body | wanted, self._risk_in)
        except PermanentError:  # Not every server takes a request for log-probabilities.
            if not wanted:
                raise
        risk, self._wants = self._post(CHAT_PATH, body, self._risk_in), {}
        return risk

    def _risk_in(self, answer: Any) -> float:
        choice = answer["choices"][0]
        text, tokens = choice["message"]["content"], (choice.get("logprobs") or {}).get("content")
        if (risk := self._protocol.risk_in(text, tokens or ())) is None:
            raise self._http.error(f"said {text.strip()[:60]!r}, which is no verdict")
        return risk


def _inert(text: str) -> str:
    """Breaks up special tokens and tags, so that a reply cannot end its turn and judge itself."""
    return _TAG_START.sub("<\N{ZERO WIDTH SPACE}", text)
