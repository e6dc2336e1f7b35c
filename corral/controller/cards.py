"""This machine's cards, with what is claimed of each, for people to read."""

from corral.basics.text_tables import Row, Section
from corral.basics.values import Value
from corral.clusters.factory import cards_in, open_cluster
from corral.clusters.local.machine import this_machine
from corral.engines.hardware_needs import gib
from corral.registry.registry import Registry
from corral.registry.schema import servers
from corral.spec.placement import CPU, cards_of
from corral.spec.settings.cluster import ClusterSettings


class CardUse(Value):
    id: str
    name: str
    total_bytes: int
    others_bytes: int
    claims: dict[str, int]
    """The bytes of each server."""
    free_bytes: int
    """What a new server could claim."""


def card_use(registry: Registry, settings: ClusterSettings) -> list[CardUse]:
    """Nothing for a cluster that places its own replicas. It creates no registry."""
    exists = registry.database.exists
    cards = cards_in(open_cluster(settings), registry.installation if exists else "")
    here = registry.servers.in_use(servers.c.machine == this_machine()) if exists and cards else []
    found = []
    for card in cards:
        sizes = {
            it.server_id: cards_of(it.slots).count(card.id) * it.need.memory_bytes for it in here
        }
        claims = {name: size for name, size in sizes.items() if size}
        utilization = 1 if card.id == CPU else settings.policy.preflight.gpu_memory_utilization
        claimed_bytes = sum(claims.values())
        use = CardUse(
            id=card.id,
            name="Main memory" if card.id == CPU else f"GPU {card.index}, {card.model}",
            total_bytes=card.total_bytes,
            others_bytes=card.others_bytes + max(0, card.untraced_bytes - claimed_bytes),
            claims=claims,
            free_bytes=max(0, card.free_bytes(claimed_bytes, utilization)),
        )
        found.append(use)
    return found


def cards_section(cards: list[CardUse]) -> list[Section]:
    rows: list[Row] = [
        (
            *(card.name, gib(card.total_bytes), gib(card.others_bytes), gib(card.free_bytes)),
            ", ".join(f"{name} {gib(size)}" for name, size in card.claims.items()),
        )
        for card in cards
    ]
    headers = ("Card", "Total", "Other programs", "Free", "Claims")
    return [Section("This machine, in GiB", headers, rows)] if rows else []
