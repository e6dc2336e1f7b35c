"""Letting the pages of the sites that policy names call /v1 from a browser."""

from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from corral_app.gateway.responses import (
    FALLBACK_HEADER,
    PREFIX,
    SUBMISSION_HEADER,
    TRUNCATED_HEADER,
)
from corral_app.gateway.route_cache import RouteCache


class GatewayCors(CORSMiddleware):
    """It stands before the gate, since a browser's preflight request carries no token."""

    def __init__(self, app: ASGIApp, cache: RouteCache) -> None:
        exposed = SUBMISSION_HEADER, FALLBACK_HEADER, TRUNCATED_HEADER, "Retry-After"
        super().__init__(
            app, allow_methods=("GET", "POST"), allow_headers=("*",), expose_headers=exposed
        )
        self._cache = cache

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_from_a_page = scope.get("path", "").startswith(PREFIX) and any(
            name == b"origin" for name, _ in scope["headers"]
        )
        await (super().__call__ if is_from_a_page else self.app)(scope, receive, send)

    def is_allowed_origin(self, origin: str) -> bool:
        return not self._cache.snapshot.allowed_origins.isdisjoint((origin, "*"))
