"""The gateway as an application, which imports no Prefect. The whole API is built on it."""

from importlib.metadata import version

from fastapi import Depends, FastAPI, Response
from fastapi.security import HTTPBearer
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from corral_app.api import openai
from corral_app.api.callers import FOR_ALL, authorize
from corral_app.api.cors import GatewayCors
from corral_app.api.errors import ErrorBody, handle_errors
from corral_app.api.gate import HEALTH_PATHS, Credentials, Gate
from corral_app.gateway.gateway import Gateway

BEARER = Depends(HTTPBearer(auto_error=False))  # Tells OpenAPI what the gate enforces.
_OTHER_REQUESTS_PER_SECOND = 50


def app_around(gateway: Gateway, credentials: Credentials, requests_per_second: float) -> FastAPI:
    app = FastAPI(
        title="Corral",
        version=version("corral"),
        docs_url=None,  # Both pages load their scripts from other hosts.
        redoc_url=None,
        lifespan=gateway.running,
        dependencies=[Depends(authorize)],
    )
    app.state.gateway = gateway
    app.add_middleware(Gate, credentials, gateway, requests_per_second)
    app.add_middleware(GatewayCors, gateway.cache)
    handle_errors(app)
    app.include_router(openai.answers, dependencies=[BEARER])
    app.include_router(openai.router, dependencies=[BEARER])
    app.router.responses = {
        "default": {"model": ErrorBody, "description": "An error, with its remedy."}
    }

    async def health() -> dict[str, str]:
        return {"status": "ok"}

    for path in HEALTH_PATHS:
        app.get(path, tags=["operations"], openapi_extra=FOR_ALL)(health)
    return app


def create_gateway_app(gateway: Gateway, token: str) -> FastAPI:
    app = app_around(gateway, Credentials(token, webhook_secret=""), _OTHER_REQUESTS_PER_SECOND)

    @app.get("/metrics", tags=["operations"], dependencies=[BEARER])
    def metrics() -> Response:
        """Prometheus text."""
        return Response(gateway.meter.exposition(), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    return app
