"""A reward model behind vLLM's `/classify`, which writes a chat out with the model's template."""

import json
import math
from typing import Any, NamedTuple

from corral.basics.errors import CorralError
from corral.chat.chat_template import ARRANGEMENTS, Arrangement, as_turns
from corral.chat.conversation import Conversation, Message
from corral.engines.json_requests import JsonClient, whole
from corral.engines.silence import SilenceTimeout

_PATH = "/classify"
_SHORT, _LONG = "one", "one two three four"
_BUSY = (408, 429)


class NoChats(NamedTuple):
    """Why the server scores no chats."""

    reason: str
    may_pass: bool = False


class ChatClassifier:
    def __init__(self, http: JsonClient, model: str, timeout_seconds: float) -> None:
        self._http = http
        self._model = model
        self._timeout_seconds = timeout_seconds

    async def score(
        self, conversation: Conversation, reply: str, arrangement: Arrangement
    ) -> float:
        """The one logit, or how far the last label's is above the first's."""

        def score_in(answer: Any) -> float:
            logits = [float(each) for each in answer["data"][0]["probs"]]
            score = logits[0] if len(logits) == 1 else logits[-1] - logits[0]
            if not math.isfinite(score):
                raise ValueError(score)
            return score

        body = self._body(conversation, reply, arrangement)
        return await self._http.ask(_PATH, body, self._timeout_seconds, score_in)

    async def find_arrangement(self) -> Arrangement | NoChats:
        """The least rearrangement under which the template reads the memory and the reply.

        The template cannot be fetched, but what it reads shows in the count of tokens. That of a
        reranker takes any chat, and reads none of it.
        """
        found: Arrangement | NoChats = NoChats("Its template leaves a chat's reply out.")
        for arrangement in ARRANGEMENTS:
            try:
                plain = await self._count_tokens(_SHORT, _SHORT, arrangement)
                if await self._count_tokens(_SHORT, _LONG, arrangement) <= plain:
                    continue
                if await self._count_tokens(_LONG, _SHORT, arrangement) > plain:
                    return arrangement
                found = found if isinstance(found, Arrangement) else arrangement
            except CorralError as error:
                if not error.answer or (status := error.answer.status) in _BUSY:
                    raise
                if status != 400:  # A proxy can answer 503 for a path that it does not route.
                    return NoChats(error.message, may_pass=status >= 500 and status != 501)
                found = found if isinstance(found, Arrangement) else NoChats(error.message)
        return found

    async def _count_tokens(self, memory: str, reply: str, arrangement: Arrangement) -> int:
        """In a chat that the bot begins, and in which the user speaks twice running."""
        history = tuple(Message(sender=each, message=_SHORT) for each in ("bot", "user", "user"))
        body = self._body(Conversation(memory=memory, chat_history=history), reply, arrangement)
        async with self._http.post(_PATH, body, SilenceTimeout(self._timeout_seconds)) as chunks:
            try:
                return int(json.loads(await whole(chunks))["usage"]["prompt_tokens"])
            except (ValueError, LookupError, TypeError):
                return 0  # Some servers have a page for every path.

    def _body(
        self, conversation: Conversation, reply: str, arrangement: Arrangement
    ) -> dict[str, Any]:
        turns = [*as_turns(conversation), {"role": "assistant", "content": reply}]
        return {
            "model": self._model,
            "messages": arrangement.apply(turns),
            "chat_template_kwargs": {"enable_thinking": False},
            "add_special_tokens": False,  # The template has them.
            "use_activation": False,  # A sigmoid rounds all good replies to 1.
            "truncate_prompt_tokens": -1,
            "truncation_side": "left",
        }
