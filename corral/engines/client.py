"""OpenAI's two routes, as far as all engines agree on them."""

import re
import time
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import AsyncIterator
from functools import partial

from corral.basics.errors import (
    BadRequestError,
    ContextLengthError,
    CorralError,
    PermanentError,
    RefusedError,
    UnreachableError,
)
from corral.basics.json_bytes import Json, parse_json
from corral.engines.documents import discard, text_of
from corral.engines.engine import COMPLETIONS_PATH, Completion, Framing, OnDocuments, OnText
from corral.engines.json_requests import MAX_ANSWER_BYTES, Connection, JsonClient, whole
from corral.engines.silence import SilenceTimeout
from corral.engines.stopping import before_first, settled

_BAD_REQUEST_STATUSES = (400, 413, 422)


class BaseClient(ABC):
    adapter = ""
    _too_long: re.Pattern[str]
    """How its server says that a prompt does not fit."""

    def __init__(self, connection: Connection, model: str) -> None:
        self._model = model
        self.http = JsonClient(connection, "The model server", "Read the model server's log.")

    async def aclose(self) -> None:
        await self.http.aclose()

    async def ping(self, timeout_seconds: float) -> None:
        body = {"prompt": "Hello", "max_tokens": 2}
        try:
            await self._post(COMPLETIONS_PATH, body, SilenceTimeout(timeout_seconds), discard)
        except (PermanentError, RefusedError) as error:  # No engine rejects this, but a proxy may.
            raise UnreachableError(error.message, self.http.remedy) from error

    async def generate(
        self, fields: Json, framing: Framing, timeout_seconds: float, on_text: OnText | None = None
    ) -> Completion:
        started_at, words = time.monotonic(), tuple(fields.get("stop", ()))
        texts: defaultdict[int, str] = defaultdict(str)
        endings: dict[int, Json] = {}
        tokens: dict[int, int] = {}
        first_token_seconds = None

        async def collect(first: int, streams: bool, documents: list[Json]) -> None:
            nonlocal first_token_seconds
            if streams and first_token_seconds is None:
                first_token_seconds = time.monotonic() - started_at
            for document in documents:
                for choice in document["choices"]:
                    texts[first + choice["index"]] += text_of(choice)
                    if choice.get("finish_reason"):
                        endings[first + choice["index"]] = choice
                if usage := document.get("usage"):
                    tokens[first] = int(usage["completion_tokens"])
            if on_text:
                await on_text(settled(words, texts[0]))

        for path, body in self._requests_to_continue(fields, framing):
            on_documents = partial(collect, len(endings), body.get("stream", False))
            await self._post(path, body, self._timeout(body, timeout_seconds), on_documents)
        cut = {index: before_first(words, texts[index]) for index in sorted(endings)}
        unstopped = {index: endings[index] for index in cut if cut[index] == texts[index]}
        return Completion(
            tuple(cut.values()),
            sum(tokens.values()),
            first_token_seconds,
            frozenset(n for n, end in unstopped.items() if not (cut[n] or self._hides_stop(end))),
            frozenset(n for n, end in unstopped.items() if end["finish_reason"] == "length"),
        )

    @abstractmethod
    def _requests_to_continue(self, fields: Json, framing: Framing) -> list[tuple[str, Json]]:
        """The route and the body of each request that it takes to get all choices."""

    @abstractmethod
    def _timeout(self, body: Json, seconds: float) -> SilenceTimeout: ...

    @abstractmethod
    def _hides_stop(self, choice: Json) -> bool:
        """Whether the server may have taken a stopping word out of this finished choice."""

    @abstractmethod
    def _blames_request(self, error: Json) -> bool:
        """Whether an error inside a stream says that the request is at fault."""

    async def _post(
        self, path: str, body: Json, timeout: SilenceTimeout, on_documents: OnDocuments
    ) -> None:
        """Send one request, and pass on what comes back until every choice has ended."""
        prompts = body.get("prompt")
        is_batch = isinstance(prompts, list) and not isinstance(prompts[0], int)
        wanted = body.get("n", 1) * (len(body["prompt"]) if is_batch else 1)
        finished = 0
        read = _events if body.get("stream") else _only_document
        try:
            async with self.http.post(path, {**body, "model": self._model}, timeout) as chunks:
                async for documents in read(chunks):
                    timeout.heard()
                    for position, document in enumerate(documents):
                        if "error" in document:
                            await on_documents(documents[:position])
                            raise self._failure(document["error"])
                        for choice in document["choices"]:
                            finished += choice.get("finish_reason") not in (None, "abort", "error")
                    await on_documents(documents)
        except PermanentError as error:
            if error.answer and error.answer.status in _BAD_REQUEST_STATUSES:
                raise self._refusal(error.answer.reason, error.answer.param) from error
            raise
        if finished < wanted:
            raise self.http.error(f"finished {finished} of {wanted} choices")

    def _failure(self, error: Json | str) -> CorralError:
        """For an error inside a stream, which has already had its 200."""
        details = error if isinstance(error, dict) else {"message": error}
        reason = details["message"][:300]
        if self._blames_request(details) or self._too_long.search(reason):
            return self._refusal(reason, details.get("param"))
        return self.http.error(f"failed while generating: {reason}")

    def _refusal(self, reason: str, param: str | None) -> BadRequestError:
        if self._too_long.search(reason):
            return ContextLengthError(reason, param="messages")
        return BadRequestError(f"The model server refused the request: {reason}", param=param)


async def _only_document(chunks: AsyncIterator[bytes]) -> AsyncIterator[list[Json]]:
    yield [parse_json(await whole(chunks))]


async def _events(chunks: AsyncIterator[bytes]) -> AsyncIterator[list[Json]]:
    """Server-sent events, as many at a time as have come.

    They are split as bytes, since text has more kinds of line break and a chunk can end inside a
    character.
    """
    partial = b""
    async for chunk in chunks:
        *lines, partial = (partial + chunk).split(b"\n")
        if len(partial) > MAX_ANSWER_BYTES:
            raise ValueError("an event never ends")
        sent = [line[5:] for line in lines if line.startswith(b"data:")]
        if events := [_parsed(data) for data in sent if data.strip() != b"[DONE]"]:
            yield events


def _parsed(data: bytes) -> Json:
    try:
        event: Json = parse_json(data)
    except ValueError:  # transformers serve does not escape its error messages.
        return {"error": data.decode(errors="replace").strip().removeprefix('{"error": "')}
    return event
