"""/metrics. What is read from the registry is the same on every replica; traffic is its own."""

import asyncio
from collections.abc import Iterator
from contextlib import suppress

import sqlalchemy as sa
from fastapi import APIRouter, Request, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    Metric,
    SummaryMetricFamily,
)

from corral.basics.errors import CorralError
from corral.basics.loop import in_thread
from corral.controller.losses import notice_deaths
from corral.registry.budget import gpus_taken
from corral.registry.registry import Registry
from corral.registry.schema import server_changes, stages, submissions
from corral.registry.server import Server
from corral_app.api.dependencies import OpenGateway

router = APIRouter(tags=["operations"])

PATIENCE_SECONDS = 5.0  # Prometheus gives a scrape 10.
_REGISTRY_UP = (
    b"# HELP corral_registry_up Whether the registry answered this scrape.\n"
    b"# TYPE corral_registry_up gauge\ncorral_registry_up %d\n"
)
_GAUGES = {
    ("corral_submissions", "Submissions by cluster and status."): sa.select(
        *submissions.c["cluster", "status"], sa.func.count()
    ).group_by(*submissions.c["cluster", "status"]),
    ("corral_cleanups_pending", "Submissions whose cleanup is not confirmed."): sa.select(
        submissions.c.cluster, sa.func.count().filter(submissions.c.cleanup_pending)
    ).group_by(submissions.c.cluster),
}
_SERVER_CHANGES = sa.select(server_changes.c.kind, sa.func.count()).group_by(server_changes.c.kind)
_STAGE_TIMES = (
    sa.select(
        *stages.c["name", "state"],
        sa.func.count().label("runs"),
        sa.func.sum(stages.c.seconds).label("seconds"),
    )
    .where(stages.c.seconds.is_not(None))
    .group_by(*stages.c["name", "state"])
)


class _Collector:
    def __init__(self, registry: Registry) -> None:
        self._registry = registry

    def collect(self) -> Iterator[Metric]:
        notice_deaths(self._registry)
        yield from _of_servers(self._registry.servers.in_use())
        with self._registry.database.reading() as connection:
            taken = GaugeMetricFamily(
                "corral_gpus_taken", "GPUs that servers hold.", labels=["cluster"]
            )
            for cluster, gpus in gpus_taken(connection).items():
                taken.add_metric([cluster], gpus)
            yield taken
            for (name, description), query in _GAUGES.items():
                result = connection.execute(query)
                gauge = GaugeMetricFamily(name, description, labels=list(result.keys())[:-1])
                for *labels, value in result:
                    gauge.add_metric(labels, value)
                yield gauge
            changes = CounterMetricFamily(
                "corral_server_changes", "Changes of servers' state or size.", labels=["kind"]
            )
            for kind, count in connection.execute(_SERVER_CHANGES):
                changes.add_metric([kind], count)
            yield changes
            times = SummaryMetricFamily(
                "corral_stage_seconds", "Time spent in stages.", labels=["stage", "state"]
            )
            for row in connection.execute(_STAGE_TIMES):
                times.add_metric([row.name, row.state], row.runs, row.seconds)
            yield times


def _of_servers(servers: list[Server]) -> Iterator[Metric]:
    labels = ["server", "cluster"]
    health = GaugeMetricFamily(
        "corral_server_health", "1 for the health last found.", labels=[*labels, "state"]
    )
    failures = GaugeMetricFamily(
        "corral_server_failed_probes", "Probes that it has failed in a row.", labels=labels
    )
    state = GaugeMetricFamily("corral_server_state", "1 for its state.", labels=[*labels, "state"])
    replicas = GaugeMetricFamily("corral_server_replicas", "How many it is to have.", labels=labels)
    for server in servers:
        state.add_metric([server.server_id, server.cluster, server.state], 1)
        replicas.add_metric([server.server_id, server.cluster], server.replicas)
        health.add_metric([server.server_id, server.cluster, server.health.state], 1)
        failures.add_metric([server.server_id, server.cluster], server.health.failures)
    yield from (state, replicas, health, failures)


class FleetMetrics:
    """Those from the registry, which are left out while it is down or hangs."""

    def __init__(self, registry: Registry) -> None:
        self._collector = _Collector(registry)
        self._reading: asyncio.Future[bytes] | None = None

    async def exposition(self) -> bytes:
        if self._reading is None or self._reading.done():  # So that hung readings do not pile up.
            self._reading = in_thread(self._read)
        with suppress(TimeoutError):
            if text := await asyncio.wait_for(asyncio.shield(self._reading), PATIENCE_SECONDS):
                return text + _REGISTRY_UP % 1
        return _REGISTRY_UP % 0

    def _read(self) -> bytes:
        with suppress(CorralError):
            return generate_latest(self._collector)
        return b""


@router.get("/metrics", response_class=Response)
async def metrics(request: Request, gateway: OpenGateway) -> Response:
    """Prometheus text. While the registry is down, it has only this process's own."""
    text = await request.app.state.fleet_metrics.exposition()
    return Response(text + gateway.meter.exposition(), media_type=CONTENT_TYPE_PLAIN_0_0_4)
