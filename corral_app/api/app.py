"""The API as one application."""

from importlib.metadata import version

from fastapi import Depends, FastAPI
from fastapi.security import HTTPBearer

from corral.registry.registry import Registry
from corral_app.api import arena, metrics, models, routes, webhooks
from corral_app.api.errors import ErrorBody, handle_errors
from corral_app.api.gate import OPEN_PATH, Credentials, Gate


def create_app(registry: Registry, credentials: Credentials, requests_per_second: float) -> FastAPI:
    app = FastAPI(
        title="Corral",
        version=version("corral"),
        docs_url=None,  # Both pages load their scripts from other hosts.
        redoc_url=None,
        responses={"default": {"model": ErrorBody, "description": "An error, with its remedy."}},
    )
    app.state.registry = registry
    app.add_middleware(Gate, credentials, requests_per_second)
    handle_errors(app)
    bearer = Depends(HTTPBearer(auto_error=False))  # Tells OpenAPI what the gate enforces.
    for part in (models, routes, arena, metrics):
        app.include_router(part.router, dependencies=[bearer])
    app.include_router(webhooks.router)

    @app.get(OPEN_PATH, tags=["operations"])
    async def healthz() -> dict[str, str]:
        return {"status": "ok"}

    return app
