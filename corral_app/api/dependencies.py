"""What the routes are given."""

from typing import Annotated

from fastapi import Depends, Request

from corral.registry.registry import Registry
from corral_app.gateway.gateway import Gateway

ACTOR = "api"


# Coroutines, which FastAPI does not send to its thread pool.
async def _registry(request: Request) -> Registry:
    registry: Registry = request.app.state.registry
    return registry


async def _gateway(request: Request) -> Gateway:
    gateway: Gateway = request.app.state.gateway
    return gateway


OpenRegistry = Annotated[Registry, Depends(_registry)]
OpenGateway = Annotated[Gateway, Depends(_gateway)]
