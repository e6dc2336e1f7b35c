"""Whether an engine that was up still answers."""

from contextlib import aclosing

from corral.basics.errors import TransientError, UnreachableError
from corral.clusters.cluster import ProbeResult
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
