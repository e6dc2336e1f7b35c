"""`corral fetch-adapters`: the container beside a model server that takes live adapters."""

import logging
import signal
import sys
from contextlib import aclosing

from corral.basics.clock import Deadline
from corral.basics.errors import CorralError
from corral.basics.loop import blocking
from corral.engines.json_requests import Connection
from corral.engines.vllm.adapter_client import AdapterClient
from corral.weights.adapter_cache import AdapterCache
from corral.weights.stored import StoredSet
from corral_app.commands.transfers import NO_OPTIONS, BucketOptions

POLL_SECONDS = 1

log = logging.getLogger("corral.weights")


def fetch_adapters(
    *, store: str, installation: str, digest: str, port: int, bucket: BucketOptions = NO_OPTIONS
) -> None:
    """Keep a copy of a base's live adapters, until stopped. Corral runs this in a server's pod.

    Args:
        store: The bucket, as s3://bucket/prefix.
        installation: The installation whose sets these are.
        digest: The base's.
        port: Where vLLM listens on this machine. It is told before an adapter's files go.
    """

    async def unload(adapter: StoredSet) -> None:
        client = AdapterClient(Connection(f"http://127.0.0.1:{port}"), adapter.local_path)
        async with aclosing(client):
            await client.unload()

    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    cache = AdapterCache(StoredSet(bucket.settings(url=store), installation, digest), Deadline())
    while True:
        try:
            cache.mirror(lambda adapter: blocking(unload(adapter)))
        except CorralError as error:  # Its end would take the pod out of service.
            log.warning("%s", error.message)
        cache.deadline.sleep(POLL_SECONDS, "new adapters")
