"""/v1: the gateway, for OpenAI's clients."""

from typing import Literal

from fastapi import APIRouter, Response

from corral.basics.values import Value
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


@router.post("/chat/completions")
async def complete(body: ChatRequest, gateway: OpenGateway) -> Response:
    """A reply through the model's formatter and best-of, whole or as server-sent events."""
    return ChatResponse(gateway, body)


@router.get("/models")
async def list_models(gateway: OpenGateway) -> Models:
    """The routes that have a model, and then the deployed submissions."""
    await gateway.directory.look_again()
    table = gateway.directory.table
    names = {name: route.stable for name, route in table.routes.items()}
    return Models(
        data=[
            Model(
                id=name,
                created=int(it.created_at.timestamp()),
                owned_by=it.submission.developer_uid,
            )
            for name, serving in (names | {name: name for name in sorted(table.models)}).items()
            if (it := table.models.get(serving or ""))
        ]
    )


@router.get("/models/{model}")
async def show_model(model: str, gateway: OpenGateway) -> Model:
    for each in (await list_models(gateway)).data:
        if each.id == model:
            return each
    raise unknown_model(model)
