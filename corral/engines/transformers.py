"""The client of `transformers serve`."""

import json
from typing import Any

from corral.engines.completions import CompletionsClient
from corral.engines.engine import Completion, OnText, Request

# The server ignores the first, and takes the second for a repetition penalty, which it is not.
UNSUPPORTED_PARAMS = ("presence_penalty", "frequency_penalty")


class TransformersEngine(CompletionsClient):
    async def generate(
        self, request: Request, timeout_seconds: float, on_text: OnText | None = None
    ) -> Completion:
        """The server ignores `n`, so each choice is a request, with a timeout of its own."""
        words = request.params.stopping_words
        parts = [
            await self._send(_request_body(request, choice), words, timeout_seconds, on_text)
            for choice in range(request.params.choices)
        ]
        return Completion(
            texts=tuple(part.texts[0] for part in parts),
            output_tokens=sum(part.output_tokens for part in parts),
            first_token_seconds=parts[0].first_token_seconds,
            silent=frozenset(index for index, part in enumerate(parts) if part.silent),
            cut_off=frozenset(index for index, part in enumerate(parts) if part.cut_off),
        )


def _request_body(request: Request, choice: int) -> dict[str, Any]:
    params = request.params
    config = {"do_sample": not params.greedy, "num_beams": 1, "repetition_penalty": 1.0}
    if not params.greedy:
        config |= params.model_dump(include={"temperature", "top_p", "top_k", "min_p"})
    # With one seed for all, the choices would all be the same.
    seed = {} if request.seed is None else {"seed": request.seed + choice}
    return seed | {
        "prompt": request.prompt.removeprefix(request.bos),  # The server always adds it.
        "max_tokens": params.max_output_tokens,
        "stop": list(params.stopping_words) or None,
        "generation_config": json.dumps(config),
        "stream": True,  # Only then does the server stop working for a client that has left.
    }
