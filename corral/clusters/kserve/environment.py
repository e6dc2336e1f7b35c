"""What each container is told of the store, the Hub and the way to them. No secret is a value."""

import os

from corral.clusters.kserve.api import Object
from corral.engines.launch import LaunchSpec
from corral.spec.settings.cluster import ClusterSettings
from corral.spec.settings.kserve import KServeSettings, as_mapping

S3_KEYS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")
_SCRATCH = {"HOME": "/scratch", "TMPDIR": "/scratch"}
_CA_FOLDER, _CA_KEY = "/etc/corral-ca", "ca.crt"
_IDENTITY_AGENTS = ("169.254.169.254", "169.254.170.23")  # On the node, where no proxy leads.


def for_uploader(settings: ClusterSettings, needs_token: bool) -> list[Object]:
    kserve, hub = settings.kserve, settings.hub.endpoint or os.environ.get("HF_ENDPOINT", "")
    return [
        *_literals(_SCRATCH | _for_transfers(settings) | {"HF_ENDPOINT": hub}),
        *_references(kserve.store_secret, S3_KEYS),
        *_references(kserve.hub_secret, ("HF_TOKEN",), optional=not needs_token),
    ]


def for_fetch(settings: ClusterSettings) -> list[Object]:
    keys = _references(settings.kserve.reader_secret, S3_KEYS)
    return [*_literals(_for_transfers(settings)), *keys]


def for_engine(launch: LaunchSpec, kserve: KServeSettings) -> list[Object]:
    # torch asks for the user's name, which the image may not have for this id.
    literals = _SCRATCH | {"USER": "vllm"} | launch.environment | as_mapping(kserve.environment)
    keys = _references(kserve.reader_secret, S3_KEYS) if kserve.streams else []
    return [*_literals(literals), *keys]


def ca_of(kserve: KServeSettings) -> Object | None:
    """The `volume` and the `mount` that put the certificates where these variables say."""
    source = {"name": kserve.ca_config_map, "items": [{"key": _CA_KEY, "path": _CA_KEY}]}
    mount = {"name": "ca", "mountPath": _CA_FOLDER, "readOnly": True}
    volume = {"name": "ca", "configMap": source}
    return {"volume": volume, "mount": mount} if kserve.ca_config_map else None


def _store_endpoint(settings: ClusterSettings) -> str:
    """Empty for AWS itself."""
    inherited = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL", "")
    return settings.store.endpoint or inherited.rstrip("/")


def uses_virtual_buckets(settings: ClusterSettings) -> bool:
    if settings.store.addressing == "auto":
        return not _store_endpoint(settings)
    return settings.store.addressing == "virtual"


def _for_transfers(settings: ClusterSettings) -> dict[str, str]:
    kserve = settings.kserve
    variables = store_variables(settings) | {"PYTHONUNBUFFERED": "1"}
    if kserve.proxy_url:
        variables |= dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY"), kserve.proxy_url)
        variables["NO_PROXY"] = ",".join([*kserve.no_proxy, *_IDENTITY_AGENTS])
    return variables


def store_variables(settings: ClusterSettings) -> dict[str, str]:
    """A pod inherits nothing, so it is told what this process takes from its environment."""
    regions = settings.store.region, *map(os.environ.get, ("AWS_REGION", "AWS_DEFAULT_REGION"))
    region = next(filter(None, regions), "")
    ca_path = settings.kserve.ca_config_map and f"{_CA_FOLDER}/{_CA_KEY}"
    trust = dict.fromkeys(("SSL_CERT_FILE", "AWS_CA_BUNDLE"), ca_path)
    return {"AWS_ENDPOINT_URL": _store_endpoint(settings), "AWS_DEFAULT_REGION": region, **trust}


def _literals(variables: dict[str, str]) -> list[Object]:
    return [{"name": name, "value": value} for name, value in variables.items() if value]


def _references(secret: str, keys: tuple[str, ...], optional: bool = False) -> list[Object]:
    source = {"name": secret, "optional": True} if optional else {"name": secret}
    return [
        {"name": key, "valueFrom": {"secretKeyRef": {**source, "key": key}}}
        for key in keys
        if secret
    ]
