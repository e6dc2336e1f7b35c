"""/models: submitting, reading, talking to and retiring models."""

import threading
from typing import Annotated, Any

from fastapi import APIRouter, Body, Header, Query
from pydantic import Field, SkipValidation

from blocks.saved import snapshot_of, with_secrets
from corral.basics.documents import refusal, validate
from corral.basics.errors import CorralError, Failure, NotFoundError, RefusedError
from corral.basics.values import Value
from corral.chat.conversation import Conversation
from corral.chat.responder import Reply
from corral.registry.attempt import Attempt, SettingsSnapshot
from corral.registry.deployed import responder_for
from corral.registry.lifecycle import Lifecycle
from corral.registry.record import Record
from corral.spec.status import Status
from corral.spec.submission import Submission
from corral_app.api.dependencies import ACTOR, Submissions
from flows.cleanup import start_cleanup
from flows.deploy_submitted import queue_deploy
from flows.redeploy import begin_redeploy
from flows.resubmit import submit_again

router = APIRouter(prefix="/models", tags=["models"])
IdempotencyKey = Annotated[
    str | None,
    Header(min_length=1, max_length=200, description="Repeats with this key make one submission."),
]
_queueing = threading.Lock()  # Prefect on SQLite copes badly with runs created all at once.


class SubmitRequest(Submission):
    cluster: str = "local"
    """A saved cluster's name."""


class Retirement(Value):
    reason: str = Field("requested through the API", max_length=1000)


@router.post("/submit", status_code=202)
def submit(
    body: Annotated[SkipValidation[SubmitRequest], Body()],
    lifecycle: Submissions,
    idempotency_key: IdempotencyKey = None,
) -> Record:
    """Register a submission and queue its deploy."""
    submission, snapshot = _read_submission(body)
    key = idempotency_key and f"api {idempotency_key}"
    attempt = lifecycle.submit(submission, snapshot, ACTOR, idempotency_key=key)
    return _queue(lifecycle, attempt, will_be_repeated=bool(key))


@router.get("")
def list_models(
    lifecycle: Submissions, status: Annotated[list[Status] | None, Query()] = None
) -> list[Record]:
    """The records, oldest first."""
    return lifecycle.registry.records(*status or ())


@router.get("/{submission_id}")
def show(submission_id: str, lifecycle: Submissions) -> Record:
    return lifecycle.registry.record(submission_id)


@router.post("/{submission_id}/chat")
def chat(submission_id: str, conversation: Conversation, lifecycle: Submissions) -> Reply:
    """One reply, through the model's formatter and best-of."""
    attempt = lifecycle.registry.attempt(submission_id)
    with responder_for(attempt, with_secrets(attempt.snapshot)) as responder:
        reply = responder.reply(conversation)
    lifecycle.registry.mark_used(attempt.owner)
    return reply


@router.post("/{submission_id}/deactivate", status_code=202)
def deactivate(
    submission_id: str, lifecycle: Submissions, body: Retirement | None = None
) -> Record:
    """Stop serving the model and keep its weights. `cleanup_pending` says when that is done."""
    ended = lifecycle.deactivate(submission_id, ACTOR, (body or Retirement()).reason)
    start_cleanup(ended.owner, on_worker=True)
    return lifecycle.registry.record(submission_id)


@router.post("/{submission_id}/teardown", status_code=202)
def teardown(submission_id: str, lifecycle: Submissions, body: Retirement | None = None) -> Record:
    """Remove the model's service and weights. `cleanup_pending` says when that is done."""
    ended = lifecycle.teardown(submission_id, ACTOR, (body or Retirement()).reason)
    start_cleanup(ended.owner, on_worker=True)
    return lifecycle.registry.record(submission_id)


@router.post("/{submission_id}/redeploy", status_code=202)
def redeploy(submission_id: str, lifecycle: Submissions) -> Record:
    """Serve an inactive model again."""
    return _queue(lifecycle, begin_redeploy(lifecycle, submission_id, ACTOR))


@router.post("/{submission_id}/resubmit", status_code=202)
def resubmit(
    submission_id: str,
    lifecycle: Submissions,
    changes: Annotated[dict[str, Any] | None, Body()] = None,
    idempotency_key: IdempotencyKey = None,
) -> Record:
    """Submit it again under a new id. The body holds any fields of a submission that differ."""
    changes = dict(changes or {})
    snapshot = _snapshot(changes.pop("cluster")) if "cluster" in changes else None
    key = idempotency_key and f"api {idempotency_key}"
    attempt = submit_again(lifecycle, submission_id, changes, snapshot, ACTOR, key)
    return _queue(lifecycle, attempt, will_be_repeated=bool(key))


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
        submission = validate(Submission, body, "The request")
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


def _queue(lifecycle: Lifecycle, attempt: Attempt, *, will_be_repeated: bool = False) -> Record:
    try:
        with _queueing:
            queue_deploy(lifecycle.registry, attempt.owner)
    except CorralError as error:
        # With an idempotency key, the caller's retry queues this same submission.
        if not will_be_repeated and lifecycle.fail(attempt.owner, Failure.of(error)):
            lifecycle.confirm_cleanup(lifecycle.registry.attempt(attempt.owner.submission_id))
        raise
    return lifecycle.registry.record(attempt.owner.submission_id)
