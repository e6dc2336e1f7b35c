"""The resident loop: it reads the registry, calls `decide`, and has each server converge.

There is one for each machine's own servers and one for Kubernetes, each under a lease. Any number
of processes may stand by for it.
"""

import contextvars
import logging
import threading
import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Collection, Hashable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial

import sqlalchemy as sa

from corral.basics.clock import Deadline
from corral.basics.errors import ConflictError, Failure, SupersededError
from corral.clusters.cluster import Cluster
from corral.clusters.factory import cards_in, open_cluster
from corral.clusters.local.files import rotate_logs
from corral.clusters.local.machine import this_machine
from corral.clusters.local.replicas import forget_ended
from corral.controller.converge import converge
from corral.controller.decide import Change, Demand, ServerView, decide
from corral.controller.fleet import Fleet, read_fleet
from corral.registry.attempt import AddSecrets
from corral.registry.budget import resize
from corral.registry.places import adopt_local_servers, pin_earlier_servers
from corral.registry.registry import Registry
from corral.registry.schema import gateways, leases, server_changes
from corral.spec.placement import Card
from corral.spec.plan import AttemptRef

CONTROLLER = "controller "
"""It begins the names of their leases."""
GLANCE_SECONDS = 0.2
"""Between looks at whether anything has changed. A wake waits for this."""
PASS_SECONDS = 2
_WATCH_SECONDS = {"machine": 1, "kubernetes": 5}
_REST_SECONDS = 2
_LEAVING_SECONDS = 30
_NEWS = sa.select(
    sa.select(sa.func.max(server_changes.c.id)).scalar_subquery(),
    sa.select(sa.func.max(gateways.c.reported_at)).scalar_subquery(),
    sa.select(sa.func.count(leases.c.name)).scalar_subquery(),
)

log = logging.getLogger(__name__)


def lease_of(machine: str) -> str:
    return f"{CONTROLLER}{machine or 'kubernetes'}"


@contextmanager
def controlling(
    registry: Registry, add_secrets: AddSecrets, only: Collection[str] | None = None
) -> Iterator[Callable[[], bool]]:
    """Meanwhile, control this machine's servers and Kubernetes', unless another process does.

    With `only`, it is a guest: it controls just those ("" is Kubernetes), and puts none to sleep
    for idleness alone, since nothing may be there afterwards to wake it.
    It yields a test of whether its threads live. At the end it lets servers finish stopping.
    """
    done = threading.Event()
    controllers = [
        Controller(registry, add_secrets, machine, done, is_guest=only is not None)
        for machine in ((this_machine(), "") if only is None else only)
    ]
    threads = [threading.Thread(target=each.run, daemon=True) for each in controllers]
    for thread in threads:
        thread.start()
    try:
        yield lambda: all(thread.is_alive() for thread in threads)
    finally:
        done.set()
        for thread in threads:
            thread.join(_LEAVING_SECONDS + 5)


class Controller:
    def __init__(
        self,
        registry: Registry,
        add_secrets: AddSecrets,
        machine: str,
        done: threading.Event,
        *,
        is_guest: bool = False,
    ) -> None:
        self._registry, self._add_secrets = registry, add_secrets
        self._machine, self._done, self._is_guest = machine, done, is_guest
        self._jobs: dict[Hashable, threading.Thread] = {}
        self._due_at: dict[Hashable, float] = {}
        self._problems: dict[Hashable, str] = {}
        self._loads: defaultdict[str, deque[tuple[float, int]]] = defaultdict(deque)
        self._known: dict[str, tuple[Cluster, AttemptRef]] = {}
        self._changed: set[str] = set()
        self._stirred = threading.Event()

    def run(self) -> None:
        name, leases = lease_of(self._machine), self._registry.leases
        waiting = Deadline(guard=self._require_unfinished)
        while not self._done.is_set():
            with self._reporting("the registry"):
                if leases.holder(name) != "alive":
                    with leases.hold(name, waiting, "another controller") as leased:
                        self._control(leased)
            self._done.wait(1)

    def _control(self, leased: Deadline) -> None:
        held = Deadline(guard=partial(self._require_lease, leased))
        self._loads.clear()
        if self._machine:
            forget_ended()
        adopt = adopt_local_servers if self._machine else pin_earlier_servers
        self._begin("adoption", partial(adopt, self._registry), 0)
        news, due_at = None, 0.0
        try:
            while not self._done.is_set():
                held.check("the next pass")
                latest = self._registry.database.rows(_NEWS)
                if latest != news or self._stirred.is_set() or time.monotonic() >= due_at:
                    self._stirred.clear()
                    news, due_at = latest, time.monotonic() + self._pass(held)
                self._stirred.wait(GLANCE_SECONDS)
        finally:
            ends_at = time.monotonic() + _LEAVING_SECONDS
            for job in self._jobs.values():
                job.join(max(0, ends_at - time.monotonic()))

    def _pass(self, held: Deadline) -> float:
        """Returns the seconds until the next is due."""
        requests: Counter[str] = Counter()
        for target, count in self._registry.gateways.in_flight().items():
            requests[target.server_id] += count
        with self._registry.database.reading() as connection:
            fleet = read_fleet(connection, self._machine, requests)
        now, ids = time.time(), {server.id for server in fleet.servers}
        self._known = {name: known for name, known in self._known.items() if name in ids}
        self._loads = defaultdict(deque, {it: self._loads[it] for it in ids & self._loads.keys()})
        demand = {it.id: self._demand(it, fleet, requests[it.id], now) for it in fleet.servers}
        cards = self._cards(fleet, demand)
        room = replace(fleet.room, cards=cards)
        changes = decide(fleet.servers, demand, room, now, keeps_idle=self._is_guest)
        for change in changes:
            with suppress(ConflictError):  # A deploy has just taken the room.
                self._apply(change, fleet, cards)
        touched = {change.server_id for change in changes}
        for server in fleet.servers:
            is_due = server.retry_at <= now or len(server.slots) > server.replicas
            has_work = server.id in self._changed or (is_due and server.id in fleet.unsettled)
            if has_work and server.id not in touched:
                self._begin(server.id, partial(self._converge, server.id, held), _REST_SECONDS)
        self._watch(fleet, held)
        return min(PASS_SECONDS, self._watch_seconds) if fleet.servers else 2 * PASS_SECONDS

    def _converge(self, server_id: str, held: Deadline) -> None:
        self._changed.discard(server_id)
        starting = held.guarded_by(self._require_unfinished)
        converge(self._registry, server_id, self._add_secrets, held, starting)
        del self._due_at[server_id]  # It rests only after an error.
        self._stirred.set()

    def _demand(self, server: ServerView, fleet: Fleet, requests: int, now: float) -> Demand:
        """A new controller assumes that the replicas which it finds were needed until now."""
        policy, loads = server.policy, self._loads[server.id]
        if not loads:
            loads.append((now, (server.replicas - 1) * policy.requests_per_replica + 1))
        while loads and loads[-1][1] <= requests:  # What is kept falls, so the first is the peak.
            loads.pop()
        loads.append((now, requests))
        while loads[0][0] < now - policy.scale_down_seconds:
            loads.popleft()
        used_at = fleet.used_at.get(server.id, 0)
        return Demand(requests, loads[0][1], server.id in fleet.in_use, used_at)

    def _cards(self, fleet: Fleet, demand: dict[str, Demand]) -> list[Card]:
        """Asking the driver is slow, so it is asked only if some server may want more."""
        for server in fleet.servers:
            is_busy = (
                demand[server.id].requests > server.replicas * server.policy.requests_per_replica
            )
            is_short = is_busy or server.replicas < server.fewest
            if server.state == "wanted" or (is_short and server.replicas < server.most):
                with self._reporting("the GPUs"):
                    return cards_in(self._about(server.id)[0], self._registry.installation)
                break
        return []

    def _apply(self, change: Change, fleet: Fleet, cards: list[Card]) -> None:
        name, registry = change.server_id, self._registry
        if change.action == "queue":
            registry.replicas.queue(name, change.reason)
        elif change.action == "sleep":
            if not registry.replicas.sleep(name, change.reason):
                return
        else:
            chosen = [card for card in cards if card.id in change.cards]
            cluster = fleet.clusters[name]
            resize(registry.database, name, change.replicas, cluster, chosen, change.reason)
        self._stirred.set()

    def _watch(self, fleet: Fleet, held: Deadline) -> None:
        """List each place's replicas now and then, to find those that have died or come back."""
        places = defaultdict(list)
        for server_id in fleet.serving:
            places[self._about(server_id)[0].place].append(server_id)

        def look(ids: list[str], known: dict[str, tuple[Cluster, AttemptRef]]) -> None:
            cluster, owner = known[ids[0]]
            found = cluster.list_replicas(owner.installation, held.within(60, ""))
            for name in ids:
                ready = {each.name for each in found.get(known[name][1], ()) if each.is_ready}
                if ready != fleet.serving[name] and name not in self._changed:
                    self._changed.add(name)
                    self._stirred.set()
            if self._machine:
                rotate_logs()

        for place, ids in places.items():
            self._begin(place, partial(look, ids, self._known), 0.9 * self._watch_seconds)

    def _begin(self, key: Hashable, work: Callable[[], object], rest_seconds: float) -> None:
        """Each job has a thread, so that a cluster which is slow to answer holds up no other."""
        self._jobs = {name: job for name, job in self._jobs.items() if job.is_alive()}
        if key in self._jobs or time.monotonic() < self._due_at.get(key, 0):
            return

        def run() -> None:
            with self._reporting(key):
                work()

        self._due_at[key] = time.monotonic() + rest_seconds
        self._jobs[key] = threading.Thread(
            target=contextvars.copy_context().run, args=[run], daemon=True
        )
        self._jobs[key].start()

    def _about(self, server_id: str) -> tuple[Cluster, AttemptRef]:
        if server_id not in self._known:
            server = self._registry.servers.get(server_id)
            self._known[server_id] = open_cluster(server.snapshot.settings), server.owner
        return self._known[server_id]

    @property
    def _watch_seconds(self) -> float:
        return _WATCH_SECONDS["machine" if self._machine else "kubernetes"]

    @contextmanager
    def _reporting(self, subject: Hashable) -> Iterator[None]:
        """Nothing ends the loop. A problem is logged when it is new."""
        try:
            yield
            self._problems.pop(subject, None)
        except SupersededError:
            pass
        except Exception as error:
            message = Failure.of(error).message
            if self._problems.get(subject) != message:
                log.warning("The controller has trouble with %s. %s", subject, message)
            self._problems[subject] = message

    def _require_unfinished(self) -> None:
        if self._done.is_set():
            raise SupersededError("The controller is stopping.")

    def _require_lease(self, leased: Deadline) -> None:
        with suppress(SupersededError):  # Stopping ends only the waits for a start.
            leased.check("the controller's lease")
