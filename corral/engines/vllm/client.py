"""The client of vLLM."""

import re

from corral.basics.errors import TransientError
from corral.basics.json_bytes import Json
from corral.engines.client import BaseClient
from corral.engines.engine import (
    COMPLETIONS_PATH,
    Framing,
    Model,
    OnDocuments,
)
from corral.engines.silence import SilenceTimeout

_TOKEN_COUNTERS = re.compile(r"(?m)^vllm:(?:prompt|generation)_tokens_total\b.* ([\d.e+]+)$")
_MAX_STOP_STRINGS = 4  # More is a 400 on a server that was not started to allow it.
_TIMEOUTS_IN_QUEUE = 5
_SLOWEST_TOKEN_SECONDS = 1
_NEUTRAL_SAMPLING = {
    "temperature": 1.0,
    "top_p": 1.0,
    "top_k": 0,
    "min_p": 0.0,
    "presence_penalty": 0.0,
    "frequency_penalty": 0.0,
    "repetition_penalty": 1.0,
}


class VllmClient(BaseClient):
    name = "vLLM"
    takes_parsers = True
    _too_long = re.compile("maximum context length|maximum model length")

    def ignores(self, fields: Json) -> str | None:
        return None

    async def relay(
        self,
        path: str,
        fields: Json,
        model: Model,
        timeout_seconds: float,
        on_documents: OnDocuments,
    ) -> None:
        body = relayed_body(path, fields, model.context_tokens)
        timeout = self._timeout({"max_tokens": model.context_tokens} | body, timeout_seconds)
        await self._post(path, body, timeout, on_documents)

    async def tokens_generated(self, timeout_seconds: float) -> float | None:
        try:
            metrics = await self.http.page("/metrics", timeout_seconds)
        except TransientError:
            return None
        return sum(map(float, _TOKEN_COUNTERS.findall(metrics)))

    async def score(self, text: str, timeout_seconds: float) -> list[float]:
        """The log-probability of each token after the first, and of the likeliest next one."""
        scores: list[float] = []

        async def note(documents: list[Json]) -> None:
            scores.extend(map(float, documents[0]["choices"][0]["logprobs"]["token_logprobs"][1:]))

        body = {"prompt": text, "echo": True, "logprobs": 0, "max_tokens": 1, "temperature": 0}
        await self._post(COMPLETIONS_PATH, body, self._timeout(body, timeout_seconds), note)
        return scores

    def _requests_to_continue(self, fields: Json, framing: Framing) -> list[tuple[str, Json]]:
        return [(COMPLETIONS_PATH, request_body(fields, framing))]

    def _timeout(self, body: Json, seconds: float) -> SilenceTimeout:
        """In the queue, and until a whole answer is done, only the counters show work."""
        writing_seconds = 0 if body.get("stream") else body["max_tokens"] * _SLOWEST_TOKEN_SECONDS
        patience_seconds = _TIMEOUTS_IN_QUEUE * seconds + writing_seconds
        return SilenceTimeout(seconds, self.tokens_generated, patience_seconds)

    def _hides_stop(self, choice: Json) -> bool:
        return isinstance(choice.get("stop_reason", ""), str)  # Null or an id after an end token.

    def _blames_request(self, error: Json) -> bool:
        return error.get("code") == 400


def relayed_body(path: str, fields: Json, context_tokens: int) -> Json:
    """vLLM lowers `max_tokens` to what the prompt leaves, but refuses more than the context."""
    body = dict(fields)
    if "max_tokens" in body or path == COMPLETIONS_PATH:  # There, none would mean 16.
        body["max_tokens"] = min(body.get("max_tokens", context_tokens), context_tokens)
    if body.get("continue_final_message"):
        body["add_generation_prompt"] = False
    if body.get("stream"):
        body["stream_options"] = {**body.get("stream_options", {}), "include_usage": True}
    # vLLM adds each choice's number to the seed, and its worker dies if that passes 64 bits.
    if body.get("seed", 0) + body.get("n", 1) > 2**63:
        body["seed"] -= 2**62
    return body


def request_body(fields: Json, framing: Framing) -> Json:
    """Names every sampling field, so that a server's own defaults change nothing."""
    body = _NEUTRAL_SAMPLING | fields | {"add_special_tokens": framing.suits(fields["prompt"])}
    # The server gets the shortest words, which tend to come first. The client cuts at all.
    body["stop"] = sorted(fields.get("stop", ()), key=len)[:_MAX_STOP_STRINGS]
    return relayed_body(COMPLETIONS_PATH, body, fields["max_tokens"])
