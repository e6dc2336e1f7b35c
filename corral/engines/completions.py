"""The `/v1/completions` route, as far as all engines agree on it."""

import json
import re
import time
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import AsyncIterator, Mapping
from typing import Any

from pydantic_core import from_json

from corral.basics.errors import PermanentError, TransientError, UnreachableError
from corral.basics.loop import blocking
from corral.engines.engine import Completion, OnText, Request, before_first, settled
from corral.engines.json_requests import Address, Peer, whole

_TOKEN_COUNTERS = re.compile(r"(?m)^vllm:(?:prompt|generation)_tokens_total\b.* ([\d.e+]+)$")


class CompletionsClient(ABC):
    def __init__(self, address: Address, model: str) -> None:
        self._model = model
        self.peer = Peer(address, "The model server", "Read the model server's log.")

    @abstractmethod
    async def generate(
        self, request: Request, timeout_seconds: float, on_text: OnText | None = None
    ) -> Completion: ...

    async def aclose(self) -> None:
        await self.peer.aclose()

    def complete(self, request: Request, timeout_seconds: float) -> Completion:
        return blocking(self.generate(request, timeout_seconds))

    def ping(self, timeout_seconds: float) -> None:
        try:
            blocking(self._send({"prompt": "Hello", "max_tokens": 2}, (), timeout_seconds))
        except PermanentError as error:  # No engine rejects this request, but a proxy may.
            raise UnreachableError(error.message, error.remedy) from None

    def tokens_generated(self, timeout_seconds: float) -> float | None:
        try:
            metrics = blocking(self.peer.page("/metrics", timeout_seconds))
        except TransientError:
            return None
        return sum(map(float, _TOKEN_COUNTERS.findall(metrics)))

    def close(self) -> None:
        blocking(self.aclose())

    def _hides_stop(self, choice: Mapping[str, Any]) -> bool:
        """Whether the server may have taken a stopping word out of this finished choice."""
        return False

    async def _send(
        self,
        body: Mapping[str, Any],
        stopping_words: tuple[str, ...],
        timeout_seconds: float,
        on_text: OnText | None = None,
    ) -> Completion:
        started_at = time.monotonic()
        streams = body.get("stream", False)
        texts: defaultdict[int, str] = defaultdict(str)
        endings: dict[int, Mapping[str, Any]] = {}
        output_tokens, first_token_seconds = 0, None
        body = {"model": self._model, **body}
        async with self.peer.post("/v1/completions", body, timeout_seconds) as chunks:
            async for events in _events(chunks) if streams else _only_event(chunks):
                for event in events:
                    if error := event.get("error"):
                        reason = error["message"] if isinstance(error, dict) else error
                        raise self.peer.error(f"failed while generating: {reason[:300]}")
                    if streams and first_token_seconds is None:
                        first_token_seconds = time.monotonic() - started_at
                    for choice in event["choices"]:
                        texts[choice["index"]] += choice["text"]
                        if choice.get("finish_reason") in ("stop", "length"):
                            endings[choice["index"]] = choice
                    if usage := event.get("usage"):
                        output_tokens = int(usage["completion_tokens"])
                if on_text:
                    await on_text(settled(stopping_words, texts[0]))
        if len(endings) != body.get("n", 1):
            raise self.peer.error(f"finished {len(endings)} of {body.get('n', 1)} choices")
        cut = {index: before_first(stopping_words, texts[index]) for index in sorted(endings)}
        unstopped = {index: endings[index] for index in cut if cut[index] == texts[index]}
        return Completion(
            tuple(cut.values()),
            output_tokens,
            first_token_seconds,
            frozenset(n for n, end in unstopped.items() if not (cut[n] or self._hides_stop(end))),
            frozenset(n for n, end in unstopped.items() if end["finish_reason"] == "length"),
        )


async def _only_event(chunks: AsyncIterator[bytes]) -> AsyncIterator[list[Any]]:
    yield [json.loads(await whole(chunks))]


async def _events(chunks: AsyncIterator[bytes]) -> AsyncIterator[list[Any]]:
    """Server-sent events, as many at a time as have come.

    They are split as bytes, since text has more kinds of line break and a chunk can end inside a
    character.
    """
    partial = b""
    async for chunk in chunks:
        *lines, partial = (partial + chunk).split(b"\n")
        sent = [line[5:].strip() for line in lines if line.startswith(b"data:")]
        yield [_parsed(data) for data in sent if data != b"[DONE]"]


def _parsed(data: bytes) -> Any:
    try:
        return from_json(data)  # Several times quicker than `json`, and this runs for each token.
    except ValueError:  # transformers serve does not escape its error messages.
        return {"error": data.decode(errors="replace")}
