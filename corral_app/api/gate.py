"""What a request must pass before anything parses it: its credential, the rate and its size."""

import hmac
import math
import time
from collections.abc import Hashable
from dataclasses import dataclass

from starlette.datastructures import Headers
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from corral.basics.clock import Clock
from corral.basics.errors import RefusedError, TransientError
from corral.engines.engine import CHAT_PATH
from corral.registry.schema import now
from corral.registry.tokens import digest_of
from corral_app.api.callers import Caller
from corral_app.api.errors import respond
from corral_app.gateway.responses import PREFIX
from corral_app.gateway.route_cache import RouteCache

MAX_BODY_BYTES = 1024 * 1024
MAX_IMAGES_BYTES = 20 * 1024 * 1024
"""Besides that, in a chat, while any model takes images."""
_MOST_IMAGES = 1000
BURST_SECONDS = 4
HEALTH_PATHS = "/healthz", "/health"
PAGE_PATH = "/arena"
"""The page itself holds no data, and asks for a token."""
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
        self, app: ASGIApp, credentials: Credentials, cache: RouteCache, requests_per_second: float
    ) -> None:
        self._app, self._credentials, self._cache = app, credentials, cache
        self._requests_per_second = requests_per_second
        # Each token has its own, and so do strangers, so nobody can use up another's allowance.
        self._buckets: dict[Hashable, Bucket] = {}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = scope.get("path", "")
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        caller = Caller("app") if is_open(path) else await self._admit(path, Headers(scope=scope))
        if isinstance(caller, Response):
            return await caller(scope, receive, send)
        scope["caller"] = caller
        if path != UPLOAD_PATH:
            takes_images = path == CHAT_PATH and self._cache.snapshot.takes_images
            images_bytes = MAX_IMAGES_BYTES if takes_images else 0
            if not (whole := await _with_whole_body(receive, images_bytes)):
                besides = ", and 20 MiB for images" if images_bytes else ""
                error = RefusedError(f"The body is over the limit of 1 MiB{besides}.", "Send less.")
                return await respond(path, 413, error)(scope, receive, send)
            receive = whole

        async def send_with_warnings(message: Message) -> None:
            if caller.warnings and message["type"] == "http.response.start":
                told = [(b"warning", f'299 corral "{each}"'.encode()) for each in caller.warnings]
                message["headers"] = [*message["headers"], *told]
            await send(message)

        return await self._app(scope, receive, send_with_warnings)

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
            return self._too_fast(path, "", usual_rate) or Caller("operator")
        if (digest := digest_of(token)) not in self._cache.snapshot.grants:
            if refusal := self._too_fast(path, None, self._requests_per_second):
                return refusal
            if token:  # It may have been made a moment ago.
                await self._cache.look_again()
        problem = "The credential is missing or wrong."
        if found := self._cache.snapshot.grants.get(digest):
            if not found.expires_at or now() < found.expires_at:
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
    return path in (*HEALTH_PATHS, PAGE_PATH) or path.startswith(f"{PAGE_PATH}/")


async def _with_whole_body(receive: Receive, images_bytes: int) -> Receive | None:
    """Read the body, and return a `receive` that replays it. None if it is too large."""
    messages: list[Message] = []
    size = 0
    while not messages or messages[-1].get("more_body"):
        messages.append(await receive())
        size += len(messages[-1].get("body", b""))
        if size > MAX_BODY_BYTES + images_bytes:
            return None
    if size > MAX_BODY_BYTES:
        body = b"".join(message.get("body", b"") for message in messages)
        if size - _bytes_in_images(body) > MAX_BODY_BYTES:
            return None
    messages.reverse()

    async def replay() -> Message:
        return messages.pop() if messages else await receive()

    return replay


def _bytes_in_images(body: bytes) -> int:
    """Found without parsing, which for so many small values would hold up other requests."""
    total = end = 0
    for _ in range(_MOST_IMAGES):
        if (start := body.find(b'"data:image', end)) < 0 or (end := body.find(b'"', start + 1)) < 0:
            break
        total += end - start
    return total


def _matches(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.encode(), expected.encode()) and bool(expected)
