"""Talking to a model that the registry knows."""

from corral.basics.errors import ConflictError, RefusedError
from corral.basics.remedies import Command, Remedy
from corral.chat.factory import open_responder
from corral.chat.responder import Responder
from corral.clusters.factory import open_cluster
from corral.registry.attempt import Attempt
from corral.spec.settings.cluster import ClusterSettings


def responder_for(attempt: Attempt, settings: ClusterSettings) -> Responder:
    require_deployed(attempt)
    assert attempt.plan and attempt.endpoint
    engine = open_cluster(settings).client(attempt.endpoint)
    return open_responder(attempt.plan, settings, engine, attempt.capabilities)


def require_comparable(candidate: Attempt, other: Attempt) -> None:
    require_deployed(candidate)
    require_deployed(other)
    if (name := other.owner.submission_id) == candidate.owner.submission_id:
        raise RefusedError(f"{name} cannot be tested against itself.", "Name another model.")


def require_deployed(attempt: Attempt) -> None:
    name = attempt.owner.submission_id
    remedies = {
        "pending": Remedy("Wait for it; ", Command("logs", name), " shows how far it is."),
        "inactive": Remedy(Command("redeploy", name), " brings it back."),
    }
    if attempt.is_judge:
        raise ConflictError(
            f"{name} is its cluster's judge, which Corral runs for evaluations alone.",
            "To talk to that model, submit it like any other.",
        )
    if attempt.status != "deployed":
        raise ConflictError(
            f"{name} is {attempt.status}, and only a deployed model can reply.",
            remedies.get(attempt.status, Remedy(Command("resubmit", name), " submits it anew.")),
        )
