"""Testing a Kubernetes cluster's set-up, changing nothing."""

from base64 import b64decode
from collections.abc import Callable
from functools import partial

from pydantic import SecretStr

from corral.basics.clock import Deadline
from corral.basics.errors import CorralError, PermanentError, TransientError
from corral.clusters.findings import CHECK_SECONDS, Finding, bucket_exists, finding, has_hub_token
from corral.clusters.kserve import gpu_nodes, manifests, network
from corral.clusters.kserve.access import uses_proxy
from corral.clusters.kserve.api import SECRET, SERVICE, Api, Kind, Object
from corral.clusters.kserve.environment import S3_KEYS
from corral.spec.ids import MAX_LENGTH
from corral.spec.settings.cluster import ClusterSettings

_ACCOUNT = Kind("ServiceAccount", "serviceaccounts")
_APPLY = "Run `kubectl apply -k ops/base`, with its namespace set to this cluster's."
_PERMISSIONS = (
    *((verb, "batch", "jobs") for verb in ("create", "get", "list", "delete")),
    *((verb, "serving.kserve.io", SERVICE.plural) for verb in ("create", "get", "list", "delete")),
    ("patch", "serving.kserve.io", SERVICE.plural),
    *((verb, "", "pods") for verb in ("create", "list", "patch", "delete")),
    ("get", "", "pods/log"),
    ("list", "", "events"),
    ("get", "", "namespaces"),
)

Check = Callable[[Api, ClusterSettings, Deadline], str]


def examine(api: Api, settings: ClusterSettings) -> list[Finding]:
    def run(name: str, check: Check) -> Finding:
        return finding(name, partial(check, api, settings, Deadline(CHECK_SECONDS)))

    if not (access := run("API access", _access)).ok:
        return [access]
    checks: dict[str, Check] = {
        "permissions": _permissions,
        "KServe": _kserve,
        "namespace": _namespace,
        "GPU nodes": _gpu_nodes,
        "uploader's keys": partial(_store_keys, api.settings.store_secret, "corral-uploader"),
        "servers' keys": partial(_store_keys, api.settings.reader_secret, "corral-model"),
        "Hub token": _hub_secret,
    }
    return [access, *(run(name, check) for name, check in checks.items()), _network(api)]


def _network(api: Api) -> Finding:
    try:
        return network.examine(api, Deadline(CHECK_SECONDS))
    except CorralError as error:
        return Finding(check=network.CHECK, ok=False, message=error.message, fix=error.remedy)


def _access(api: Api, settings: ClusterSettings, deadline: Deadline) -> str:
    path = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
    try:
        user = api.call("POST", path, deadline, {"kind": "SelfSubjectReview"})["status"]["userInfo"]
    except TransientError as error:
        raise PermanentError(error.message, "Check the kubeconfig and the network.") from error
    return f"{api.configuration.host} knows Corral as {user['username']}."


def _permissions(api: Api, settings: ClusterSettings, deadline: Deadline) -> str:
    def is_allowed(verb: str, group: str, what: str) -> bool:
        resource, _, subresource = what.partition("/")
        asked = {"verb": verb, "group": group, "resource": resource, "subresource": subresource}
        review = {"spec": {"resourceAttributes": {"namespace": api.namespace, **asked}}}
        path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
        return bool(api.call("POST", path, deadline, review)["status"]["allowed"])

    proxy = [(verb, "", f"{to}/proxy") for to in ("services", "pods") for verb in ("create", "get")]
    needed = [*_PERMISSIONS, *(proxy if uses_proxy(api.settings) else ())]
    if missing := [f"{need[0]} {need[2]}" for need in needed if not is_allowed(*need)]:
        raise PermanentError(f"In {api.namespace}, Corral may not {', '.join(missing)}.", _APPLY)
    return f"Corral has all {len(needed)} that it needs in {api.namespace}."


def _kserve(api: Api, settings: ClusterSettings, deadline: Deadline) -> str:
    served = api.call("GET", SERVICE.root, deadline, empty_on=(404,)).get("resources", [])
    if not any(resource["name"] == SERVICE.plural for resource in served):
        raise PermanentError("The cluster has no InferenceService resource.", "Install KServe.")
    return f"The cluster serves {SERVICE.version}."


def _namespace(api: Api, settings: ClusterSettings, deadline: Deadline) -> str:
    if manifests.longest_name(api.namespace) < MAX_LENGTH:
        raise PermanentError(
            f"{api.namespace} leaves KServe too little room for the names of services.",
            "Use a namespace of at most 20 characters.",
        )
    accounts = "corral-uploader", "corral-model"
    if missing := [name for name in accounts if not api.get(_ACCOUNT, name, deadline)]:
        raise PermanentError(f"{api.namespace} has no account {' or '.join(missing)}.", _APPLY)
    return f"{api.namespace} has the accounts {' and '.join(accounts)}."


def _gpu_nodes(api: Api, settings: ClusterSettings, deadline: Deadline) -> str:
    nodes = gpu_nodes.usable(api, settings, deadline)
    gpus = sum(gpu_nodes.gpus_of(node, settings) for node in nodes)
    drivers = gpu_nodes.require_driver(nodes, settings)
    return f"{gpus} {manifests.gpu_resource(settings)} on {len(nodes)} of the nodes. {drivers}"


def _hub_secret(api: Api, settings: ClusterSettings, deadline: Deadline) -> str:
    name = api.settings.hub_secret
    if not name or not (has_hub_token(settings.hub) or api.get(SECRET, name, deadline)):
        return "The uploader has none, so it can fetch only public models."
    # Preflight would otherwise let in a private model that the uploader cannot read.
    _require_secret(api, name, ("HF_TOKEN",), deadline)
    return f"The Secret {name} has HF_TOKEN."


def _store_keys(
    name: str, account: str, api: Api, settings: ClusterSettings, deadline: Deadline
) -> str:
    if not name:
        return f"Left to the workload identity of {account}, which is not tested."
    secret = _require_secret(api, name, S3_KEYS, deadline)
    values = [b64decode(secret["data"][key]).decode(errors="replace") for key in S3_KEYS]
    if not all(value.isprintable() for value in values):
        raise PermanentError(
            f"A key in {name} holds a line break.", "Create it again, with --from-literal."
        )
    keys = dict(zip(("access_key_id", "secret_access_key"), map(SecretStr, values), strict=True))
    try:
        bucket_exists(settings.store.model_copy(update=keys))
    except PermanentError as error:
        remedy = f"Put keys in {name} that may list the bucket."
        raise PermanentError(error.message, remedy) from error
    return f"The store accepts the keys in {name}."


def _require_secret(api: Api, name: str, keys: tuple[str, ...], deadline: Deadline) -> Object:
    secret = api.get(SECRET, name, deadline) or {}
    if missing := [key for key in keys if not secret.get("data", {}).get(key)]:
        literals = " ".join(f"--from-literal={key}=..." for key in keys)
        delete = f"kubectl -n {api.namespace} delete secret {name}; " if secret else ""
        raise PermanentError(
            f"The Secret {name} {f'lacks {missing[0]}' if secret else 'does not exist'}.",
            f"{delete}kubectl -n {api.namespace} create secret generic {name} {literals}",
        )
    return secret
