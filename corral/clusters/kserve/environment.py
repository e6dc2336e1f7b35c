"""What each container is told of the store, the Hub and the way to them. No secret is a value."""

import os

from corral.clusters.kserve.api import Object
from corral.spec.plan import Plan
from corral.spec.settings.cluster import ClusterSettings
from corral.spec.settings.kserve import KServeSettings, as_mapping
from corral.spec.settings.replies import MAX_STOPPING_WORDS

S3_KEYS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")
_SCRATCH = {"HOME": "/scratch", "TMPDIR": "/scratch"}
_CA_FOLDER, _CA_KEY = "/etc/corral-ca", "ca.crt"
_IDENTITY_AGENTS = ("169.254.169.254", "169.254.170.23")  # On the node, where no proxy leads.
_STREAMER_THREADS = 32  # The best that its makers measured. Its default is 8.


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


def for_engine(plan: Plan, settings: ClusterSettings) -> list[Object]:
    kserve, references = settings.kserve, []
    # torch asks for the user's name, which the image may not have for this id.
    literals = {**_SCRATCH, "USER": "vllm", "HF_HUB_OFFLINE": "1", "VLLM_NO_USAGE_STATS": "1"}
    literals["VLLM_MAX_STOP_STRINGS"] = str(2 * MAX_STOPPING_WORDS)  # Its own and a request's.
    if kserve.streams:
        # Unless it is capped, each GPU's buffer takes up to 40 GB. It must hold the largest tensor.
        buffer_bytes = max(2**30, plan.weights.largest_file_bytes)
        literals |= _store_variables(settings) | _ca_variables(kserve)
        literals |= {
            "RUNAI_STREAMER_S3_USE_VIRTUAL_ADDRESSING": f"{_uses_virtual_buckets(settings):d}",
            "RUNAI_STREAMER_CONCURRENCY": str(_STREAMER_THREADS),
            "RUNAI_STREAMER_MEMORY_LIMIT": str(buffer_bytes),
        }
        references = _references(kserve.reader_secret, S3_KEYS)
    return [*_literals(literals | as_mapping(kserve.environment)), *references]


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


def _uses_virtual_buckets(settings: ClusterSettings) -> bool:
    if settings.store.addressing == "auto":
        return not _store_endpoint(settings)
    return settings.store.addressing == "virtual"


def _for_transfers(settings: ClusterSettings) -> dict[str, str]:
    kserve = settings.kserve
    variables = _store_variables(settings) | _ca_variables(kserve) | {"PYTHONUNBUFFERED": "1"}
    if kserve.proxy_url:
        variables |= dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY"), kserve.proxy_url)
        variables["NO_PROXY"] = ",".join([*kserve.no_proxy, *_IDENTITY_AGENTS])
    return variables


def _store_variables(settings: ClusterSettings) -> dict[str, str]:
    """A pod inherits nothing, so it is told what this process takes from its environment."""
    regions = settings.store.region, *map(os.environ.get, ("AWS_REGION", "AWS_DEFAULT_REGION"))
    region = next(filter(None, regions), "")
    return {"AWS_ENDPOINT_URL": _store_endpoint(settings), "AWS_DEFAULT_REGION": region}


def _ca_variables(kserve: KServeSettings) -> dict[str, str]:
    path = kserve.ca_config_map and f"{_CA_FOLDER}/{_CA_KEY}"
    return dict.fromkeys(("SSL_CERT_FILE", "AWS_CA_BUNDLE"), path)


def _literals(variables: dict[str, str]) -> list[Object]:
    return [{"name": name, "value": value} for name, value in variables.items() if value]


def _references(secret: str, keys: tuple[str, ...], optional: bool = False) -> list[Object]:
    source = {"name": secret, "optional": True} if optional else {"name": secret}
    return [
        {"name": key, "valueFrom": {"secretKeyRef": {**source, "key": key}}}
        for key in keys
        if secret
    ]
