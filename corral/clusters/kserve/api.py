"""The Kubernetes API as plain JSON, with its errors turned into Corral's.

Corral polls and never watches. There is then no resource version to expire and no stream to
stall, and each answer is the whole present state.
"""

import json
import math
import os
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from pathlib import Path
from typing import Any

import urllib3

from corral.basics.clock import Clock, Deadline
from corral.basics.errors import PermanentError, RefusedError, TransientError
from corral.basics.redaction import conceal
from corral.basics.remedies import Command, Remedy
from corral.basics.retries import RetryableError, with_retries
from corral.spec.settings.kserve import KServeSettings

Object = dict[str, Any]

_TIMEOUT_SECONDS = 5, 40  # To connect, and to read: an admission webhook may take 30 s.
_ATTEMPTS = 5  # A few seconds of trouble. Longer outages are for the caller to judge.
_LONGEST_RETRY_AFTER_SECONDS = 30
_PASSING_STATUSES = 408, 410, 429
_STARTING_SECONDS = 60  # A server that has just started refuses all until it has read its roles.
_DOCTOR = Remedy("Run ", Command("doctor"), " with this cluster.")
RENDER = Remedy(
    "Correct the cluster's settings or template; ", Command("render"), " shows the result."
)


class ForbiddenError(PermanentError):
    """Corral's account lacks the right."""


@dataclass(frozen=True)
class Kind:
    name: str
    plural: str
    version: str = "v1"

    @property
    def root(self) -> str:
        return f"/apis/{self.version}" if "/" in self.version else f"/api/{self.version}"


JOB = Kind("Job", "jobs", "batch/v1")
SERVICE = Kind("InferenceService", "inferenceservices", "serving.kserve.io/v1beta1")
POD = Kind("Pod", "pods")
SECRET = Kind("Secret", "secrets")
EVENT = Kind("Event", "events")


def _sdk() -> Any:
    """Slow to import. Only its top is named: threads that import its parts can deadlock."""
    import kubernetes

    return kubernetes


def parse_quantity(quantity: str | int) -> Decimal:
    return Decimal(_sdk().utils.parse_quantity(quantity))


def runs_in_cluster(settings: KServeSettings) -> bool:
    return "KUBERNETES_SERVICE_HOST" in os.environ and not _kubeconfig(settings)


def other_contexts(settings: KServeSettings) -> list[str]:
    """The names of the kubeconfig's contexts, but for the one that `settings` lead to."""
    merger = _sdk().config.kube_config.KubeConfigMerger
    with suppress(Exception):  # Using it says what is wrong with it, without quoting a token.
        kubeconfig = merger(_kubeconfig(settings)).config.value
        usual = settings.context or kubeconfig.get("current-context")
        return [each["name"] for each in kubeconfig["contexts"] if each["name"] != usual]
    return []


class Api:
    """One namespace. Nothing is read, contacted or imported before the first request.

    Importing the client takes a second, which a fit or a rendering should not.
    """

    def __init__(self, settings: KServeSettings, namespace: str) -> None:
        self.settings = settings
        self.namespace = namespace
        self._unreachable_at = -math.inf

    def path(self, kind: Kind, name: str = "") -> str:
        return f"{kind.root}/namespaces/{self.namespace}/{kind.plural}/{name}".rstrip("/")

    def get(self, kind: Kind, name: str, deadline: Deadline) -> Object | None:
        return self.call("GET", self.path(kind, name), deadline, empty_on=(404,)) or None

    def find(self, kind: Kind, deadline: Deadline, **selectors: str) -> list[Object]:
        # With no `limit` the server sends all of them, so there is no page to lose.
        return list(self.call("GET", self.path(kind), deadline, None, (), **selectors)["items"])

    def create(self, kind: Kind, body: Object, deadline: Deadline, **query: str) -> Object | None:
        """None if the name is taken, which includes by an earlier try whose reply was lost."""
        query["fieldValidation"] = "Strict"
        return self.call("POST", self.path(kind), deadline, body, empty_on=(409,), **query) or None

    def delete(self, kind: Kind, found: Object, deadline: Deadline) -> None:
        """Delete this very object, not a successor by its name. It stays until its pods go."""
        metadata = found["metadata"]
        options = {"propagationPolicy": "Foreground", "preconditions": {"uid": metadata["uid"]}}
        self.call("DELETE", self.path(kind, metadata["name"]), deadline, options, (404, 409))

    def log(self, pod: str, deadline: Deadline, **query: str) -> list[str]:
        """The lines of a log. Empty for a container that has not started or is gone."""
        content = self._send("GET", self.path(POD, f"{pod}/log"), deadline, None, (400, 404), query)
        return content.decode(errors="replace").removesuffix("\n").split("\n") if content else []

    def call(
        self,
        method: str,
        path: str,
        deadline: Deadline,
        body: Object | None = None,
        empty_on: tuple[int, ...] = (),
        **query: str,
    ) -> Object:
        content = self._send(method, path, deadline, body, empty_on, query)
        try:
            return dict(json.loads(content or "{}"))
        except (ValueError, TypeError) as error:
            raise PermanentError(
                f"{self.configuration.host} does not answer as Kubernetes does.",
                "Check the server's address in the kubeconfig.",
            ) from error

    @cached_property
    def configuration(self) -> Any:
        config = _sdk().config
        configuration = _sdk().client.Configuration(retries=False)
        source = _kubeconfig(self.settings)
        remedy = "Set KUBECONFIG, or kserve.kubeconfig and kserve.context in the cluster file."
        if not source and not runs_in_cluster(self.settings):
            raise PermanentError("There is no kubeconfig, and this is not a pod.", remedy)
        try:
            if source:
                context = self.settings.context or None
                config.load_kube_config(source, context, configuration, persist_config=False)
            else:
                config.load_incluster_config(configuration)
        except Exception as error:
            # Other errors come from parsing, and may quote a line that holds a token.
            is_plain = isinstance(error, config.ConfigException | OSError)
            cause = str(error).rstrip(".") if is_plain else "it is not a valid kubeconfig"
            source = source or "this pod's service account"
            raise PermanentError(f"Cannot use {source}: {cause}.", remedy) from error
        return configuration

    @cached_property
    def _client(self) -> Any:
        return _sdk().client.ApiClient(self.configuration)

    def _send(
        self,
        method: str,
        path: str,
        deadline: Deadline,
        body: Object | None,
        empty_on: tuple[int, ...],
        query: dict[str, str],
    ) -> bytes:

        def attempt() -> bytes:
            response = self._exchange(method, path, body, query, deadline.clock)
            if response.status in empty_on:
                return b""
            if 200 <= response.status < 300:
                return bytes(response.data)
            is_starting = deadline.clock.monotonic() - self._unreachable_at < _STARTING_SECONDS
            raise _error_for(response, path, is_starting)

        return with_retries(attempt, deadline, quiet=True)  # `poll` tells of an outage, once.

    def _exchange(
        self, method: str, path: str, body: Object | None, query: dict[str, str], clock: Clock
    ) -> Any:
        content_type = "application/merge-patch+json" if method == "PATCH" else "application/json"
        request = self._client.param_serialize(
            method,
            path,
            query_params=list(query.items()),
            header_params={"Accept": "application/json, */*", "Content-Type": content_type},
            body=body,
            auth_settings=["BearerToken"],
        )
        conceal(request[2].get("authorization", "").removeprefix("Bearer "))  # It may rotate.
        place = f"The Kubernetes API at {self.configuration.host}"
        try:
            response = self._client.call_api(*request, _request_timeout=_TIMEOUT_SECONDS)
            response.read()
        except (_sdk().client.ApiException, urllib3.exceptions.HTTPError) as error:
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                raise PermanentError(
                    f"{place} has a certificate that the kubeconfig does not trust.",
                    "Get a fresh kubeconfig for this cluster.",
                ) from error
            self._unreachable_at = clock.monotonic()
            cause = getattr(error.__cause__, "strerror", None) or type(error).__name__
            failure = TransientError(f"{place} cannot be reached ({cause}).", _DOCTOR)
            raise RetryableError(failure, _ATTEMPTS) from error
        return response


def _kubeconfig(settings: KServeSettings) -> str:
    default = Path.home() / ".kube" / "config"
    named = settings.kubeconfig or os.environ.get("KUBECONFIG")
    return named or (str(default) if os.access(default, os.R_OK) else "")


def _error_for(response: Any, path: str, is_starting: bool) -> Exception:
    """Uses only the message of a Status. Headers and a proxy's page may hold cookies."""
    try:
        reason = json.loads(response.data)["message"].rstrip(".")[:2000]
    except (ValueError, LookupError, TypeError, AttributeError):
        reason = "no reason given"
    status, retry_after = response.status, response.headers.get("Retry-After", "")
    message = f"The Kubernetes API answered {status}: {reason}."
    if status >= 500 or status in _PASSING_STATUSES or (is_starting and status in (401, 403)):
        failure = TransientError(message, "Try again, and check the control plane if it lasts.")
        wait_seconds = int(retry_after) if retry_after.isdecimal() else 0
        return RetryableError(failure, _ATTEMPTS, min(wait_seconds, _LONGEST_RETRY_AFTER_SECONDS))
    if status == 401:
        return PermanentError(message, "Renew the credentials in the kubeconfig.")
    if status == 403 and " cannot " in reason and "User " in reason:
        return ForbiddenError(message, "Apply ops/base, and use its `corral` service account.")
    if status == 404 and reason.startswith("namespaces"):
        return PermanentError(message, "Apply ops/base, or correct the cluster's namespace.")
    if status == 404 and path.startswith(SERVICE.root):
        return PermanentError("The cluster has no InferenceService resource.", "Install KServe.")
    return RefusedError(message, RENDER)
