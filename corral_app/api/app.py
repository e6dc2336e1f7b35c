"""The API as one application."""

from fastapi import FastAPI

from blocks.saved import with_secrets
from corral.registry.registry import Registry
from corral_app.api import arena, metrics, models, routes, servers, webhooks
from corral_app.api.gate import Credentials
from corral_app.api.gateway_app import BEARER, app_around
from corral_app.gateway.gateway import Gateway
from tasks.runtime.routes import announce_route


def create_app(registry: Registry, credentials: Credentials, requests_per_second: float) -> FastAPI:
    gateway = Gateway(registry, with_secrets, announce_route)
    app = app_around(gateway, credentials, requests_per_second)
    app.state.registry = registry
    for part in (models, servers, routes, arena, metrics):
        app.include_router(part.router, dependencies=[BEARER])
    app.include_router(webhooks.router)
    return app
