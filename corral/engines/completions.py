"""The `/v1/completions` route, as far as all engines agree on it."""

import json
import re
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import httpx

from corral.basics.errors import PermanentError, UnreachableError
from corral.engines.engine import Completion, before_first
from corral.engines.json_requests import Peer, read_json

_TOKEN_COUNTERS = re.compile(r"(?m)^vllm:(?:prompt|generation)_tokens_total\b.* ([\d.e+]+)$")


class CompletionsClient:
    def __init__(self, client: httpx.Client, model: str) -> None:
        self._model = model
        self._peer = Peer(client, "The model server", "Read the model server's log.")

    def ping(self, timeout_seconds: float) -> None:
        try:
            self._send({"prompt": "Hello", "max_tokens": 2}, (), timeout_seconds)
        except PermanentError as error:  # No engine rejects this request, but a proxy may.
            raise UnreachableError(error.message, error.remedy) from None

    def tokens_generated(self, timeout_seconds: float) -> float | None:
        try:
            answer = self._peer.client.get("/metrics", timeout=timeout_seconds)
        except httpx.HTTPError:
            return None
        return sum(map(float, _TOKEN_COUNTERS.findall(answer.text)))

    def close(self) -> None:
        self._peer.client.close()

    def _hides_stop(self, choice: Mapping[str, Any]) -> bool:
        """Whether the server may have taken a stopping word out of this finished choice."""
        return False

    def _send(
        self, body: Mapping[str, Any], stopping_words: tuple[str, ...], timeout_seconds: float
    ) -> Completion:
        started_at = time.monotonic()
        streams = body.get("stream", False)
        texts: defaultdict[int, str] = defaultdict(str)
        finished, silent = set(), set()
        output_tokens, first_token_seconds = 0, None
        body = {"model": self._model, **body}
        with self._peer.post("/v1/completions", body, timeout_seconds) as chunks:
            for event in _events(chunks) if streams else [read_json(chunks)]:
                if error := event.get("error"):
                    reason = error["message"] if isinstance(error, dict) else error
                    raise self._peer.error(f"failed while generating: {reason[:300]}")
                if streams and first_token_seconds is None:
                    first_token_seconds = time.monotonic() - started_at
                for choice in event["choices"]:
                    texts[choice["index"]] += choice["text"]
                    if choice.get("finish_reason") in ("stop", "length"):
                        finished.add(choice["index"])
                        if not texts[choice["index"]] and not self._hides_stop(choice):
                            silent.add(choice["index"])
                if usage := event.get("usage"):
                    output_tokens = int(usage["completion_tokens"])
        if len(finished) != body.get("n", 1):
            raise self._peer.error(f"finished {len(finished)} of {body.get('n', 1)} choices")
        cut = tuple(before_first(stopping_words, texts[index]) for index in sorted(finished))
        return Completion(cut, output_tokens, first_token_seconds, frozenset(silent))


def _events(chunks: Iterable[bytes]) -> Iterator[Any]:
    """Server-sent events. They are split as bytes, since text has more kinds of line break."""
    partial = b""
    for chunk in chunks:
        *lines, partial = (partial + chunk).split(b"\n")
        for line in lines:
            if line.startswith(b"data:") and (data := line[5:].strip()) != b"[DONE]":
                try:
                    yield json.loads(data)
                except ValueError:  # transformers serve does not escape its error messages.
                    yield {"error": data.decode(errors="replace")}
