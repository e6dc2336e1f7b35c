"""What a request must pass before anything parses it: its credential, the rate and its size."""

import asyncio
import hmac
import math
import time
from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass

from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from corral.basics.clock import Clock
from corral.basics.errors import QuotaError, RefusedError, TransientError
from corral.engines.engine import CHAT_PATH
from corral.registry.schema import now
from corral.registry.tokens import digest_of
from corral_app.api.bodies import TooLargeError, read_body, replaying, require_quick_to_parse
from corral_app.api.callers import Caller
from corral_app.api.errors import respond
from corral_app.api.turns import Queue
from corral_app.gateway.gateway import Gateway
from corral_app.gateway.responses import PREFIX

_FREE_BYTES = 512
_FREE_GATEWAY_BYTES = 4096  # It stops at a request's first problem, where the rest list them all.
_MOST_QUERY_BYTES = 8192
_REST_AFTER_PARSING = 50
BURST_SECONDS = 4
HEALTH_PATHS = "/healthz", "/health"
CONSOLE_PATH = "/"
ARENA_PATH = "/arena"
ASSETS_PATH = "/assets"
"""The pages and their scripts hold no data, and ask for a token."""
UPLOAD_PATH = "/restore"
"""It streams its body to a file, under a limit of its own."""
WEBHOOK_PATH = "/webhooks/huggingface"


@dataclass(frozen=True, repr=False)
class Credentials:
    token: str
    webhook_secret: str
    """Empty turns the Hub's webhook off."""


class Bucket:
    """Allows a steady rate, and a burst of a few seconds' worth."""

    def __init__(self, per_second: float, clock: Clock = time) -> None:
        self._per_second, self._clock = per_second, clock
        self._tokens = self._most = max(1.0, per_second * BURST_SECONDS)
        self._filled_at = clock.monotonic()

    def take(self) -> float:
        """0 if the request may go ahead, or else the seconds until one may."""
        moment = self._clock.monotonic()
        self._tokens = min(self._most, self._tokens + (moment - self._filled_at) * self._per_second)
        self._filled_at = moment
        if self._tokens < 1:
            return (1 - self._tokens) / self._per_second
        self._tokens -= 1
        return 0


class Gate:
    def __init__(
        self, app: ASGIApp, credentials: Credentials, gateway: Gateway, requests_per_second: float
    ) -> None:
        self._app, self._credentials = app, credentials
        self._cache, self._usage = gateway.cache, gateway.meter.usage
        self._requests_per_second = requests_per_second
        # Each token has its own, and so do strangers, so nobody can use up another's allowance.
        self._buckets: dict[Hashable, Bucket] = {}
        self._queues: defaultdict[str, Queue] = defaultdict(Queue)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = scope.get("path", "")
        if scope["type"] != "http" or is_open(path):  # No open route reads a body.
            return await self._app({**scope, "caller": Caller("app")}, receive, send)
        headers = Headers(scope=scope)
        caller = await self._admit(path, headers)
        if isinstance(caller, Response):
            return await caller(scope, receive, send)
        scope["caller"], send = caller, _with_warnings(send, caller)
        if (query_bytes := len(scope["query_string"])) > _MOST_QUERY_BYTES:
            too_long = RefusedError("The query is over the limit of 8 KiB.", "Send less.")
            return await respond(path, 414, too_long)(scope, receive, send)
        if path == UPLOAD_PATH:
            return await self._app(scope, receive, send)
        try:
            takes_images = path == CHAT_PATH and self._cache.snapshot.takes_images
            body = await read_body(headers, receive, takes_images=takes_images)
            free_bytes = _FREE_GATEWAY_BYTES if path.startswith(PREFIX) else _FREE_BYTES
            if len(body) + query_bytes > free_bytes:
                async with (queue := self._queues[caller.actor]).turn():
                    send = _charging_refusal(scope, send, queue)
                    require_quick_to_parse(path, body)
        except ClientDisconnect:
            return None
        except TooLargeError as error:
            return await respond(path, 413, error)(scope, receive, send)
        except QuotaError as error:
            return await respond(path, 429, error, {"Retry-After": "1"})(scope, receive, send)
        return await self._app(scope, replaying(body, receive), send)

    async def _admit(self, path: str, headers: Headers) -> Caller | Response:
        if path == WEBHOOK_PATH:
            token, secret = "", headers.get("X-Webhook-Secret", "")
            is_ours = _matches(secret, self._credentials.webhook_secret)
            remedy = "Give the Hub's webhook the secret in CORRAL_WEBHOOK_SECRET."
        else:
            scheme, _, token = headers.get("Authorization", "").partition(" ")
            token = token.strip() if scheme.lower() == "bearer" else ""
            is_ours = _matches(token, self._credentials.token)
            remedy = "Send a token that is in force, as a bearer token."
        # The gateway's own limit is on requests in flight.
        usual_rate = 0 if path.startswith(PREFIX) else self._requests_per_second
        if is_ours:
            self._usage.note_caller("", None)
            return self._too_fast(path, "", usual_rate) or Caller("operator")
        if (digest := digest_of(token)) not in self._cache.snapshot.grants:
            if refusal := self._too_fast(path, None, self._requests_per_second):
                return refusal
            if token:  # It may have been made a moment ago.
                await self._cache.look_again()
        problem = "The credential is missing or wrong."
        if found := self._cache.snapshot.grants.get(digest):
            if not found.expires_at or now() < found.expires_at:
                self._usage.note_caller(found.name, digest)
                caller = Caller(found.role, found.name, found.routes)
                rate = found.requests_per_second or usual_rate
                return self._too_fast(path, found.name, rate) or caller
            problem = f"The token {found.name} expired at {found.expires_at:%Y-%m-%d %H:%M} UTC."
        if token and not self._cache.is_read:
            return respond(
                path, 503, TransientError("The tokens cannot be read yet.", "Try again.")
            )
        refused = RefusedError(problem, remedy)
        return respond(path, 401, refused, {"WWW-Authenticate": "Bearer"})

    def _too_fast(self, path: str, name: str | None, per_second: float) -> Response | None:
        if not per_second:
            return None
        if not (bucket := self._buckets.get((name, per_second))):
            bucket = self._buckets[name, per_second] = Bucket(per_second)
        if not (wait_seconds := math.ceil(bucket.take())):
            return None
        whose = f" of the token {name}" if name else ""
        error = TransientError(
            f"The limit{whose} is {per_second:g} requests a second.",
            f"Try again in {wait_seconds} s.",
        )
        return respond(path, 429, error, {"Retry-After": str(wait_seconds)})


def is_open(path: str) -> bool:
    return path in (*HEALTH_PATHS, CONSOLE_PATH, ARENA_PATH) or path.startswith(f"{ASSETS_PATH}/")


def _with_warnings(send: Send, caller: Caller) -> Send:
    async def send_with_warnings(message: Message) -> None:
        if caller.warnings and message["type"] == "http.response.start":
            told = [(b"warning", f'299 corral "{each}"'.encode()) for each in caller.warnings]
            message["headers"] = [*message["headers"], *told]
        await send(message)

    return send_with_warnings


def _charging_refusal(scope: Scope, send: Send, queue: Queue) -> Send:
    """A refusal that comes before the event loop turns has held up all other requests so long.

    A later one, such as an engine's, has held them up only while its body was parsed.
    """
    began_at: list[float] = [time.thread_time()]
    asyncio.get_running_loop().call_soon(began_at.clear)

    async def charge_and_send(message: Message) -> None:
        if (status := message.get("status", 200)) != 429 and 400 <= status < 500:
            cost = time.thread_time() - began_at[0] if began_at else scope.get("parsing_seconds", 0)
            queue.rest(_REST_AFTER_PARSING * cost)
        await send(message)

    return charge_and_send


def _matches(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.encode(), expected.encode()) and bool(expected)
