"""/models: talking to a model, testing it again, publishing, pinning and retiring it."""

from fastapi import APIRouter, Request, Response
from pydantic import Field

from corral.basics.errors import NotAllowedError
from corral.basics.loop import in_thread
from corral.basics.values import Value
from corral.chat.conversation import Conversation
from corral.chat.replies import Reply
from corral.qualification.kept import latest_qualification
from corral.qualification.report import Qualification
from corral.registry.deployed import require_comparable, require_deployed
from corral.registry.record import Record
from corral.registry.registry import Registry
from corral.spec.ids import SubmissionId
from corral.spec.status import Retired
from corral_app.api.callers import FOR_ALL, FOR_DEVELOPERS, Caller, Calling
from corral_app.api.dependencies import OpenGateway, OpenRegistry
from corral_app.api.records import shown
from corral_app.gateway.responses import TRUNCATED_HEADER, unless_hung_up
from flows import actions
from tasks.runtime.launch import launch

router = APIRouter(prefix="/models/{submission_id}", tags=["models"])


class Retirement(Value):
    reason: str = Field("requested through the API", max_length=1000)
    force: bool = False
    """Even if it is on a route, which then falls back to its previous model. For operators."""


class Comparison(Value):
    against: SubmissionId
    """The deployed submission that it would replace."""


@router.post("/chat", openapi_extra=FOR_ALL)
async def chat(
    submission_id: SubmissionId,
    conversation: Conversation,
    request: Request,
    response: Response,
    registry: OpenRegistry,
    gateway: OpenGateway,
) -> Reply:
    """One reply, as an app would get it, with the prompt and every candidate."""
    await gateway.cache.look_again()
    if submission_id not in gateway.cache.backends:
        require_deployed(await in_thread(registry.attempt, submission_id))
    reply = await unless_hung_up(request.receive, gateway.chat(submission_id, conversation))
    if reply.truncated:
        response.headers[TRUNCATED_HEADER] = "true"
    return reply


@router.post("/evaluate", status_code=202, openapi_extra=FOR_DEVELOPERS)
def evaluate(submission_id: SubmissionId, registry: OpenRegistry, caller: Calling) -> Record:
    """Queue a new family-friendly evaluation. The record is returned as it is until then."""
    require_deployed(attempt := registry.attempt(submission_id))
    launch("family-friendly/evaluate", attempt)
    registry.journal.write(submission_id, "INFO", f"{caller.actor} asked for an evaluation.")
    return shown(registry.record(submission_id))


@router.post("/qualify", status_code=202)
def qualify(
    submission_id: SubmissionId, body: Comparison, registry: OpenRegistry, caller: Calling
) -> Record:
    """Queue an offline test against another model. `/qualification` will have the verdict."""
    require_comparable(attempt := registry.attempt(submission_id), registry.attempt(body.against))
    launch("qualify/qualify", attempt, against=body.against)
    registry.journal.write(submission_id, "INFO", f"{caller.actor} asked for a qualification.")
    return shown(registry.record(submission_id))


@router.get("/qualification")
def qualification(submission_id: SubmissionId, registry: OpenRegistry) -> Qualification:
    """The latest that has ended with this model as the candidate, in `qualify` or `promote`."""
    return latest_qualification(registry, submission_id)


@router.post("/publish", openapi_extra=FOR_DEVELOPERS)
def publish(submission_id: SubmissionId, registry: OpenRegistry, caller: Calling) -> Record:
    """Open it to apps, battles and the leaderboard."""
    return shown(registry.set_visibility(submission_id, "public", caller.actor))


@router.post("/unpublish", openapi_extra=FOR_DEVELOPERS)
def unpublish(submission_id: SubmissionId, registry: OpenRegistry, caller: Calling) -> Record:
    """Keep it to its developer and the operators, except while it is on a route."""
    return shown(registry.set_visibility(submission_id, "private", caller.actor))


@router.post("/pin")
def pin(submission_id: SubmissionId, registry: OpenRegistry, caller: Calling) -> Record:
    """Have `auto-deactivate` spare it."""
    return shown(registry.pin(submission_id, caller.actor, is_pinned=True))


@router.post("/unpin")
def unpin(submission_id: SubmissionId, registry: OpenRegistry, caller: Calling) -> Record:
    return shown(registry.pin(submission_id, caller.actor, is_pinned=False))


@router.post("/deactivate", status_code=202, openapi_extra=FOR_DEVELOPERS)
def deactivate(
    submission_id: SubmissionId,
    registry: OpenRegistry,
    caller: Calling,
    body: Retirement | None = None,
) -> Record:
    """Stop serving the model and keep its weights. `cleanup_pending` says when that is done."""
    return _retire(registry, caller, submission_id, "inactive", body or Retirement())


@router.post("/teardown", status_code=202, openapi_extra=FOR_DEVELOPERS)
def teardown(
    submission_id: SubmissionId,
    registry: OpenRegistry,
    caller: Calling,
    body: Retirement | None = None,
) -> Record:
    """Remove the model's service and weights. `cleanup_pending` says when that is done."""
    return _retire(registry, caller, submission_id, "torndown", body or Retirement())


def _retire(
    registry: Registry, caller: Caller, name: str, to: Retired, asked: Retirement
) -> Record:
    if asked.force and caller.developer and registry.record(name).routes:
        raise NotAllowedError("Only an operator takes a model off a route.", "Ask one.")
    force = asked.force and not caller.developer
    actions.retire(registry, name, to, caller.actor, asked.reason, queue=True, force=force)
    return shown(registry.record(name))
