"""A cluster's whole configuration, as a cluster file or its blocks give it."""

from collections.abc import Iterator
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
    def _apply_local_defaults(cls, fields: Any) -> Any:
        if isinstance(fields, dict) and str(fields.get("kind", "local")).strip().lower() == "local":
            return merged({"policy": LOCAL_DEFAULTS}, fields)
        return fields

    @model_validator(mode="after")
    def _require_what_kserve_needs(self) -> Self:
        needs = {
            "a store whose url starts with s3://": not self.store.folder,
            "gpu.vendor, nvidia or amd": self.gpu.vendor != "none",
            "gpu.memory_gib": self.gpu.memory_gib > 0,
            "gpu.per_node": self.gpu.per_node > 0,
        }
        missing = [need for need, met in needs.items() if not met]
        if self.kind == "kserve" and missing:
            raise ValueError(f"a kserve cluster needs {'; '.join(missing)}")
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
