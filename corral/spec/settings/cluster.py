"""A cluster's whole configuration, as a cluster file or its blocks give it."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Field, SecretStr, model_validator

from corral.basics.documents import merged, read_document, validate
from corral.basics.errors import RefusedError
from corral.basics.values import ANY_CASE, Value
from corral.spec.settings.checks import LOCAL_DEFAULTS
from corral.spec.settings.hardware import Gpu, LocalSettings
from corral.spec.settings.kserve import KServeSettings
from corral.spec.settings.policy import Policy
from corral.spec.settings.storage import HubSettings, StoreSettings

_DNS_LABEL = r"^[a-z0-9]([a-z0-9-]*[a-z0-9])?$"

# What a kind of cluster lays under its policy, and what it cannot do without.
_POLICY_DEFAULTS = {"local": LOCAL_DEFAULTS}
_NEEDS: dict[str, dict[str, Callable[["ClusterSettings"], bool]]] = {
    "kserve": {
        "a store whose url starts with s3://": lambda it: not it.store.folder,
        "gpu.vendor, nvidia or amd": lambda it: it.gpu.vendor != "none",
        "gpu.memory_gib": lambda it: it.gpu.memory_gib > 0,
        "gpu.per_node": lambda it: it.gpu.per_node > 0,
    }
}


class Compute(Value):
    """Where models run."""

    kind: Annotated[Literal["local", "kserve"], ANY_CASE] = "local"
    namespace: str = Field("default", max_length=63, pattern=_DNS_LABEL)
    """The Kubernetes namespace of a `kserve` cluster's Jobs and services."""
    gpu: Gpu = Gpu()
    gpu_budget: int = Field(0, ge=0)
    """The most GPUs that models may hold at once; further submissions wait. 0 means no limit."""
    share_servers: bool = True
    """Let submissions with the same weights and engine settings use one server."""
    local: LocalSettings = LocalSettings()
    kserve: KServeSettings = KServeSettings()


class ClusterSettings(Compute):
    name: str = Field(max_length=40, pattern=_DNS_LABEL)
    hub: HubSettings = HubSettings()
    store: StoreSettings = StoreSettings()
    policy: Policy = Policy()

    @model_validator(mode="before")
    @classmethod
    def _apply_defaults_of_kind(cls, fields: Any) -> Any:
        if not isinstance(fields, dict):
            return fields
        kind = str(fields.get("kind", "local")).strip().lower()
        return merged({"policy": _POLICY_DEFAULTS.get(kind, {})}, fields)

    @model_validator(mode="after")
    def _require_what_its_kind_needs(self) -> Self:
        if missing := [need for need, has in _NEEDS.get(self.kind, {}).items() if not has(self)]:
            raise ValueError(f"a {self.kind} cluster needs {'; '.join(missing)}")
        return self


def read_cluster_file(path: Path) -> ClusterSettings:
    settings = validate(ClusterSettings, read_document(path), path)
    if secrets := [".".join(location) for location, _ in secrets_in(settings)]:
        raise RefusedError(
            f"{path} holds secrets ({', '.join(secrets)}), and a cluster file must not.",
            "Remove them. Set HF_TOKEN and AWS_* in the environment, or enter them in the blocks.",
        )
    return settings


def secrets_in(settings: BaseModel) -> Iterator[tuple[tuple[str, ...], SecretStr]]:
    """Each secret that is set, with the keys that lead to it."""
    for key, value in settings:
        if isinstance(value, SecretStr) and value.get_secret_value():
            yield (key,), value
        elif isinstance(value, BaseModel):
            yield from (((key, *location), secret) for location, secret in secrets_in(value))


LOCAL = ClusterSettings(name="local")
"""The built-in cluster: this machine, and a folder in CORRAL_HOME."""
