"""What the routes are given."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from fastapi import Depends, Request

from corral.registry.registry import Registry
from corral_app.gateway.gateway import Gateway


# Coroutines, which FastAPI does not send to its thread pool.
async def _registry(request: Request) -> Registry:
    registry: Registry = request.app.state.registry
    return registry


async def _gateway(request: Request) -> Gateway:
    gateway: Gateway = request.app.state.gateway
    return gateway


def _scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


Scratch = Annotated[Path, Depends(_scratch)]
"""A folder that lasts until the response has been sent."""
OpenRegistry = Annotated[Registry, Depends(_registry)]
OpenGateway = Annotated[Gateway, Depends(_gateway)]
