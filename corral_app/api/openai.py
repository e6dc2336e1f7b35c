"""/v1: the gateway, for OpenAI's clients."""

import time
from collections.abc import Callable, Coroutine
from typing import Any, Literal

from fastapi import APIRouter, Request, Response
from fastapi.routing import APIRoute

from corral.basics.errors import BadRequestError
from corral.basics.json_bytes import parse_json
from corral.basics.values import Value
from corral.chat.requests import ApiRequest, ChatRequest, CompletionRequest
from corral.registry.attempt import Attempt
from corral.registry.server import State
from corral.routing.snapshot import RoutingSnapshot
from corral.spec.plan import Capabilities
from corral_app.api.callers import FOR_ALL, Caller, Calling
from corral_app.api.dependencies import OpenGateway
from corral_app.gateway.gateway import Gateway, unknown_model
from corral_app.gateway.responses import AnswerResponse

_REQUESTS: dict[str, type[ApiRequest]] = {it.path: it for it in (ChatRequest, CompletionRequest)}


class _AnswerRoute(APIRoute):
    """Its function's signature only documents it. FastAPI's own parsing and dependencies would
    cost more than all the rest of a request. Every role may call it."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        async def handle(request: Request) -> Response:
            began_at = time.thread_time()
            try:
                document = parse_json(await request.body())
            except ValueError as error:
                raise BadRequestError.in_field("body", "not valid JSON") from error
            gateway, caller = request.app.state.gateway, request.scope["caller"]
            body = _REQUESTS[self.path].parse(document)
            request.scope["parsing_seconds"] = time.thread_time() - began_at  # For the gate.
            await gateway.pacer.wait_for_turn(document)
            response: Response = await self.endpoint(body, gateway, caller)
            return response

        return handle


answers = APIRouter(tags=["gateway"], route_class=_AnswerRoute)
router = APIRouter(prefix="/v1", tags=["gateway"])


class Model(Value):
    id: str
    object: Literal["model"] = "model"
    created: int
    owned_by: str
    context_length: int
    max_model_len: int
    """vLLM's name for `context_length`."""
    capabilities: Capabilities
    state: State
    """Its server's. Unless that is `ready`, a request is held while it wakes."""


class Models(Value):
    object: Literal["list"] = "list"
    data: list[Model]


@answers.post(ChatRequest.path, openapi_extra=FOR_ALL)
async def complete_chat(body: ChatRequest, gateway: OpenGateway, caller: Calling) -> Response:
    """A reply to a chat, whole or as server-sent events."""
    return await _answer(body, gateway, caller)


@answers.post(CompletionRequest.path, openapi_extra=FOR_ALL)
async def complete_text(body: CompletionRequest, gateway: OpenGateway, caller: Calling) -> Response:
    """The continuation of a text, whole or as server-sent events."""
    return await _answer(body, gateway, caller)


@router.get("/models", openapi_extra=FOR_ALL)
async def list_models(gateway: OpenGateway, caller: Calling) -> Models:
    """The routes that have a model, and then the deployed submissions."""
    await gateway.cache.look_again()
    snapshot = gateway.cache.snapshot
    return Models(data=[_describe(*each, snapshot) for each in _open_to(caller, snapshot).items()])


@router.get("/models/{model}", openapi_extra=FOR_ALL)
async def show_model(model: str, gateway: OpenGateway, caller: Calling) -> Model:
    """One route or deployed submission."""
    for each in (await list_models(gateway, caller)).data:
        if each.id == model:
            return each
    raise unknown_model(model)


async def _answer(body: ApiRequest, gateway: Gateway, caller: Caller) -> Response:
    if not caller.may_call(body.model, gateway.cache.snapshot) and caller.role != "operator":
        await gateway.cache.look_again()
        if not caller.may_call(body.model, gateway.cache.snapshot):
            raise unknown_model(body.model)
    return AnswerResponse(gateway, body)


def _describe(name: str, attempt: Attempt, snapshot: RoutingSnapshot) -> Model:
    assert attempt.plan and attempt.server_id
    return Model(
        id=name,
        created=int(attempt.created_at.timestamp()),
        owned_by=attempt.submission.developer_uid,
        context_length=attempt.plan.fit.max_model_len,
        max_model_len=attempt.plan.fit.max_model_len,
        capabilities=attempt.capabilities or Capabilities(),
        state=snapshot.servers[attempt.server_id].state,
    )


def _open_to(caller: Caller, snapshot: RoutingSnapshot) -> dict[str, Attempt]:
    routes = {name: it.stable for name, it in snapshot.routes.items()}
    return {
        name: it
        for name, serving in (routes | {name: name for name in sorted(snapshot.models)}).items()
        if (it := snapshot.models.get(serving or "")) and caller.may_call(name, snapshot)
    }
