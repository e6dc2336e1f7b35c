"""Naming and tagging a run, so that the UI can filter by submission, cluster and developer."""

from contextlib import suppress

import httpx
from prefect.context import FlowRunContext

from corral.registry.attempt import Attempt

INSTALLATION_TAG = "installation:"


def tags_of(attempt: Attempt) -> list[str]:
    return [
        INSTALLATION_TAG + attempt.owner.installation,
        f"submission:{attempt.owner.submission_id}",
        f"cluster:{attempt.snapshot.settings.name}",
        f"developer:{attempt.submission.developer_uid}",
    ]


def label_run(attempt: Attempt) -> None:
    context = FlowRunContext.get()
    if context and context.flow and context.flow_run:
        with suppress(httpx.HTTPError):
            context.client.update_flow_run(
                context.flow_run.id,
                name=f"{context.flow.name} {attempt.owner.submission_id}",
                tags=sorted({*context.flow_run.tags, *tags_of(attempt)}),
            )
