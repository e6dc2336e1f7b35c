"""Which servers should be awake, and with how many replicas. Times are seconds on one clock."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from corral.registry.server import State
from corral.spec.placement import Need, Room, Slot, cards_of, place
from corral.spec.settings.scaling import ScalingPolicy


@dataclass(frozen=True, slots=True)
class ServerView:
    """What `decide` knows of a server."""

    id: str
    state: State
    since: float
    """When it entered that state, or for one that is `wanted`, the queue."""
    replicas: int
    slots: Sequence[Slot]
    """More than its replicas while some are on their way out."""
    need: Need
    pools: Sequence[str]
    policy: ScalingPolicy
    fewest: int = 1
    most: int = 1
    """Both while it is awake."""
    stays_awake: bool = False
    is_new: bool = False
    """A deploy is starting it for the first time."""
    is_down: bool = False
    start_seconds: float = 0
    retry_at: float = 0


@dataclass(frozen=True, slots=True)
class Demand:
    requests: int = 0
    """In flight or held, over all gateways."""
    peak: int = 0
    """The most that there have been in the last `scale_down_seconds`."""
    is_in_use: bool = False
    """By a deploy, an evaluation or a command."""
    used_at: float = 0


@dataclass(frozen=True, slots=True)
class Change:
    server_id: str
    action: Literal["queue", "start", "resize", "sleep"]
    replicas: int
    reason: str
    cards: Sequence[str] = ()
    """Where its new replicas are to go."""


def decide(
    servers: Sequence[ServerView],
    demand: Mapping[str, Demand],
    room: Room,
    now: float,
    *,
    keeps_idle: bool = False,
) -> list[Change]:
    """Free what is not needed, serve the queue in order, and give what is left to busy servers."""
    fleet = _Fleet(servers, demand, room, now)
    return [*fleet.free_the_unneeded(keeps_idle), *fleet.serve_the_queue(), *fleet.grow_the_busy()]


_NO_DEMAND = Demand()
_Cut = tuple[ServerView, int]
"""A server, and the replicas that it would be left with."""


@dataclass
class _Fleet:
    servers: Sequence[ServerView]
    demand: Mapping[str, Demand]
    room: Room
    """As it is now."""
    now: float
    soon: Room = field(init=False)
    """Once those who are leaving have left, and those who wait have what was set aside for them."""
    replicas: dict[str, int] = field(init=False)

    def __post_init__(self) -> None:
        self.soon = self.room
        self.replicas = {server.id: server.replicas for server in self.servers}
        for server in self.servers:
            if leaving := server.slots[server.replicas :]:
                self.soon = self.soon.freeing(server.need, server.pools, leaving)

    def free_the_unneeded(self, keeps_idle: bool) -> Iterator[Change]:
        for server in self.servers:
            demand = self._demand(server)
            idle_limit = math.inf if keeps_idle else server.policy.idle_seconds
            enough = _replicas_for(server, demand.peak)
            if server.state == "wanted" and not self._is_wanted(server):
                yield Change(server.id, "sleep", 0, "nobody waits for it any longer")
            elif self._may_sleep(server) and self._idle_seconds(server) >= idle_limit:
                yield self._cut(server, 0, f"idle for {idle_limit:g} s")
            elif server.state == "ready" and enough < server.replicas:
                yield self._cut(server, enough, f"at most {demand.peak} requests in flight")

    def serve_the_queue(self) -> Iterator[Change]:
        """Room that is set aside for one is not given to a later one, so nobody starves."""
        waiting = filter(self._waits, self.servers)
        stuck: set[str] = set()
        for server in sorted(waiting, key=self._queued_at):
            if server.state == "asleep":
                yield Change(server.id, "queue", 0, self._why_wanted(server))
            if server.is_new and not stuck.isdisjoint(server.pools[:1]):
                continue  # A cluster's deploys keep their order.
            count = server.replicas if server.is_new else 1
            slots = None if server.slots else self._place(server, count, self.room, self.soon)
            if slots:
                self.room = self.room.taking(server.need, server.pools, slots)
                yield Change(server.id, "start", count, "there is room", cards_of(slots))
            else:
                yield from self._make_room(server, count)
                hoped_for = self._after(self._cuts(math.inf))
                slots = self._place(server, count, self.soon) or self._place(
                    server, count, hoped_for
                )
            if slots:
                self.soon = self.soon.taking(server.need, server.pools, slots)
            elif server.is_new:
                stuck.update(server.pools[:1])

    def grow_the_busy(self) -> Iterator[Change]:
        for server in self.servers:
            is_steady = self.replicas[server.id] == server.replicas == len(server.slots)
            if server.state != "ready" or server.is_new or not is_steady:
                continue
            requests = self._demand(server).requests
            for more in range(_replicas_for(server, requests) - server.replicas, 0, -1):
                if slots := self._place(server, more, self.room, self.soon):
                    self.room = self.room.taking(server.need, server.pools, slots)
                    self.soon = self.soon.taking(server.need, server.pools, slots)
                    reason = f"{requests} requests in flight"
                    yield Change(
                        server.id, "resize", server.replicas + more, reason, cards_of(slots)
                    )
                    break

    def _make_room(self, server: ServerView, count: int) -> Iterator[Change]:
        """Make the first cuts that are enough together, less any that turn out to be needless."""
        if self._place(server, count, self.soon):
            return
        cuts: list[_Cut] = []
        for cut in self._cuts(self.now - self._queued_at(server)):
            cuts.append(cut)
            if self._place(server, count, self._after(cuts)):
                break
        else:
            return
        for cut in cuts[-2::-1]:
            fewer = [each for each in cuts if each is not cut]
            cuts = fewer if self._place(server, count, self._after(fewer)) else cuts
        for victim, replicas in _deepest(cuts):
            yield self._cut(victim, replicas, f"to make room for {server.id}")

    def _cuts(self, waited_seconds: float) -> list[_Cut]:
        """What may go for one who has waited this long: the idle, spare replicas, then the busy.

        A busy one only stops taking requests. It sleeps when those that it has are answered.
        """
        idle, spare, busy = list[_Cut](), list[_Cut](), list[_Cut]()
        for server in self.servers:
            replicas, turn = self.replicas[server.id], server.policy.min_awake_seconds
            if not replicas or server.state == "wanted":
                continue
            is_hope = math.isinf(waited_seconds)
            has_had_its_turn = self.now - server.since >= max(turn, server.start_seconds)
            spare += [(server, n) for n in range(replicas - 1, server.fewest - 1, -1)]
            if self._may_sleep(server) and (is_hope or has_had_its_turn):
                if not self._demand(server).requests:
                    idle.append((server, 0))
                elif waited_seconds >= turn:
                    busy.append((server, 0))
            elif is_hope and not server.stays_awake and server.policy.idle_seconds:
                busy.append((server, 0))  # It is starting, or in use for a while.
        idle.sort(key=lambda cut: -self._idle_seconds(cut[0]))
        busy.sort(key=lambda cut: cut[0].since)
        return [*idle, *spare, *busy]

    def _after(self, cuts: Sequence[_Cut]) -> Room:
        room = self.soon
        for server, replicas in _deepest(cuts):
            leaving = server.slots[replicas : self.replicas[server.id]]
            room = room.freeing(server.need, server.pools, leaving)
        return room

    def _cut(self, server: ServerView, replicas: int, reason: str) -> Change:
        self.soon = self._after([(server, replicas)])
        self.replicas[server.id] = replicas
        return Change(server.id, "resize" if replicas else "sleep", replicas, reason)

    def _place(self, server: ServerView, count: int, *rooms: Room) -> tuple[Slot, ...] | None:
        return place(server.need, server.pools, server.slots, count, *rooms)

    def _waits(self, server: ServerView) -> bool:
        is_due = server.state in ("wanted", "asleep") and server.retry_at <= self.now
        return is_due and self._is_wanted(server)

    def _queued_at(self, server: ServerView) -> float:
        return server.since if server.state == "wanted" else self.now

    def _is_wanted(self, server: ServerView) -> bool:
        demand = self._demand(server)
        return bool(server.is_new or server.stays_awake or demand.requests or demand.is_in_use)

    def _why_wanted(self, server: ServerView) -> str:
        return "it is to stay awake" if server.stays_awake else "it was asked for"

    def _may_sleep(self, server: ServerView) -> bool:
        is_kept = server.stays_awake or server.is_new or self._demand(server).is_in_use
        is_up = server.state == "ready" or (server.state == "starting" and server.is_down)
        return is_up and not is_kept and server.policy.idle_seconds > 0

    def _idle_seconds(self, server: ServerView) -> float:
        demand = self._demand(server)
        return 0 if demand.requests else self.now - max(demand.used_at, server.since)

    def _demand(self, server: ServerView) -> Demand:
        return self.demand.get(server.id, _NO_DEMAND)


def _replicas_for(server: ServerView, requests: int) -> int:
    wanted = math.ceil(requests / server.policy.requests_per_replica)
    return min(max(wanted, server.fewest), server.most)


def _deepest(cuts: Sequence[_Cut]) -> list[_Cut]:
    """One for each server."""
    return list({cut[0].id: cut for cut in sorted(cuts, key=lambda cut: -cut[1])}.values())
