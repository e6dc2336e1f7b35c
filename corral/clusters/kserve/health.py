"""Whether a service that was up still answers."""

from contextlib import aclosing
from datetime import UTC, datetime

from corral.basics.errors import TransientError, UnreachableError
from corral.clusters.cluster import ProbeResult
from corral.clusters.kserve import diagnosis
from corral.clusters.kserve.api import Object
from corral.engines.engine import EngineClient

_METRICS_SECONDS = 5


async def probe_engine(client: EngineClient, timeout_seconds: float) -> ProbeResult:
    """Ask for a completion, and close the client. A server whose counters rise is only busy."""
    async with aclosing(client):
        before = await client.tokens_generated(min(_METRICS_SECONDS, timeout_seconds))
        try:
            await client.ping(timeout_seconds)
        except UnreachableError as error:
            return ProbeResult(state="unreachable", message=error.message)
        except TransientError as error:
            if before is None:
                return ProbeResult(state="silent", message=error.message)
            is_busy = await client.tokens_generated(_METRICS_SECONDS) not in (None, before)
            return ProbeResult(state="busy" if is_busy else "failing", message=error.message)
    return ProbeResult(state="healthy")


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
