"""/models: the routes that end with a model being served."""

from typing import Annotated, Any

from fastapi import APIRouter, Body, Header
from pydantic import Field, SecretStr, SkipValidation, field_validator

from blocks.saved import snapshot_of
from corral.basics.documents import refusal, validate
from corral.basics.errors import NotFoundError, RefusedError
from corral.basics.values import Value
from corral.registry.attempt import SettingsSnapshot
from corral.registry.record import Record
from corral.registry.registry import Registry
from corral.spec.changes import changed
from corral.spec.ids import SubmissionId
from corral.spec.plan import AttemptRef
from corral.spec.settings.cluster import LOCAL
from corral.spec.submission import Submission
from corral_app.api.callers import FOR_DEVELOPERS, Caller, Calling
from corral_app.api.dependencies import OpenRegistry
from corral_app.api.quotas import Quotas
from corral_app.api.records import shown
from corral_app.api.turns import IN_TURN
from flows import actions

router = APIRouter(prefix="/models", tags=["models"], dependencies=[IN_TURN])
IdempotencyKey = Annotated[
    str | None,
    Header(min_length=1, max_length=200, description="Repeats with this key make one submission."),
]


class Delivery(Value):
    """What comes with a submission, and is no part of it."""

    cluster: str = Field("local", max_length=200)
    """A saved cluster's name."""
    hub_token: SecretStr | None = Field(None, max_length=500)
    """For a private repository. It serves this submission alone, and goes when staging ends."""

    @field_validator("hub_token")
    @classmethod
    def _fit_for_a_header(cls, token: SecretStr | None) -> SecretStr | None:
        text = token.get_secret_value().strip() if token else ""
        if not all("!" <= character <= "~" for character in text):
            raise ValueError("must be one word of ASCII, such as hf_...")
        return SecretStr(text) if text else None


class SubmitRequest(Delivery, Submission):
    pass


class Redelivery(Delivery):
    keep_commit: bool = Field(False, strict=True)


@router.post("/submit", status_code=202, openapi_extra=FOR_DEVELOPERS)
def submit(
    body: Annotated[SkipValidation[SubmitRequest], Body()],
    registry: OpenRegistry,
    caller: Calling,
    quotas: Quotas,
    idempotency_key: IdempotencyKey = None,
) -> Record:
    """Register a submission and queue its deploy."""
    submission, delivery = _read_submission(registry, body, caller)
    key, by_developer = _own(caller, idempotency_key), bool(caller.developer)
    if by_developer:
        quotas.require_room(submission, delivery.cluster, key)
    owner = actions.submit(
        registry, submission, _snapshot(delivery), caller.actor, key=key, by_developer=by_developer
    )
    return _queue(registry, owner, key, delivery.hub_token)


@router.post("/{submission_id}/redeploy", status_code=202, openapi_extra=FOR_DEVELOPERS)
def redeploy(
    submission_id: SubmissionId, registry: OpenRegistry, caller: Calling, quotas: Quotas
) -> Record:
    """Serve an inactive model again."""
    by_developer = bool(caller.developer)
    if by_developer and (earlier := registry.attempt(submission_id)).status == "inactive":
        quotas.require_room(earlier.submission, earlier.cluster_name)
    owner = actions.redeploy(registry, submission_id, caller.actor, by_developer=by_developer)
    return _queue(registry, owner)


@router.post("/{submission_id}/resubmit", status_code=202, openapi_extra=FOR_DEVELOPERS)
def resubmit(
    submission_id: SubmissionId,
    registry: OpenRegistry,
    caller: Calling,
    quotas: Quotas,
    changes: Annotated[dict[str, Any] | None, Body()] = None,
    idempotency_key: IdempotencyKey = None,
) -> Record:
    """Submit it again under a new id. The body holds any fields of a submission that differ.

    It may also have a `cluster`, a `hub_token`, and `keep_commit` to serve the original's commit.
    """
    changes = dict(changes or {})
    given = {name: changes.pop(name) for name in Redelivery.model_fields if name in changes}
    delivery, key = validate(Redelivery, given, "The request"), _own(caller, idempotency_key)
    changes = _as_sent_by(caller, changes)
    if caller.developer:
        original = registry.attempt(submission_id)
        cluster = delivery.cluster if "cluster" in given else original.cluster_name
        quotas.require_room(changed(original.submission, changes), cluster, key)
    owner = actions.resubmit(
        registry,
        submission_id,
        changes,
        _snapshot(delivery) if "cluster" in given else None,
        caller.actor,
        key,
        keep_commit=delivery.keep_commit,
        by_developer=bool(caller.developer),
        hub_token=delivery.hub_token,
    )
    return _queue(registry, owner, key, delivery.hub_token)


def _read_submission(
    registry: Registry, body: object, caller: Caller
) -> tuple[Submission, Delivery]:
    """Validated here, not by FastAPI, so that an unknown cluster is listed with the rest."""
    if not isinstance(body, dict):
        raise refusal("The request", ["body: must be a JSON object, sent as application/json"])
    problems: list[str] = []
    given = {name: body.pop(name) for name in Delivery.model_fields if name in body}
    try:
        delivery = validate(Delivery, given, "The request")
        known = LOCAL, *(each.settings for each in registry.clusters.saved())
        if all(each.name != delivery.cluster for each in known):
            _snapshot(delivery)
    except RefusedError as error:
        problems += error.details
    try:
        submission = validate(Submission, _as_sent_by(caller, body), "The request")
    except RefusedError as error:
        problems += error.details
    if problems:
        raise refusal("The request", problems)
    return submission, delivery


def _as_sent_by(caller: Caller, fields: dict[str, Any]) -> dict[str, Any]:
    """With what the caller has no say in."""
    if not caller.developer:
        return fields | {"confined": True}
    if fields.get("developer_uid", caller.developer) != caller.developer:
        caller.warnings.append(f"developer_uid is the token's name, {caller.developer}")
    return fields | {"confined": True, "developer_uid": caller.developer}


def _own(caller: Caller, idempotency_key: str | None) -> str | None:
    return idempotency_key and f"{caller.actor} {idempotency_key}"


def _snapshot(delivery: Delivery) -> SettingsSnapshot:
    try:
        return snapshot_of(delivery.cluster)
    except NotFoundError as error:
        raise refusal("The request", [f"cluster: {error.message}"]) from error


def _queue(
    registry: Registry,
    owner: AttemptRef,
    key: str | None = None,
    hub_token: SecretStr | None = None,
) -> Record:
    """With an idempotency key, the caller's retry queues this same submission."""
    actions.queue_deploy(registry, owner, hub_token=hub_token, will_be_repeated=bool(key))
    return shown(registry.record(owner.submission_id))
