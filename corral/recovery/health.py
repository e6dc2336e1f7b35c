"""Whether each server still answers, and what follows if it does not."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from corral.basics.errors import CorralError
from corral.basics.threads import in_parallel
from corral.clusters.cluster import ProbeResult
from corral.clusters.factory import open_cluster
from corral.registry.places import serving_at_known_places
from corral.registry.registry import Registry
from corral.registry.schema import now
from corral.registry.server import Health, Server

PROBES_AT_ONCE = 64


def examine_servers(registry: Registry) -> list[Server]:
    """Those that serve a deployed model, each with its health as it is now. Nothing is saved."""
    policies = registry.clusters.policies()
    servers = [
        each
        for each in serving_at_known_places(registry)
        if not registry.servers.is_locked(each.server_id)
    ]

    def probe(server: Server) -> ProbeResult:
        assert server.address
        seconds = policies[server.cluster].reconcile.probe_seconds
        try:
            cluster = open_cluster(server.snapshot.settings)
            return cluster.probe(server.owner, server.address, seconds)
        except CorralError as error:
            return ProbeResult(state="unreachable", message=error.message)

    began_at = now()
    results = list(in_parallel(probe, servers, PROBES_AT_ONCE))
    # As they are afterwards, since a reply that someone else got meanwhile counts too.
    servers = [registry.servers.get(each.server_id) for each in servers]
    return list(assessed(servers, results, began_at))


def assessed(
    servers: Sequence[Server], results: Sequence[ProbeResult], at: datetime
) -> Iterator[Server]:
    for server, result in zip(servers, results, strict=True):
        nearby = [
            it for each, it in zip(servers, results, strict=True) if each.cluster == server.cluster
        ]
        is_cut_off = len(nearby) > 1 and all(it.state in ("silent", "unreachable") for it in nearby)
        yield server.model_copy(update={"health": _next(server, result, is_cut_off, at)})


def _next(server: Server, result: ProbeResult, is_cut_off: bool, at: datetime) -> Health:
    before, state, message = server.health, result.state, result.message
    if state == "silent" and is_cut_off:
        state, message = "unreachable", "No server of this cluster answers. Check the network."
    elif state in ("silent", "failing"):
        has_replied = server.used_at and server.used_at > (before.checked_at or at)
        state = "busy" if has_replied else "failing"
    if state in ("healthy", "busy"):
        before = Health()
    failures = before.failures + (state == "failing")
    found = {"state": state, "message": message, "checked_at": at, "failures": failures}
    return before.model_copy(update=found)
