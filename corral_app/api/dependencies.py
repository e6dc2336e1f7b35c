"""What the routes are given."""

from typing import Annotated

from fastapi import Depends, Request

from corral.registry.lifecycle import Lifecycle

ACTOR = "api"


def _lifecycle(request: Request) -> Lifecycle:
    lifecycle: Lifecycle = request.app.state.lifecycle
    return lifecycle


Submissions = Annotated[Lifecycle, Depends(_lifecycle)]
"""The process's one Lifecycle, with its `.registry`."""
