"""/models: the routes that only read."""

from collections.abc import Iterator
from itertools import chain, islice
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import StreamingResponse

from corral.checks.reports import Sample
from corral.registry import listing
from corral.registry.journal import LogLine
from corral.registry.record import Record
from corral.spec.ids import SubmissionId
from corral.spec.status import Status
from corral_app.api.callers import FOR_DEVELOPERS, Calling, require_within_reach
from corral_app.api.dependencies import OpenRegistry
from corral_app.api.remedies import for_http

router = APIRouter(prefix="/models", tags=["models"])
Text = Annotated[str | None, Query(max_length=200)]


@router.get("", response_model=list[Record], openapi_extra=FOR_DEVELOPERS)
def list_models(
    request: Request,
    registry: OpenRegistry,
    caller: Calling,
    status: Annotated[list[Status] | None, Query()] = None,
    developer: Text = None,
    name: Text = None,
    cluster: Text = None,
    limit: Annotated[int | None, Query(ge=1, le=1000)] = None,
    after: SubmissionId | None = None,
    order: Literal["oldest", "newest"] = "oldest",
) -> Response:
    """The records, in `order`. `name` is part of a name, a repository or an id.

    With a `limit`, the `Link` header leads to the next page, which begins `after` an id.
    """
    if developer and not caller.may_touch(developer):
        return _as_array(iter(()))
    if after:
        require_within_reach(registry, caller, after)
    last = registry.record(after) if after else None
    whose = developer or caller.developer
    selection = listing.Selection(status or (), whose, name, cluster, last, order == "newest")
    if not limit:
        return _as_array(listing.select_records(registry, selection))
    records = list(listing.select_records(registry, selection, limit + 1))
    response = _as_array(iter(records[:limit]))
    if len(records) > limit:
        url = request.url.include_query_params(after=records[limit - 1].submission_id)
        response.headers["Link"] = f'<{url.path}?{url.query}>; rel="next"'
    return response


@router.get("/{submission_id}", openapi_extra=FOR_DEVELOPERS)
def show(submission_id: SubmissionId, registry: OpenRegistry) -> Record:
    return shown(registry.record(submission_id))


@router.get("/{submission_id}/logs", openapi_extra=FOR_DEVELOPERS)
def logs(
    submission_id: SubmissionId,
    registry: OpenRegistry,
    offset: Annotated[int, Query(ge=0, lt=2**31)] = 0,
) -> list[LogLine]:
    """Its log over all of its runs. To follow it, give as `offset` the lines that you have."""
    registry.attempt(submission_id)  # Refuses an unknown id.
    return registry.journal.lines(submission_id, offset)


@router.get("/{submission_id}/replies", openapi_extra=FOR_DEVELOPERS)
def replies(submission_id: SubmissionId, registry: OpenRegistry) -> list[Sample]:
    """Every reply of its latest family-friendly evaluation, with its risk."""
    registry.attempt(submission_id)  # Refuses an unknown id.
    return registry.evidence.replies(submission_id)


def shown(record: Record) -> Record:
    return record.model_copy(update={"error": for_http(record.error)}) if record.error else record


def _as_array(records: Iterator[Record]) -> Response:
    """The first batch is read before the status is sent, so that an outage gets its own."""
    texts = (shown(each).model_dump_json() for each in records)
    batches = iter(lambda: ",".join(islice(texts, 100)), "")
    parts = chain([f"[{next(batches, '')}"], (f",{batch}" for batch in batches), ["]"])
    return StreamingResponse(parts, media_type="application/json")
