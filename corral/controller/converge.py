"""Bringing one server's replicas into line with its row.

Each step reads the row and the cluster afresh, so whoever is killed at any point leaves nothing
that the next cannot take up.
"""

from collections.abc import Collection, Mapping
from contextlib import ExitStack, suppress
from datetime import datetime

from corral.basics.clock import Deadline
from corral.basics.errors import (
    ConflictError,
    CorralError,
    CrashedError,
    DeadlineError,
    Failure,
    PermanentError,
    RefusedError,
    SupersededError,
    TransientError,
    UnreachableError,
)
from corral.basics.loop import blocking
from corral.clusters.cluster import Cluster, HasScheduler, Replica
from corral.clusters.factory import cards_in, open_cluster
from corral.controller.losses import note_losses
from corral.engines.engine import Endpoint, ping_once
from corral.registry import budget
from corral.registry.attempt import AddSecrets
from corral.registry.registry import Registry
from corral.registry.schema import now
from corral.registry.server import Server
from corral.spec.placement import Slot

LONGEST_DRAIN_SECONDS = 3600
_PING_SECONDS = 30
_LOCK_SECONDS = 5


def converge(
    registry: Registry, server_id: str, add_secrets: AddSecrets, held: Deadline, starting: Deadline
) -> None:
    """Until it is settled or must wait for a retry. Waits for a start end with `starting`."""
    _Converger(registry, server_id, add_secrets, held).run(starting)


class _Converger:
    def __init__(
        self, registry: Registry, server_id: str, add_secrets: AddSecrets, held: Deadline
    ) -> None:
        self._registry, self._id, self._add_secrets = registry, server_id, add_secrets
        self._deadline = held.guarded_by(self._require_users, every_seconds=0.5)
        self._server = registry.servers.get(server_id)
        self._cluster: Cluster = open_cluster(self._server.snapshot.settings)
        self._settings = registry.clusters.in_use()[self._server.cluster]
        self._began_at = now()
        self._may_have_spare = True
        self._cards_lock, self._locked = ExitStack(), tuple[Slot, ...]()

    def run(self, starting: Deadline) -> None:
        with self._cards_lock, suppress(SupersededError):
            while self._step():
                starting.sleep(self._cluster.poll_seconds, f"{self._id} to start")

    def _step(self) -> bool:
        """Whether there is more to do."""
        found = self._observe()
        server = self._server
        old = [name for name in server.retiring if name in found]
        is_new_one_awaited = len(_names(server.serving) - set(old)) < len(server.slots) - len(old)
        if server.is_settled:
            if server.state == "ready":
                self._registry.replicas.note_settled(self._id)
            return False
        if len(server.slots) > server.replicas + bool(old):
            self._remove(found, len(server.slots) - server.replicas - bool(old))
        elif gone := set(server.retiring) - set(found):
            self._registry.replicas.note_gone(self._id, gone)
        elif old and not is_new_one_awaited:
            if not (old[0] in _names(server.serving) and self._claim_spare()):
                self._remove(found, 1)
        elif old and len(server.slots) > server.replicas and self._lacks_room():
            self._give_up_spare()
        else:
            return self._start(found)
        return True

    def _observe(self) -> Mapping[str, Replica]:
        """Tell the registry which replicas answer. A new one must give a real completion first."""
        server = self._read()
        listed = self._cluster.list_replicas(
            server.owner.installation, self._deadline, server.owner
        )
        found = {each.name: each for each in listed.get(server.owner, ())}
        if note_losses(self._registry, server, self._cluster, list(found.values())):
            server = self._read()
        if server.state in ("starting", "ready"):
            is_unlisted = server.state == "ready" and not server.serving  # As a deploy leaves it.
            known = _names(server.serving) | set(() if is_unlisted else server.retiring)
            new = (it for it in found.values() if it.is_ready and it.name not in known)
            if answering := list(filter(None, map(self._way_to, new))):
                self._registry.replicas.note_serving(self._id, [*server.serving, *answering])
                self._read()
        return found

    def _start(self, found: Mapping[str, Replica]) -> bool:
        server, seconds = self._server, self._settings.policy.deadlines.deploy_seconds
        if server.trouble.retry_at and server.trouble.retry_at > now():
            return bool(server.retiring)
        is_late = (now() - self._since()).total_seconds() > seconds
        try:
            self._lock_cards()
            self._cluster.require_startable(server.plan, self._deadline)
            if len(found) != len(server.slots):
                self._reclaim(found)
                self._resize(self._server.slots, ())
            if is_late:
                message = f"The model server did not answer within {seconds:g} s of its start."
                remedy = "If it needs longer, raise policy.deadlines.deploy_seconds."
                self._registry.replicas.replace(
                    self._id, set(found) - _names(server.serving), message
                )
                raise DeadlineError(message, remedy, self._cluster.log_tail(server.owner))
        except SupersededError:
            raise
        except CorralError as error:
            if isinstance(error, TransientError) and not (is_late or server.machine):
                raise  # The cluster is away, which is no fault of this server.
            delay_seconds, is_death = (
                self._settings.policy.retry_delay_seconds,
                isinstance(error, CrashedError),
            )
            self._registry.replicas.note_failed_start(
                self._id, Failure.of(error), delay_seconds, is_death=is_death
            )
            self._began_at = now()
        return True

    def _remove(self, found: Mapping[str, Replica], count: int) -> None:
        """Drain and end this many. A slot that the server still needs is kept for a new replica."""
        server = self._server
        serving, address = _names(server.serving), server.address and server.address.url

        def is_dispensable(it: Replica) -> tuple[bool, bool, bool, str]:
            return it.name in server.retiring, it.name not in serving, it.url != address, it.name

        unstarted = max(0, len(server.slots) - len(found))
        ranked = sorted(found.values(), key=is_dispensable, reverse=True)
        leaving = [each.name for each in ranked[: max(0, count - unstarted)]]
        if serving.intersection(leaving) or (leaving and not serving):
            staying = [each for each in server.serving if each.replica not in leaving]
            self._registry.replicas.note_serving(self._id, staying, "its replica is being replaced")
        if leaving:
            # A replica that is frozen will never finish its replies.
            is_frozen = not set(server.health.frozen).isdisjoint(leaving)
            seconds = 0 if is_frozen else LONGEST_DRAIN_SECONDS
            names = leaving if server.replicas else None
            self._registry.gateways.drain(self._id, seconds, self._deadline, replicas=names)
        slots = sorted(
            server.slots, key=lambda it: (str(it.number) in leaving, str(it.number) not in found)
        )
        kept = max(server.replicas, len(slots) - count)
        self._lock_cards()
        try:
            self._resize(slots[:kept], leaving)
        except (PermanentError, RefusedError) as error:
            if not isinstance(error, SupersededError):  # Whoever waits for this is told.
                delay_seconds = self._settings.policy.retry_delay_seconds
                self._registry.replicas.note_trouble(self._id, Failure.of(error), delay_seconds)
            raise
        self._registry.replicas.note_gone(self._id, leaving)
        budget.release(self._registry.database, self._id, slots[kept:])

    def _resize(self, slots: Collection[Slot], leaving: Collection[str]) -> None:
        server, servers = self._server, self._registry.servers
        cluster = self._cluster
        if slots and server.machine:  # It may have to fetch its weights again.
            cluster = open_cluster(self._add_secrets(server.snapshot.needing("store")))
        with ExitStack() as stack:
            try:
                stack.enter_context(
                    servers.lock(self._id, self._deadline.within(_LOCK_SECONDS, ""))
                )
            except DeadlineError as error:  # Its holder may be waiting for our cards.
                raise SupersededError(f"Someone else is working on {self._id}.") from error
            self._require_users()
            seconds = self._settings.policy.deadlines.deploy_seconds
            cluster.resize(server.plan, list(slots), leaving, self._deadline.within(seconds, ""))

    def _reclaim(self, found: Collection[str]) -> None:
        """Cards can vanish or fill up while a replica is down."""
        server = self._server
        if empty := [it for it in server.slots if it.cards and str(it.number) not in found]:
            cards = cards_in(self._cluster, server.owner.installation)
            budget.reclaim(self._registry.database, self._id, empty[0], cards)
            self._read()
            self._lock_cards()

    def _claim_spare(self) -> bool:
        if len(self._server.slots) > self._server.replicas or not self._may_have_spare:
            return False
        cards = cards_in(self._cluster, self._server.owner.installation)
        with suppress(ConflictError):
            budget.claim_spare(self._registry.database, self._id, self._settings, cards)
            return True
        return False

    def _lacks_room(self) -> bool:
        cluster, owner = self._cluster, self._server.owner
        return isinstance(cluster, HasScheduler) and cluster.lacks_room(owner, self._deadline)

    def _give_up_spare(self) -> None:
        """The old replica must then go first. Kubernetes drops the pod that has no node."""
        self._may_have_spare = False
        *kept, spare = self._server.slots
        self._resize(kept, ())
        budget.release(self._registry.database, self._id, [spare])

    def _lock_cards(self) -> None:
        if (slots := self._server.slots) != self._locked:
            self._cards_lock.close()
            self._cards_lock.enter_context(self._registry.servers.lock_cards(slots, self._deadline))
            self._locked = slots

    def _way_to(self, replica: Replica) -> Endpoint | None:
        """Where it has given a completion: at its own address or, if the network or a missing
        right bars that way, at its service's."""
        server = self._server
        assert server.address
        own = Endpoint(url="", model=self._cluster.served_name(server.plan), replica=replica.name)
        ways = [own.replace(url=replica.url, is_direct=True)] if replica.url else []
        ways += [] if server.machine else [own.replace(url=server.address.url)]
        for endpoint in ways:
            try:
                blocking(ping_once(self._cluster.client(endpoint), _PING_SECONDS))
                return endpoint
            except UnreachableError:
                continue
            except TransientError:
                break
        return None

    def _since(self) -> datetime:
        """When this try began. A wake's began with the wake, whoever was controlling then."""
        is_waking = self._server.state == "starting" and not self._server.is_down
        return self._server.changed_at if is_waking else self._began_at

    def _read(self) -> Server:
        self._server = self._registry.servers.get(self._id)
        if not self._server.users:
            raise SupersededError(f"{self._id} has no user.")
        return self._server

    def _require_users(self) -> None:
        if not self._registry.servers.is_in_use(self._id):
            raise SupersededError(f"{self._id} has no user.")


def _names(endpoints: Collection[Endpoint]) -> set[str]:
    return {each.replica for each in endpoints}
