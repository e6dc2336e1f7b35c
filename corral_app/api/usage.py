"""/usage."""

from typing import Annotated

from fastapi import APIRouter, Query

from corral.analytics.usage import Grouping, UsageReport, last_days, read_uses, usage_report
from corral.basics.errors import NotAllowedError
from corral.registry.schema import submissions
from corral.registry.visibility import DEVELOPER
from corral.spec.ids import SubmissionId
from corral_app.api.callers import FOR_DEVELOPERS, Calling
from corral_app.api.dependencies import OpenRegistry
from corral_app.api.turns import IN_TURN

router = APIRouter(tags=["operations"])


@router.get("/usage", dependencies=[IN_TURN], openapi_extra=FOR_DEVELOPERS)
def usage(
    registry: OpenRegistry,
    caller: Calling,
    days: Annotated[int, Query(ge=1, le=366)] = 7,
    by: Grouping = "model",
    submission_id: SubmissionId | None = None,
    route: str | None = None,
    token: str | None = None,
) -> UsageReport:
    """Requests, tokens, errors, latency and GPU-hours, by day and `by` model, route or token.

    A developer gets those of their own models, and not by token.
    """
    if caller.developer and (by == "token" or token is not None):
        raise NotAllowedError("Only an operator sees usage by token.", "Ask by model or route.")
    where = [submissions.c.id == submission_id] if submission_id else []
    where += [DEVELOPER.in_([caller.developer])] if caller.developer else []
    period = last_days(days)
    uses = read_uses(registry, period[0], *where)
    asked = [use for use in uses if route in (None, use.route) and token in (None, use.token)]
    return usage_report(asked, period, by)
