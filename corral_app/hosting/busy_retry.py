"""Repeats the requests that Prefect's server turns away because SQLite is busy.

It answers 503 whenever two transactions collide, having rolled one back. Its Python client tries
again, seconds later, but its UI does not: an operator's Save or Submit would be lost.
"""

import asyncio
from collections.abc import Sequence
from http import HTTPStatus

from starlette.types import ASGIApp, Message, Receive, Scope, Send

WAITS_SECONDS = (0.02, 0.05, 0.1, 0.2, 0.5, 1, 2)


def retrying_when_busy(app: ASGIApp) -> ASGIApp:
    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await app(scope, receive, send)
        request = [await receive()]
        while request[-1].get("more_body"):
            request.append(await receive())
        for seconds in WAITS_SECONDS:
            if await _answered(app, dict(scope), _replaying(request, receive), send):
                return None
            await asyncio.sleep(seconds)
        return await app(scope, _replaying(request, receive), send)

    return serve


def _replaying(request: Sequence[Message], then: Receive) -> Receive:
    messages = iter(request)

    async def receive() -> Message:
        return next(messages, None) or await then()

    return receive


async def _answered(app: ASGIApp, scope: Scope, receive: Receive, send: Send) -> bool:
    """Passes on any answer but a 503."""
    busy = False

    async def send_unless_busy(message: Message) -> None:
        nonlocal busy
        busy = busy or message.get("status") == HTTPStatus.SERVICE_UNAVAILABLE
        if not busy:
            await send(message)

    try:
        await app(scope, receive, send_unless_busy)
    except Exception:  # Starlette raises an error again after it has answered for it.
        if not busy:
            raise
    return not busy
