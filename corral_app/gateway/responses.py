"""An answer, its stream and its errors, as OpenAI's clients read them."""

import asyncio
import secrets
import time
from collections.abc import Awaitable, Mapping
from contextlib import suppress
from typing import TypeVar

import orjson
from starlette.exceptions import HTTPException
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from corral.basics.errors import (
    BadRequestError,
    Failure,
    NotAllowedError,
    NotFoundError,
    RefusedError,
    TransientError,
)
from corral.basics.json_bytes import Json
from corral.chat.requests import ApiRequest, ChatRequest
from corral_app.gateway.gateway import Exchange, Gateway
from corral_app.gateway.in_flight import BusyError

PREFIX = "/v1/"
SUBMISSION_HEADER = "X-Corral-Submission"
FALLBACK_HEADER = "X-Corral-Fallback-From"
TRUNCATED_HEADER = "X-Corral-Truncated"

_STATUSES = {
    NotAllowedError: 403,
    NotFoundError: 404,
    RefusedError: 400,
    BusyError: 429,
    TransientError: 503,
}
_CODES = {401: "invalid_api_key", 404: "unknown_url", 429: "rate_limit_exceeded"}
_STREAM_HEADERS = {
    "Content-Type": "text/event-stream; charset=utf-8",
    "Cache-Control": "no-cache",
    "X-Accel-Buffering": "no",  # Or nginx would hold the tokens back.
}
_DONE = b"data: [DONE]\n\n"

Result = TypeVar("Result")


def error_response(
    status: int, error: Exception, headers: Mapping[str, str] | None = None
) -> Response:
    advice = {429: {"Retry-After": "1"}, 502: {"X-Should-Retry": "false"}}.get(status, {})
    if status == 503 and isinstance(error, TransientError):
        advice = {"Retry-After": str(error.retry_after_seconds)}
    content = orjson.dumps(_error_body(status, error))
    return Response(content, status, {**advice, **(headers or {})}, "application/json")


def status_of(error: Exception) -> int:
    return next((code for kind, code in _STATUSES.items() if isinstance(error, kind)), 502)


async def unless_hung_up(receive: Receive, work: Awaitable[Result]) -> Result:
    """For a request whose body has been read. If its client goes, `work` is cancelled."""

    async def listen() -> None:
        await receive()
        until_gone.reschedule(0)

    try:
        async with asyncio.timeout(None) as until_gone:
            listening = asyncio.create_task(listen())
            try:
                return await work
            finally:
                listening.cancel()
    except TimeoutError as error:
        if until_gone.expired():
            raise HTTPException(499, "The client has hung up") from error
        raise


class AnswerResponse(Response):
    """It sends nothing before the model has, so that an early failure gets its own status."""

    def __init__(self, gateway: Gateway, request: ApiRequest) -> None:
        self.background = None
        self._gateway = gateway
        self._request = request
        self._exchange = Exchange(request, self._stream if request.stream else self._keep)
        prefix, kind = "cmpl", "text_completion"
        if isinstance(request, ChatRequest):
            prefix, kind = "chatcmpl", f"chat.completion{'.chunk' * request.stream}"
        self._label = {
            "id": f"{prefix}-{secrets.token_hex(12)}",
            "object": kind,
            "created": int(time.time()),
            "model": request.model,
        }
        self._shows_usage = (request.stream_options or {}).get("include_usage")
        self._last = b""
        """All of a whole answer, or the end of a stream."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._send = send
        with suppress(HTTPException):  # Nobody is there to be told.
            if refusal := await unless_hung_up(receive, self._answer()):
                await refusal(scope, receive, send)
            elif not self._request.stream:
                size = {"Content-Type": "application/json", "Content-Length": str(len(self._last))}
                await self._begin(size)
                await send({"type": "http.response.body", "body": self._last})
            elif not self._exchange.is_waiting_for_client:
                await send({"type": "http.response.body", "body": self._last + _DONE})
        # It refers back to this, and would keep the messages until a collection.
        del self._exchange

    async def _answer(self) -> Response | None:
        try:
            await self._gateway.answer(self._exchange)
        except Exception as error:
            status = status_of(error)
            if not self._exchange.has_begun:
                return error_response(status, error, self._answered_by())
            # A stream that just ended would look like a short reply.
            self._last = _event(_error_body(status, error))
        return None

    async def _keep(self, documents: list[Json]) -> None:
        [document] = documents
        self._last = orjson.dumps(document | self._label)

    async def _stream(self, chunks: list[Json]) -> None:
        exchange, label = self._exchange, self._label
        shown = chunks if self._shows_usage else [chunk for chunk in chunks if chunk["choices"]]
        if not (body := b"".join([_event(chunk | label) for chunk in shown])):
            return
        exchange.is_waiting_for_client = True
        if not exchange.has_begun:
            exchange.has_begun = True
            await self._begin(_STREAM_HEADERS)
        await self._send({"type": "http.response.body", "body": body, "more_body": True})
        exchange.is_waiting_for_client = False

    async def _begin(self, framing: dict[str, str]) -> None:
        named = framing | self._answered_by()
        headers = [(name.lower().encode(), value.encode()) for name, value in named.items()]
        await self._send({"type": "http.response.start", "status": 200, "headers": headers})

    def _answered_by(self) -> dict[str, str]:
        named = {
            SUBMISSION_HEADER: self._exchange.submission_id,
            FALLBACK_HEADER: self._exchange.in_place_of,
            TRUNCATED_HEADER: "true" * self._exchange.is_truncated,
        }
        return {name: value for name, value in named.items() if value}


def _event(document: Json) -> bytes:
    return b"data: %b\n\n" % orjson.dumps(document)


def _error_body(status: int, error: Exception) -> Json:
    failure = Failure.of(error)
    details = "; ".join(failure.details) + "." * bool(failure.details)
    message = " ".join(filter(None, (failure.message, details, failure.remedy)))
    kind = "server_error" if status >= 500 else "invalid_request_error"
    code = "model_not_found" if isinstance(error, NotFoundError) else _CODES.get(status)
    param, code = (error.param, error.code) if isinstance(error, BadRequestError) else (None, code)
    return {"error": {"message": message, "type": kind, "param": param, "code": code}}
