"""/models: submitting, reading, talking to and retiring models."""

from typing import Annotated, Any

from fastapi import APIRouter, Body, Header, Query, Request
from pydantic import Field, SkipValidation

from blocks.saved import snapshot_of
from corral.basics.documents import refusal, validate
from corral.basics.errors import NotFoundError, RefusedError
from corral.basics.loop import in_thread
from corral.basics.values import Value
from corral.chat.conversation import Conversation
from corral.chat.responder import Reply
from corral.registry.attempt import SettingsSnapshot
from corral.registry.deployed import require_deployed
from corral.registry.record import Record
from corral.registry.registry import Registry
from corral.spec.plan import Owner
from corral.spec.status import Retired, Status
from corral.spec.submission import Submission
from corral_app.api.dependencies import ACTOR, OpenGateway, OpenRegistry
from corral_app.gateway.responses import unless_hung_up
from flows import actions

router = APIRouter(prefix="/models", tags=["models"])
IdempotencyKey = Annotated[
    str | None,
    Header(min_length=1, max_length=200, description="Repeats with this key make one submission."),
]
_CONFINED = {"confined": True}  # Whatever the caller says.


class SubmitRequest(Submission):
    cluster: str = "local"
    """A saved cluster's name."""


class Retirement(Value):
    reason: str = Field("requested through the API", max_length=1000)
    force: bool = False
    """Even if it is on a route, which then falls back to its previous model."""


@router.post("/submit", status_code=202)
def submit(
    body: Annotated[SkipValidation[SubmitRequest], Body()],
    registry: OpenRegistry,
    idempotency_key: IdempotencyKey = None,
) -> Record:
    """Register a submission and queue its deploy."""
    submission, snapshot = _read_submission(body)
    key = idempotency_key and f"api {idempotency_key}"
    return _queue(registry, actions.submit(registry, submission, snapshot, ACTOR, key=key), key)


@router.get("")
def list_models(
    registry: OpenRegistry, status: Annotated[list[Status] | None, Query()] = None
) -> list[Record]:
    """The records, oldest first."""
    return registry.records(*status or ())


@router.get("/{submission_id}")
def show(submission_id: str, registry: OpenRegistry) -> Record:
    return registry.record(submission_id)


@router.post("/{submission_id}/chat")
async def chat(
    submission_id: str,
    conversation: Conversation,
    request: Request,
    registry: OpenRegistry,
    gateway: OpenGateway,
) -> Reply:
    """One reply, through the model's formatter and best-of."""
    await gateway.directory.look_again()
    if submission_id not in gateway.directory.backends:
        require_deployed(await in_thread(registry.attempt, submission_id))
    return await unless_hung_up(request.receive, gateway.reply(submission_id, conversation))


@router.post("/{submission_id}/deactivate", status_code=202)
def deactivate(
    submission_id: str, registry: OpenRegistry, body: Retirement | None = None
) -> Record:
    """Stop serving the model and keep its weights. `cleanup_pending` says when that is done."""
    return _retire(registry, submission_id, "inactive", body or Retirement())


@router.post("/{submission_id}/teardown", status_code=202)
def teardown(submission_id: str, registry: OpenRegistry, body: Retirement | None = None) -> Record:
    """Remove the model's service and weights. `cleanup_pending` says when that is done."""
    return _retire(registry, submission_id, "torndown", body or Retirement())


@router.post("/{submission_id}/redeploy", status_code=202)
def redeploy(submission_id: str, registry: OpenRegistry) -> Record:
    """Serve an inactive model again."""
    return _queue(registry, actions.redeploy(registry, submission_id, ACTOR))


@router.post("/{submission_id}/resubmit", status_code=202)
def resubmit(
    submission_id: str,
    registry: OpenRegistry,
    changes: Annotated[dict[str, Any] | None, Body()] = None,
    idempotency_key: IdempotencyKey = None,
) -> Record:
    """Submit it again under a new id. The body holds any fields of a submission that differ.

    It may also name a `cluster`, and set `keep_commit` to serve the original's commit.
    """
    changes = dict(changes or {})
    if not isinstance(keep_commit := changes.pop("keep_commit", False), bool):
        raise refusal("The request", ["keep_commit: must be true or false"])
    snapshot = _snapshot(changes.pop("cluster")) if "cluster" in changes else None
    key = idempotency_key and f"api {idempotency_key}"
    owner = actions.resubmit(
        registry, submission_id, changes | _CONFINED, snapshot, ACTOR, key, keep_commit=keep_commit
    )
    return _queue(registry, owner, key)


def _retire(registry: Registry, submission_id: str, to: Retired, asked: Retirement) -> Record:
    actions.retire(registry, submission_id, to, ACTOR, asked.reason, queue=True, force=asked.force)
    return registry.record(submission_id)


def _read_submission(body: object) -> tuple[Submission, SettingsSnapshot]:
    """Validated here, not by FastAPI, so that an unknown cluster is listed with the rest."""
    if not isinstance(body, dict):
        raise refusal("The request", ["body: must be a JSON object, sent as application/json"])
    problems: list[str] = []
    try:
        snapshot = _snapshot(body.pop("cluster", "local"))
    except RefusedError as error:
        problems += error.details
    try:
        submission = validate(Submission, body | _CONFINED, "The request")
    except RefusedError as error:
        problems += error.details
    if problems:
        raise refusal("The request", problems)
    return submission, snapshot


def _snapshot(cluster: object) -> SettingsSnapshot:
    try:
        return snapshot_of(str(cluster))
    except NotFoundError as error:
        raise refusal("The request", [f"cluster: {error.message}"]) from None


def _queue(registry: Registry, owner: Owner, key: str | None = None) -> Record:
    """With an idempotency key, the caller's retry queues this same submission."""
    actions.queue_deploy(registry, owner, will_be_repeated=bool(key))
    return registry.record(owner.submission_id)
