"""What a service's pods say of its health."""

from datetime import UTC, datetime

from corral.clusters.cluster import ProbeResult
from corral.clusters.kserve import diagnosis
from corral.clusters.kserve.api import Object


def probe_pods(pods: list[Object], start_seconds: float) -> ProbeResult | None:
    """Why no pod is ready, if none is. Lacking a node, an image or weights is not failing."""
    pods = [pod for pod in pods if diagnosis.is_live(pod)]
    if any(map(diagnosis.is_ready, pods)):
        return None
    for pod in pods:
        problem = diagnosis.server_problem(pod)
        if problem and problem.container == diagnosis.SERVER:
            return ProbeResult(state="failing", message=problem.cause)
        since = diagnosis.running_since(pod)
        if since and (datetime.now(UTC) - since).total_seconds() > start_seconds:
            message = f"Pod {pod['metadata']['name']} runs, and is not ready."
            return ProbeResult(state="failing", message=message)
    subject = diagnosis.progress(pods[0]) if pods else "a pod"
    return ProbeResult(state="starting", message=f"Waiting for {subject}.")
