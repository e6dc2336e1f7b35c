"""Queueing and labelling runs, so that the UI can filter by submission, cluster and developer."""

from contextlib import suppress
from typing import cast

import httpx
from prefect.client.schemas.objects import FlowRun
from prefect.context import FlowRunContext
from prefect.deployments import run_deployment
from prefect.exceptions import ObjectNotFound
from prefect.runtime import deployment as this_deployment

from blocks.server import prefect_errors
from corral.basics.errors import PermanentError
from corral.basics.remedies import Command, Remedy
from corral.registry.attempt import Attempt


def is_on_worker() -> bool:
    with prefect_errors():  # Within a task, this asks the server.
        return this_deployment.id is not None


def launch(
    deployment: str,
    attempt: Attempt,
    /,
    *,
    linked: bool = False,
    once: bool = False,
    tries: int = 1,
    **more: object,
) -> str:
    """Queue a run of a deployment in prefect.yaml, and return its id.

    A `linked` run shows as a child, and is cancelled with its parent. `once` is for each of the
    attempt's `tries`.
    """
    again = [f"{TRY_TAG}{tries}"] if tries > 1 else []
    flow_name = deployment.partition("/")[0]
    try:
        with prefect_errors():
            run = run_deployment(
                deployment,
                parameters={"submission_id": attempt.owner.submission_id, **more},
                flow_run_name=f"{flow_name} {attempt.owner.submission_id}",
                tags=[*tags_of(attempt), *again],
                idempotency_key=" ".join([attempt.owner.attempt, *again]) if once else None,
                as_subflow=linked,
                timeout=0,
            )
    except ObjectNotFound as error:
        message = f"The Prefect server has no deployment {deployment}."
        remedy = Remedy(
            "Start ", Command("worker"), " or ", Command("up"), ", or run `prefect deploy --all`."
        )
        raise PermanentError(message, remedy) from error
    return str(cast(FlowRun, run).id)


INSTALLATION_TAG = "installation:"
TRY_TAG = "try:"


def tags_of(attempt: Attempt) -> list[str]:
    return [
        INSTALLATION_TAG + attempt.owner.installation,
        f"submission:{attempt.owner.submission_id}",
        f"cluster:{attempt.cluster_name}",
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
