"""What a request must pass before anything parses it: its credential, the rate and its size."""

import hmac
import math
import time
from dataclasses import dataclass

from starlette.datastructures import Headers
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from corral.basics.clock import Clock
from corral.basics.errors import RefusedError, TransientError
from corral_app.api.errors import respond
from corral_app.gateway.responses import PREFIX

MAX_BODY_BYTES = 1024 * 1024
BURST_SECONDS = 4
OPEN_PATH = "/healthz"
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
    def __init__(self, app: ASGIApp, credentials: Credentials, requests_per_second: float) -> None:
        self._app, self._credentials = app, credentials
        self._requests_per_second = requests_per_second
        # Strangers have a bucket of their own, so they cannot use up the callers' allowance.
        self._buckets = {known: Bucket(requests_per_second) for known in (True, False)}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["path"] == OPEN_PATH:
            return await self._app(scope, receive, send)
        if refusal := self._refusal(scope["path"], Headers(scope=scope)):
            return await refusal(scope, receive, send)
        messages: list[Message] = []
        size = 0
        while not messages or messages[-1].get("more_body"):
            messages.append(await receive())
            size += len(messages[-1].get("body", b""))
            if size > MAX_BODY_BYTES:
                error = RefusedError("The body is over the limit of 1 MiB.", "Send less.")
                return await respond(scope["path"], 413, error)(scope, receive, send)
        messages.reverse()

        async def replay() -> Message:
            return messages.pop() if messages else await receive()

        return await self._app(scope, replay, send)

    def _refusal(self, path: str, headers: Headers) -> Response | None:
        if path == WEBHOOK_PATH:
            known = _matches(headers.get("X-Webhook-Secret", ""), self._credentials.webhook_secret)
            remedy = "Give the Hub's webhook the secret in CORRAL_WEBHOOK_SECRET."
        else:
            scheme, _, token = headers.get("Authorization", "").partition(" ")
            known = _matches(token.strip(), self._credentials.token) and scheme.lower() == "bearer"
            remedy = "Send the API token as a bearer token."
        if known and path.startswith(PREFIX):  # The gateway's limit is on requests in flight.
            return None
        if wait_seconds := math.ceil(self._buckets[known].take()):
            error = TransientError(
                f"The limit is {self._requests_per_second:g} requests a second.",
                f"Try again in {wait_seconds} s.",
            )
            return respond(path, 429, error, {"Retry-After": str(wait_seconds)})
        if not known:
            refused = RefusedError("The credential is missing or wrong.", remedy)
            return respond(path, 401, refused, {"WWW-Authenticate": "Bearer"})
        return None


def _matches(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.encode(), expected.encode()) and bool(expected)
