"""The Hugging Face Hub's webhook."""

from contextlib import suppress

from fastapi import APIRouter
from pydantic import BaseModel, Field

from blocks.saved import cluster_names, load_cluster
from corral.basics.errors import RefusedError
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
    submitted = []
    for name in cluster_names() if moved else ():
        with suppress(RefusedError):  # An invalid block must not hold up the other clusters.
            settings = load_cluster(name)
            for watched in settings.policy.watch:
                refs = (f"refs/{kind}/{watched.model_revision}" for kind in ("heads", "tags"))
                commit = next(filter(None, map(moved.get, refs)), None)
                if commit and watched.model_repo.lower() == payload.repo.name.lower():
                    submitted.append(submit_commit(registry, settings, watched, commit, "webhook"))
    return Outcome(submission_ids=list(filter(None, submitted)))
