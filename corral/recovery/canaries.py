"""Canaries that still have users, and no run to judge them."""

from corral.recovery.facts import UnattendedCanary
from corral.registry.registry import Registry
from corral.registry.routes import canary_lease, read_routes


def unattended_canaries(registry: Registry) -> list[UnattendedCanary]:
    """A run takes the lease before its canary begins, and keeps it until that has ended."""
    with registry.database.reading() as connection:
        routes = [route for route in read_routes(connection).values() if route.canary]
    found = [UnattendedCanary(it, registry.leases.holder(canary_lease(it.name))) for it in routes]
    return [each for each in found if each.holder != "alive"]
