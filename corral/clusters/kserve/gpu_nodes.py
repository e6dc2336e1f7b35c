"""Whether the cluster has nodes on which a model server could start."""

from corral.basics.clock import Deadline
from corral.basics.errors import PermanentError
from corral.clusters.kserve import manifests
from corral.clusters.kserve.api import Api, Object, parse_quantity
from corral.clusters.kserve.diagnosis import is_ready
from corral.spec.settings.cluster import ClusterSettings
from corral.spec.settings.kserve import KServeSettings, as_mapping

OLDEST_NVIDIA_DRIVER = 580  # The pinned image is built with CUDA 13.
# What each vendor's GPU operator may put on a node. NVIDIA's second is the older spelling.
_DRIVER_LABELS = {
    "nvidia": ("nvidia.com/cuda.driver-version.major", "nvidia.com/cuda.driver.major"),
    "amd": ("amd.com/gpu.driver-version", "beta.amd.com/gpu.driver-version"),
}
_COMPATIBILITY = "VLLM_ENABLE_CUDA_COMPATIBILITY"


def usable(api: Api, settings: ClusterSettings, deadline: Deadline) -> list[Object]:
    resource, labels = manifests.gpu_resource(settings), manifests.node_selector(settings)

    def taints(node: Object) -> set[str]:
        all_taints = node["spec"].get("taints", [])
        keys = {taint["key"] for taint in all_taints if taint["effect"] != "PreferNoSchedule"}
        return keys - set(manifests.tolerations(settings))

    nodes = api.call("GET", "/api/v1/nodes", deadline)["items"]
    nodes = [node for node in nodes if gpus_of(node, settings) and is_ready(node)]
    if not nodes:
        raise PermanentError(
            f"No ready node offers {resource}.",
            "Check gpu.vendor, and install its GPU operator. Ignore this if nodes start on demand.",
        )
    nodes = [node for node in nodes if labels.items() <= _labels(node).items()]
    if not nodes:
        wanted = ",".join(f"{key}={value}" for key, value in labels.items())
        raise PermanentError(
            f"No node with {resource} has the labels {wanted}.",
            "Set kserve.node_selector to labels that the GPU nodes have.",
        )
    if not (open_nodes := [node for node in nodes if not taints(node)]):
        raise PermanentError(
            f"The GPU nodes have the taint {', '.join(sorted(taints(nodes[0])))}.",
            "Add it to kserve.tolerations.",
        )
    if (most := max(gpus_of(node, settings) for node in open_nodes)) < settings.gpu.per_node:
        raise PermanentError(f"No node has more than {most} GPUs.", f"Set gpu.per_node to {most}.")
    return open_nodes


def gpus_of(node: Object, settings: ClusterSettings) -> int:
    offered = node["status"].get("allocatable", {})
    return int(parse_quantity(offered.get(manifests.gpu_resource(settings), 0)))


def require_driver(nodes: list[Object], settings: ClusterSettings) -> str:
    """Says what the labels give. One old driver is too many, since a pod may land on it."""
    drivers = {
        node["metadata"]["name"]: _labels(node)[label]
        for node in nodes
        for label in _DRIVER_LABELS[settings.gpu.vendor]
        if label in _labels(node)
    }
    if not drivers:
        return "Their labels do not give the driver."
    oldest = _oldest_driver(settings)
    for node, driver in drivers.items():
        if driver.isdecimal() and int(driver) < oldest:
            raise PermanentError(
                f"The node {node} has driver {driver}, and {settings.kserve.nvidia_image} needs "
                f"{oldest} or later.",
                "Upgrade the driver, or set kserve.nvidia_image to a build for an older CUDA. On "
                f"data-centre GPUs, {_COMPATIBILITY}=1 in kserve.environment may do.",
            )
    return f"Driver: {', '.join(sorted(set(drivers.values())))}."


def _oldest_driver(settings: ClusterSettings) -> int:
    """0 if it is not known. A mirror's copy of the pinned image has the same tag."""
    tag = KServeSettings().nvidia_image.rpartition(":")[2]
    is_pinned = settings.kserve.nvidia_image.partition("@")[0].endswith(f":{tag}")
    is_excused = as_mapping(settings.kserve.environment).get(_COMPATIBILITY) == "1"
    is_known = settings.gpu.vendor == "nvidia" and is_pinned and not is_excused
    return OLDEST_NVIDIA_DRIVER if is_known else 0


def _labels(node: Object) -> dict[str, str]:
    return dict(node["metadata"].get("labels", {}))
