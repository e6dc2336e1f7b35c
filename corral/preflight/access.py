"""With whose rights a submission's sources are read.

Weights and servers are shared by their content's hash. So that nobody is served what they could
not have fetched themselves, Preflight reads some of every file with the submitter's own rights.
"""

from pydantic import SecretStr

from corral.basics.threads import in_parallel
from corral.sources.factory import Sources
from corral.spec.address import parse_place
from corral.spec.settings.cluster import ClusterSettings
from corral.spec.settings.storage import NO_TOKEN
from corral.spec.weight_sets import WeightSet


def hub_token_for(
    settings: ClusterSettings, developer: str | None, own: SecretStr | None
) -> SecretStr | None:
    """The token to read with, or None for the cluster's. `developer` is None for an operator."""
    if own or developer is None or settings.policy.grant_of(developer).cluster_hub_token:
        return own
    return NO_TOKEN


def as_seen_by(
    settings: ClusterSettings, developer: str | None, own: SecretStr | None = None
) -> ClusterSettings:
    token, policy = hub_token_for(settings, developer, own), settings.policy
    hub = settings.hub.model_copy(update={"token": token or settings.hub.token})
    if developer is not None:
        roots = policy.grant_of(developer).source_roots
        policy = policy.model_copy(update={"source_roots": roots})
    return settings.model_copy(update={"hub": hub, "policy": policy})


def is_read_privately(weights: WeightSet, hub_token: SecretStr | None) -> bool:
    """Whether a developer reads them with a token or a grant. It is what `hub_token_for` gave."""
    return hub_token != NO_TOKEN or any(parse_place(each.repo) for each in weights.origins)


def require_readable(weights: WeightSet, sources: Sources) -> None:
    """A listing can name a hash without having the file. Each shard's header is read already."""
    origins = [origin for each in weights.stored_sets for origin in each.origins]
    unread = [
        (source, file.name)
        for source in map(sources.at, origins)
        for file in source.snapshot.files
        if not file.name.endswith(".safetensors")
    ]
    list(in_parallel(lambda each: each[0].read(each[1], length=1), unread))
