"""The client of vLLM."""

from collections.abc import Mapping
from typing import Any

from corral.engines.completions import CompletionsClient
from corral.engines.engine import Completion, OnText, Request

_MAX_STOP_STRINGS = 4  # More is a 400, unless the server was started to allow it.


class VllmEngine(CompletionsClient):
    async def generate(
        self, request: Request, timeout_seconds: float, on_text: OnText | None = None
    ) -> Completion:
        body = request_body(request, streams=bool(on_text))
        return await self._send(body, request.params.stopping_words, timeout_seconds, on_text)

    def _hides_stop(self, choice: Mapping[str, Any]) -> bool:
        return isinstance(choice.get("stop_reason", ""), str)  # Null or an id after an end token.


def request_body(request: Request, *, streams: bool = False) -> dict[str, Any]:
    """Names every sampling field, because vLLM fills the gaps from the model's own files."""
    params, special = request.params, request.special_tokens
    # The server gets the shortest words, which tend to come first. The client cuts at all of them.
    words = sorted((word for word in params.stopping_words if word not in special), key=len)
    body = {
        "prompt": request.prompt,
        "add_special_tokens": not (request.bos and request.prompt.startswith(request.bos)),
        "n": params.choices,
        "max_tokens": params.max_output_tokens,
        "temperature": params.temperature,
        "top_p": params.top_p,
        "top_k": params.top_k,
        "min_p": params.min_p,
        "presence_penalty": params.presence_penalty,
        "frequency_penalty": params.frequency_penalty,
        "repetition_penalty": 1.0,
        "stop": words[:_MAX_STOP_STRINGS],
        "stop_token_ids": [special[word] for word in params.stopping_words if word in special],
    }
    if request.seed is not None:
        body["seed"] = request.seed
    if streams or request.time_first_token:
        body |= {"stream": True, "stream_options": {"include_usage": True}}
    return body
