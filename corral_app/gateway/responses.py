"""A chat completion, its stream and its errors, as OpenAI's clients read them."""

import asyncio
import json
import secrets
import time
from collections.abc import Coroutine, Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeVar

from starlette.exceptions import HTTPException
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from corral.basics.documents import describe_problems, refusal
from corral.basics.errors import (
    Failure,
    NotAllowedError,
    NotFoundError,
    RefusedError,
    TransientError,
)
from corral.chat.responder import Reply
from corral_app.gateway.gateway import BusyError, Exchange, Gateway
from corral_app.gateway.requests import ChatRequest

PREFIX = "/v1/"

_STATUSES = {
    NotAllowedError: 403,
    NotFoundError: 404,
    RefusedError: 400,
    BusyError: 429,
    TransientError: 503,
}
_CODES = {401: "invalid_api_key", 404: "model_not_found", 429: "rate_limit_exceeded"}
_STREAM_HEADERS = {
    "Content-Type": "text/event-stream; charset=utf-8",
    "Cache-Control": "no-cache",
    "X-Accel-Buffering": "no",  # Or nginx would hold the tokens back.
}

Result = TypeVar("Result")


def error_response(
    status: int, error: Exception, headers: dict[str, str] | None = None, param: str | None = None
) -> Response:
    advice = {429: {"Retry-After": "1"}, 502: {"X-Should-Retry": "false"}}.get(status, {})
    return _json(_error_body(status, error, param), status, advice | (headers or {}))


def refusal_of(problems: Sequence[Mapping[str, Any]]) -> Response:
    """For pydantic's findings in a request. A field that it does not know cannot be honoured."""
    unsupported = {"type": "value_error", "msg": "Corral cannot honour this; leave it out"}
    told = [{**it, **unsupported} if it["type"] == "extra_forbidden" else it for it in problems]
    error = refusal("The request", describe_problems(ChatRequest, told))
    return error_response(400, error, param=".".join(map(str, problems[0]["loc"])))


def status_of(error: Exception) -> int:
    return next((code for kind, code in _STATUSES.items() if isinstance(error, kind)), 502)


async def unless_hung_up(receive: Receive, work: Coroutine[Any, Any, Result]) -> Result:
    """For a request whose body has been read. If its client goes, `work` is cancelled."""
    working, leaving = asyncio.create_task(work), asyncio.ensure_future(receive())
    try:
        await asyncio.wait([working, leaving], return_when=asyncio.FIRST_COMPLETED)
    finally:
        working.cancel()
        leaving.cancel()
    if not working.done():
        raise HTTPException(499, "The client has hung up")
    return working.result()


class ChatResponse(Response):
    """It sends nothing before the model has, so that an early failure gets its own status."""

    def __init__(self, gateway: Gateway, request: ChatRequest) -> None:
        super().__init__()
        self._gateway, self._request = gateway, request
        self._exchange = Exchange(request.question(), self._say if request.stream else None)
        self._label = {
            "id": f"chatcmpl-{secrets.token_hex(12)}",
            "created": int(time.time()),
            "model": request.model,
        }
        self._has_begun = False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._send = send
        with suppress(HTTPException):  # Nobody is there to be told.
            if whole := await unless_hung_up(receive, self._answer()):
                await whole(scope, receive, send)

    async def _answer(self) -> Response | None:
        """None if it has all been streamed."""
        try:
            reply = await self._gateway.answer(self._request.model, self._exchange)
        except Exception as error:
            status = status_of(error)
            if not self._has_begun:
                return error_response(status, error, self._answered_by())
            # A stream that just ended would look like a short reply.
            await self._emit(_error_body(status, error), is_last=True)
            return None
        if self._request.stream:
            await self._end_stream(reply)
            return None
        message = {"role": "assistant", "content": reply.model_output, "refusal": None}
        choice = {"index": 0, "message": message, "finish_reason": reply.finish_reason}
        body = {"object": "chat.completion", "choices": [choice], "usage": _usage(reply)}
        return _json(self._label | body, 200, self._answered_by())

    async def _say(self, text: str) -> None:
        await self._emit(self._chunk({"content": text}))

    async def _end_stream(self, reply: Reply) -> None:
        events = [self._chunk({}, reply.finish_reason)]
        if self._request.stream_options.include_usage:
            events.append(events[0] | {"choices": [], "usage": _usage(reply)})
        await self._emit(*events, is_last=True)

    def _chunk(self, delta: dict[str, str], finish_reason: str | None = None) -> dict[str, Any]:
        choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
        return self._label | {"object": "chat.completion.chunk", "choices": [choice]}

    async def _emit(self, *events: object, is_last: bool = False) -> None:
        if not self._has_begun:
            self._has_begun = True
            named = _STREAM_HEADERS | self._answered_by()
            headers = [(name.lower().encode(), value.encode()) for name, value in named.items()]
            await self._send({"type": "http.response.start", "status": 200, "headers": headers})
            events = (self._chunk({"role": "assistant", "content": ""}), *events)
        lines = [*map(json.dumps, events), *["[DONE]"] * is_last]
        body = "".join(f"data: {line}\n\n" for line in lines).encode()
        await self._send({"type": "http.response.body", "body": body, "more_body": not is_last})

    def _answered_by(self) -> dict[str, str]:
        named = {
            "X-Corral-Submission": self._exchange.submission_id,
            "X-Corral-Fallback-From": self._exchange.in_place_of,
        }
        return {name: value for name, value in named.items() if value}


def _usage(reply: Reply) -> dict[str, int]:
    return {
        "prompt_tokens": reply.input_tokens,
        "completion_tokens": reply.output_tokens,
        "total_tokens": reply.input_tokens + reply.output_tokens,
    }


def _error_body(status: int, error: Exception, param: str | None = None) -> dict[str, Any]:
    failure = Failure.of(error)
    details = "; ".join(failure.details) + "." * bool(failure.details)
    message = " ".join(filter(None, (failure.message, details, failure.remedy)))
    kind = "server_error" if status >= 500 else "invalid_request_error"
    return {"error": {"message": message, "type": kind, "param": param, "code": _CODES.get(status)}}


def _json(document: object, status: int, headers: dict[str, str]) -> Response:
    """In ASCII, because a model's text may hold half a character, which UTF-8 cannot."""
    return Response(json.dumps(document), status, headers, "application/json")
