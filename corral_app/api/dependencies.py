"""What the routes are given."""

from typing import Annotated

from fastapi import Depends, Request

from corral.registry.registry import Registry

ACTOR = "api"


def _registry(request: Request) -> Registry:
    registry: Registry = request.app.state.registry
    return registry


OpenRegistry = Annotated[Registry, Depends(_registry)]
