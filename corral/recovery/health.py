"""Whether each server still answers, and what follows if it does not."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from corral.basics.errors import CorralError
from corral.basics.threads import in_parallel
from corral.clusters.cluster import ProbeResult
from corral.clusters.factory import open_cluster
from corral.engines.engine import Endpoint
from corral.registry.registry import Registry
from corral.registry.schema import now
from corral.registry.server import Health, Server

PROBES_AT_ONCE = 64
_WORST_FIRST = ("failing", "silent", "unreachable", "starting", "busy", "healthy")


def examine_servers(registry: Registry) -> list[Server]:
    """Those that should be answering for a deployed model, each with its health as it is now.

    Every replica is probed. Nothing is saved.
    """
    policies = registry.clusters.policies()
    servers = [
        each
        for each in registry.servers.in_use()
        if "deployed" in each.users.values() and each.is_within_reach
        if each.state == "ready" or (each.is_down and not each.machine)
        if not registry.servers.is_locked(each.server_id)
    ]
    targets = [(each, endpoint) for each in servers for endpoint in _endpoints(each)]

    def probe(target: tuple[Server, Endpoint]) -> ProbeResult:
        server, endpoint = target
        seconds = policies[server.cluster].reconcile.probe_seconds
        try:
            return open_cluster(server.snapshot.settings).probe(server.owner, endpoint, seconds)
        except CorralError as error:
            return ProbeResult(state="unreachable", message=error.message)

    began_at, found = now(), in_parallel(probe, targets, PROBES_AT_ONCE)
    results = [_worst({it.replica: next(found) for it in _endpoints(each)}) for each in servers]
    # As they are afterwards, since a reply that someone else got meanwhile counts too.
    later = [registry.servers.get(each.server_id) for each in servers]
    examined = zip(servers, assessed(later, results, began_at), strict=True)
    return [after for before, after in examined if after.changed_at == before.changed_at]


def assessed(
    servers: Sequence[Server], results: Sequence[ProbeResult], at: datetime
) -> Iterator[Server]:
    for server, result in zip(servers, results, strict=True):
        nearby = [
            it for each, it in zip(servers, results, strict=True) if each.cluster == server.cluster
        ]
        is_cut_off = len(nearby) > 1 and all(it.state in ("silent", "unreachable") for it in nearby)
        yield server.replace(health=_next(server, result, is_cut_off, at))


def _endpoints(server: Server) -> Sequence[Endpoint]:
    assert server.address
    return server.serving or [server.address]


def _worst(results: dict[str, ProbeResult]) -> ProbeResult:
    worst = min(results.values(), key=lambda result: _WORST_FIRST.index(result.state))
    frozen = [name for name, it in results.items() if name and it.state in ("failing", "silent")]
    return worst.replace(frozen=tuple(frozen))


def _next(server: Server, result: ProbeResult, is_cut_off: bool, at: datetime) -> Health:
    before, state, message = server.health, result.state, result.message
    if state == "silent" and is_cut_off:
        state, message = "unreachable", "No server of this cluster answers. Check the network."
    elif state in ("silent", "failing"):
        has_replied = server.used_at and server.used_at > (before.checked_at or at)
        may_be_anothers = len(server.serving) > max(1, len(result.frozen))
        state = "busy" if has_replied and not may_be_anothers else "failing"
    if state in ("healthy", "busy"):
        before = Health()
    failures = before.failures + (state == "failing")
    frozen = result.frozen if state == "failing" else ()
    found = {"state": state, "message": message, "checked_at": at, "failures": failures}
    return before.replace(**found, frozen=frozen)
