"""/v1: the gateway, for OpenAI's clients."""

from typing import Literal

from fastapi import APIRouter, Response

from corral.basics.values import Value
from corral.registry.attempt import Attempt
from corral.routing.table import Table
from corral_app.api.callers import FOR_ALL, Caller, Calling
from corral_app.api.dependencies import OpenGateway
from corral_app.gateway.gateway import unknown_model
from corral_app.gateway.requests import ChatRequest
from corral_app.gateway.responses import ChatResponse

router = APIRouter(prefix="/v1", tags=["gateway"])


class Model(Value):
    id: str
    object: Literal["model"] = "model"
    created: int
    owned_by: str


class Models(Value):
    object: Literal["list"] = "list"
    data: list[Model]


@router.post("/chat/completions", openapi_extra=FOR_ALL)
async def complete(body: ChatRequest, gateway: OpenGateway, caller: Calling) -> Response:
    """A reply through the model's formatter and best-of, whole or as server-sent events."""
    if caller.developer:
        if body.model not in gateway.directory.table.models:
            await gateway.directory.look_again()
        if body.model not in _open_to(caller, gateway.directory.table):
            raise unknown_model(body.model)
    return ChatResponse(gateway, body)


@router.get("/models", openapi_extra=FOR_ALL)
async def list_models(gateway: OpenGateway, caller: Calling) -> Models:
    """The routes that have a model, and then the deployed submissions."""
    await gateway.directory.look_again()
    return Models(
        data=[
            Model(
                id=name,
                created=int(it.created_at.timestamp()),
                owned_by=it.submission.developer_uid,
            )
            for name, it in _open_to(caller, gateway.directory.table).items()
        ]
    )


@router.get("/models/{model}", openapi_extra=FOR_ALL)
async def show_model(model: str, gateway: OpenGateway, caller: Calling) -> Model:
    for each in (await list_models(gateway, caller)).data:
        if each.id == model:
            return each
    raise unknown_model(model)


def _open_to(caller: Caller, table: Table) -> dict[str, Attempt]:
    """A developer gets no route, since another's model may answer on it."""
    routes = {} if caller.developer else {name: it.stable for name, it in table.routes.items()}
    return {
        name: it
        for name, serving in (routes | {name: name for name in sorted(table.models)}).items()
        if (it := table.models.get(serving or "")) and caller.may_touch(it.submission.developer_uid)
    }
