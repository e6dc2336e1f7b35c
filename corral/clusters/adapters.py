"""The first and the last thing that is asked of a live adapter. Only vLLM has them."""

from contextlib import aclosing

from corral.basics.loop import blocking
from corral.clusters.cluster import Cluster
from corral.engines.engine import Endpoint
from corral.engines.vllm.adapter_client import AdapterClient
from corral.engines.vllm.client import VllmClient


def prove_adapter(cluster: Cluster, endpoint: Endpoint) -> None:
    """Load it, and raise unless it is in effect."""

    async def prove() -> None:
        assert isinstance(adapter, AdapterClient) and isinstance(base, VllmClient)
        async with aclosing(adapter), aclosing(base):
            await adapter.require_effect(base)

    adapter, base = cluster.client(endpoint), cluster.client(endpoint.replace(adapter=""))
    blocking(prove())


def unload_adapter(cluster: Cluster, endpoint: Endpoint) -> None:
    async def unload() -> None:
        assert isinstance(adapter, AdapterClient)
        async with aclosing(adapter):
            await adapter.unload()

    adapter = cluster.client(endpoint)
    blocking(unload())
