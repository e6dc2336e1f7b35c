"""`corral stage` as a cluster runs it: what goes in, and how to read what comes out."""

import json
import os
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from pydantic import SecretStr

from corral.basics.errors import CorralError, Failure
from corral.basics.redaction import without_secrets
from corral.spec.plan import Plan
from corral.spec.settings.cluster import ClusterSettings
from corral.spec.settings.storage import StoreSettings


def stage_arguments(plan: Plan, store: StoreSettings) -> list[str]:
    """What follows `corral`. It holds no secret."""
    weights = plan.weights
    options = {
        "revision": weights.commit,
        "base": weights.merge and weights.merge.base_repo,
        "base-revision": weights.merge and weights.merge.base_commit,
        "quantization": weights.recipe.mode if weights.recipe else "none",
        "installation": plan.owner.installation,
        "digest": weights.digest,
        "store": store.folder or store.url,
        "endpoint": store.endpoint,
        "region": store.region,
        "addressing": store.addressing,
        "buffer-mib": store.buffer_mib,
        "processes": store.processes,
    }
    flags = [f"--{name}={value}" for name, value in options.items() if value]
    return ["stage", weights.repo, *flags, "--json"]


def stage_environment(
    settings: ClusterSettings, hub_token: SecretStr | None = None
) -> dict[str, str]:
    """A child's whole environment. Its only secrets are for the Hub, the store and a proxy."""
    variables = {
        "HF_ENDPOINT": settings.hub.endpoint,
        "HF_TOKEN": (hub_token or settings.hub.token).get_secret_value(),
        "AWS_ACCESS_KEY_ID": settings.store.access_key_id.get_secret_value(),
        "AWS_SECRET_ACCESS_KEY": settings.store.secret_access_key.get_secret_value(),
    }
    variables = {name: value for name, value in variables.items() if value}
    if settings.store.access_key_id:
        variables["AWS_SESSION_TOKEN"] = ""  # One in our environment belongs to another key.
    return without_secrets(os.environ, but="(?i)(HF|AWS)_.*|.*_PROXY") | variables


def document_in(line: str) -> dict[str, Any] | None:
    """The result, error or progress that the uploader gave as JSON at the end of this line."""
    _, brace, rest = line.partition("{")
    with suppress(ValueError, RecursionError):
        document: dict[str, Any] = json.loads(brace + rest)
        if document.keys() & {"error", "bytes_total", "percent"}:
            return document
    return None


def failure_in(lines: Sequence[str]) -> CorralError | None:
    """The own error of `stage` or `fetch`, from its merged output."""
    for line in reversed(lines):
        with suppress(KeyError, ValueError):
            return Failure.read((document_in(line) or {})["error"]).to_error()
    return None
