"""Sharing out a machine's cards and a cluster's budget among replicas."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Literal, Self

from corral.basics.values import Value

CPU = "CPU"
"""The id and the model of the card that stands for a machine's own memory."""


@dataclass(frozen=True)
class Card:
    id: str
    """Its UUID, which stays the same when cards are added or moved."""
    vendor: Literal["none", "nvidia", "amd"]
    model: str
    index: int
    total_bytes: int
    others_bytes: int = 0
    """Held by processes that are not this installation's."""
    untraced_bytes: int = 0
    """Held by processes that cannot be seen from here. In a container, ours are among them."""

    def free_bytes(self, claimed_bytes: int, utilization: float = 1) -> int:
        """What further claims may take, if all claims together may have this share of it."""
        others = self.others_bytes + max(0, self.untraced_bytes - claimed_bytes)
        return min(int(self.total_bytes * utilization), self.total_bytes - others) - claimed_bytes


class Need(Value):
    """What each replica of a server takes."""

    gpus: int = 1
    """Of a budget or a quota."""
    cards: int = 0
    """Of this machine's. 0 where Kubernetes does the placing."""
    model: str = CPU
    memory_bytes: int = 0
    """On each of its cards."""
    utilization: float = 1


class Slot(Value):
    """The room that is held for one replica."""

    number: int = 0
    cards: tuple[str, ...] = ()


@dataclass(frozen=True)
class Room:
    """What there is, and what is taken. A pool is a cluster's budget or a developer's quota."""

    cards: Sequence[Card] = ()
    limits: Mapping[str, int] = field(default_factory=dict)
    """In GPUs. A pool that is not here has no limit."""
    claimed_bytes: Mapping[str, int] = field(default_factory=dict)
    used_gpus: Mapping[str, int] = field(default_factory=dict)

    def taking(self, need: Need, pools: Collection[str], slots: Sequence[Slot]) -> Self:
        return self._changed(need, pools, slots, 1)

    def freeing(self, need: Need, pools: Collection[str], slots: Sequence[Slot]) -> Self:
        return self._changed(need, pools, slots, -1)

    def free_bytes(self, need: Need) -> dict[str, int]:
        """On each card that this need could use."""
        return {
            card.id: card.free_bytes(self.claimed_bytes.get(card.id, 0), need.utilization)
            for card in self.cards
            if card.model == need.model
        }

    def allows(self, gpus: int, pools: Collection[str]) -> bool:
        limited = (pool for pool in pools if pool in self.limits)
        return all(self.used_gpus.get(pool, 0) + gpus <= self.limits[pool] for pool in limited)

    def _changed(
        self, need: Need, pools: Collection[str], slots: Sequence[Slot], sign: int
    ) -> Self:
        claimed, used = Counter(self.claimed_bytes), Counter(self.used_gpus)
        for card in cards_of(slots):
            claimed[card] += sign * need.memory_bytes
        used.update(dict.fromkeys(pools, sign * need.gpus * len(slots)))
        return replace(self, claimed_bytes=claimed, used_gpus=used)


def place(
    need: Need, pools: Collection[str], held: Sequence[Slot], more: int, *rooms: Room
) -> tuple[Slot, ...] | None:
    """Slots for `more` replicas that fit in each of the rooms, or None unless all do.

    A replica goes to the fullest cards that hold it, which keeps whole ones for large models. But
    it first avoids its own server's cards, since it is there to add computing power.
    """
    if not all(room.allows(need.gpus * more, pools) for room in rooms):
        return None
    each_room = [room.free_bytes(need) for room in rooms]
    free = {card: min(its[card] for its in each_room) for card in each_room[0]}
    numbers = (n for n in count() if all(slot.number != n for slot in held))
    slots: list[Slot] = []
    for _ in range(more):
        own = Counter(cards_of([*held, *slots]))
        roomy = [card for card in free if free[card] >= need.memory_bytes]
        chosen = sorted(roomy, key=lambda card: (own[card], free[card]))[: need.cards]
        if len(chosen) < need.cards:
            return None
        free |= {card: free[card] - need.memory_bytes for card in chosen}
        slots.append(Slot(number=next(numbers), cards=tuple(chosen)))
    return tuple(slots)


def cards_of(slots: Iterable[Slot]) -> list[str]:
    return [card for slot in slots for card in slot.cards]
