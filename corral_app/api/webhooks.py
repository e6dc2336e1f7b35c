"""The Hugging Face Hub's webhook."""

from fastapi import APIRouter
from pydantic import BaseModel, Field

from blocks.saved import cluster_names, load_cluster
from corral.basics.values import Value
from corral_app.api.dependencies import OpenRegistry
from corral_app.api.gate import WEBHOOK_PATH
from flows.watch import submit_commit

router = APIRouter(tags=["webhooks"])


# These are the Hub's, and it adds fields as it likes, so unknown ones are ignored.
class HubRepo(BaseModel):
    type: str
    name: str


class HubRef(BaseModel):
    ref: str
    commit: str | None = Field(None, alias="newSha", pattern=r"^[0-9a-f]{40}$")
    """Null when the reference was deleted."""


class HubPayload(BaseModel):
    repo: HubRepo
    refs: list[HubRef] = Field([], alias="updatedRefs")


class Outcome(Value):
    submission_ids: list[str]
    """Empty if the event is not a new commit on a watched branch."""


@router.post(WEBHOOK_PATH, status_code=202)
def huggingface(payload: HubPayload, registry: OpenRegistry) -> Outcome:
    """Deploy a watched repository's new commit. Send the secret as `X-Webhook-Secret`.

    Any other event is accepted and ignored, since the Hub sends many kinds.
    """
    moved = {each.ref: each.commit for each in payload.refs if payload.repo.type == "model"}
    submitted = [
        submit_commit(registry, settings, watched, commit, "webhook")
        for settings in map(load_cluster, cluster_names() if moved else ())
        for watched in settings.policy.watch
        if watched.model_repo.lower() == payload.repo.name.lower()
        and (
            commit := moved.get(f"refs/heads/{watched.model_revision}")
            or moved.get(f"refs/tags/{watched.model_revision}")
        )
    ]
    return Outcome(submission_ids=list(filter(None, submitted)))
