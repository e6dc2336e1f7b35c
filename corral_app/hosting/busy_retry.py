"""Repeats the requests that Prefect's server turns away because SQLite is busy.

It answers 503 whenever two transactions collide, having rolled one back. Its Python client tries
again, seconds later, but its UI does not: an operator's Save or Submit would be lost.

SQLite refuses at once a transaction that has read and then finds another writer, and a plain
repeat can lose that race any number of times. One that asks for the write lock as it begins is
made to wait for it instead, for up to a minute. Only repeats ask, so that reads never wait.
"""

from collections.abc import Sequence
from contextvars import ContextVar
from http import HTTPStatus

from sqlalchemy import Engine, event
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_is_repeat = ContextVar("is_repeat", default=False)


def retrying_when_busy(app: ASGIApp) -> ASGIApp:
    event.listen(Engine, "before_cursor_execute", _lock_first, retval=True, named=True)

    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await app(scope, receive, send)
        request = [await receive()]
        while request[-1].get("more_body"):
            request.append(await receive())
        _is_repeat.set(False)  # A request can inherit the context of its connection's last one.
        if not await _answered(app, dict(scope), _replaying(request, receive), send):
            _is_repeat.set(True)
            await app(scope, _replaying(request, receive), send)
        return None

    return serve


def _lock_first(statement: str, parameters: object, **_: object) -> tuple[str, object]:
    if _is_repeat.get() and statement == "BEGIN DEFERRED":
        return "BEGIN IMMEDIATE", parameters
    return statement, parameters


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
