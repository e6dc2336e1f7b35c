"""Whether anything keeps other pods from calling the model servers.

Kubernetes accepts a NetworkPolicy even if nothing enforces it, and has no field that tells. So
this looks for the marks of the network plugins that do.
"""

from corral.basics.clock import Deadline
from corral.basics.errors import PermanentError
from corral.clusters.findings import Finding
from corral.clusters.kserve.access import uses_proxy
from corral.clusters.kserve.api import Api, Kind, Object

CHECK, NAME = "network policy", "corral-model-servers"
_POLICY = Kind("NetworkPolicy", "networkpolicies", "networking.k8s.io/v1")
_SEE = "See 'Who can call a model server' in docs/kubernetes.md."
_BY_API_GROUP = {
    "crd.projectcalico.org": "Calico",
    "cilium.io": "Cilium",
    "crd.antrea.io": "Antrea",
    "k8s.ovn.org": "OVN-Kubernetes",
    "kubeovn.io": "Kube-OVN",
}


def examine(api: Api, deadline: Deadline) -> Finding:
    if not api.get(_POLICY, NAME, deadline):
        raise PermanentError(
            f"{api.namespace} has no NetworkPolicy {NAME}, so any pod can call a model server.",
            "Run `kubectl apply -k ops/base`, with its namespace set to this cluster's.",
        )
    groups = [group["name"] for group in api.call("GET", "/apis", deadline)["groups"]]
    plugin = enforcer(groups, api.call("GET", "/api/v1/nodes", deadline)["items"])
    if not plugin:
        message = (
            f"No network plugin that is known to enforce {NAME} was found. "
            "Without one, any pod can call a model server."
        )
        fix = f"Turn on your cloud's network policies, or install Calico or Cilium. {_SEE}"
    else:
        message = f"{NAME} exists, and so does {plugin}, which enforces such policies."
        fix = ""
    if uses_proxy(api.settings) or api.settings.access == "ingress":
        way = "the API server" if uses_proxy(api.settings) else "your ingress"
        needed = f"Corral calls models through {way}, which an enforced policy must let in."
        fix = f"{fix} {needed}" if fix else f"{needed} {_SEE}"
    return Finding(check=CHECK, ok=True, message=message, fix=fix)


def enforcer(api_groups: list[str], nodes: list[Object]) -> str | None:
    for group in api_groups:
        if group in _BY_API_GROUP:
            return _BY_API_GROUP[group]
    # k3s has a controller built in, unless its servers were started without it.
    started = [node["metadata"].get("annotations", {}).get("k3s.io/node-args") for node in nodes]
    servers = [each for each in started if each and each.startswith('["server"')]
    is_on = servers and not any("--disable-network-policy" in each for each in servers)
    return "k3s's controller" if is_on else None
