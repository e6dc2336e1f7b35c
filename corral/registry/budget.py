"""Claims on a cluster's GPU budget and on a machine's cards.

They live in the registry, so they survive restarts and racing deploys cannot overbook. A slot is
claimed before its replica starts, and given back once that is confirmed gone.
"""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

import sqlalchemy as sa

from corral.basics.errors import ConflictError, RefusedError
from corral.basics.remedies import FP8, Command, Remedy
from corral.basics.values import Value
from corral.clusters.factory import open_cluster
from corral.engines.hardware_needs import gib
from corral.registry.database import Database
from corral.registry.leases import TERM_SECONDS
from corral.registry.schema import attempts, now, resizes, servers
from corral.registry.server_history import move, note
from corral.registry.servers import USED_SERVERS
from corral.spec.placement import Card, Need, Room, Slot, place
from corral.spec.settings.cluster import ClusterSettings

_CLAIMS = sa.select(
    *servers.c["id", "cluster", "created_at", "queued_at", "admitted_at", "is_judge", "machine"],
    *servers.c["state", "replicas", "claimed_gpus", "need", "slots"],
)
HOLDS_GPUS = (servers.c.state != "stopped") & (servers.c.claimed_gpus > 0)
_HEARD_AT = sa.func.coalesce(attempts.c.heartbeat_at, attempts.c.created_at)


class Place(Value):
    admitted: bool
    gpus_taken: int
    """By other servers, until their cleanup is confirmed, or kept free for the judges."""
    ahead: int
    """Older servers that are waiting too."""


def require_within_budget(
    needed: int, settings: ClusterSettings, *, is_judge: bool = False
) -> None:
    reserved = 0 if is_judge else gpus_for_judges(settings)
    if 0 < settings.gpu_budget < needed + reserved:
        raise RefusedError(
            f"The model needs {needed} GPUs, and the whole budget of {settings.name} is "
            f"{settings.gpu_budget}{f', with {reserved} kept for its judge' if reserved else ''}.",
            Remedy("Raise the cluster's gpu_budget, or submit with ", FP8, "."),
        )


def ask_for_gpus(
    database: Database,
    server_id: str,
    gpus: int,
    cluster: ClusterSettings,
    cards: Sequence[Card] = (),
    *,
    queue: bool = True,
) -> Place:
    """Put a new server in the queue, and make it `starting` if it is its turn and there is room.

    One that does not `queue` lets all who wait go first, and is forgotten unless it is admitted.
    A judge waits behind nobody.
    """
    with database.writing() as connection:
        me = _claim_of(connection, server_id)
        taken = _unavailable(connection, me, cluster)
        waiting = [] if me.is_judge else _waiting_beside(connection, me)
        ahead = sum(queued_at < me.created_at or not queue for queued_at in waiting)
        if me.state not in ("wanted", "stopped"):
            return Place(admitted=True, gpus_taken=taken, ahead=ahead)
        need = Need.read(me.need | {"gpus": gpus // me.replicas})
        is_its_turn = not ahead or not (cluster.gpu_budget or need.cards)
        slots = place(need, ["budget"], (), me.replicas, _room(connection, me, cluster, cards))
        asked = {"need": need.model_dump(), "queued_at": me.created_at}
        if queue or (slots and is_its_turn):
            connection.execute(servers.update().filter_by(id=server_id).values(asked))
        if slots and is_its_turn:
            _hold(connection, _claim_of(connection, server_id), slots)
            move(connection, server_id, "starting", "there is room")
    return Place(admitted=bool(slots and is_its_turn), gpus_taken=taken, ahead=ahead)


def resize(
    database: Database,
    server_id: str,
    replicas: int,
    cluster: ClusterSettings,
    cards: Sequence[Card] = (),
    reason: str = "",
    *,
    dry_run: bool = False,
) -> None:
    """Set a server's replicas and claim room for them. Only a rise can be refused."""
    with database.writing() as connection:
        me = _claim_of(connection, server_id)
        slots = _with_room_for(connection, me, replicas, cluster, cards)
        if dry_run or me.state in ("asleep", "stopped"):
            return
        _hold(connection, me, slots)
        connection.execute(servers.update().filter_by(id=server_id).values(replicas=replicas))
        if me.state == "wanted":
            move(connection, server_id, "starting", reason)
        elif replicas != me.replicas:
            note(connection, server_id, "scaled", reason)


def claim_spare(
    database: Database, server_id: str, cluster: ClusterSettings, cards: Sequence[Card]
) -> None:
    """Claim room for one replica more than it is to have, so that a new one can start first."""
    with database.writing() as connection:
        me = _claim_of(connection, server_id)
        _hold(connection, me, _with_room_for(connection, me, me.replicas + 1, cluster, cards))


def reclaim(database: Database, server_id: str, slot: Slot, cards: Sequence[Card]) -> None:
    """Before a replica starts again: move its slot, if its cards are gone or others fill them."""
    with database.writing() as connection:
        me = _claim_of(connection, server_id)
        need, others = Need.read(me.need), [it for it in _slots(me) if it.number != slot.number]
        room = Room(cards, claimed_bytes=claimed_bytes(connection, me.machine))
        room = room.freeing(need, (), [slot])
        free = room.free_bytes(need)
        if all(free.get(card, -1) >= need.memory_bytes for card in slot.cards):
            return
        if not (found := place(need, (), others, 1, room)):
            raise _no_room(need, 1)
        _hold(connection, me, [*others, Slot(number=slot.number, cards=found[0].cards)])


def release(database: Database, server_id: str, gone: Sequence[Slot]) -> None:
    """Give back the slots of replicas that are confirmed gone."""
    with database.writing() as connection:
        me = _claim_of(connection, server_id)
        kept = [slot for slot in _slots(me) if slot not in gone]
        _hold(connection, me, kept)
        if len(kept) < me.replicas:  # It was raised again while these were stopping.
            connection.execute(servers.update().filter_by(id=server_id).values(replicas=len(kept)))


def gpus_taken(connection: sa.Connection) -> dict[str, int]:
    """The GPUs that servers hold, by cluster."""
    query = sa.select(servers.c.cluster, sa.func.sum(servers.c.claimed_gpus)).where(HOLDS_GPUS)
    return dict(connection.execute(query.group_by(servers.c.cluster)).all())


def claimed_bytes(connection: sa.Connection, machine: str) -> Counter[str]:
    """On each of a machine's cards."""
    claimed: Counter[str] = Counter()
    here = sa.select(*servers.c["need", "slots"]).where(HOLDS_GPUS, servers.c.machine == machine)
    for need, slots in connection.execute(here):
        for card in (card for slot in slots for card in slot["cards"]):
            claimed[card] += need["memory_bytes"]
    return claimed


def gpus_for_judges(settings: ClusterSettings) -> int:
    judges = settings.policy.family_friendly.served_judges.values()
    return sum(open_cluster(settings).budget_share(judge.gpus) for judge in judges)


def is_queued() -> sa.ColumnElement[bool]:
    """Whether a server waits for room. A new one whose deploys have all died does not."""
    attended = USED_SERVERS.where(now() - timedelta(seconds=TERM_SECONDS) < _HEARD_AT)
    is_awaited = servers.c.address.is_not(None) | servers.c.id.in_(attended)
    return (servers.c.state == "wanted") & servers.c.queued_at.is_not(None) & is_awaited


def _with_room_for(
    connection: sa.Connection,
    me: sa.Row[Any],
    replicas: int,
    cluster: ClusterSettings,
    cards: Sequence[Card],
) -> list[Slot]:
    need, held = Need.read(me.need), _slots(me)
    if (more := replicas - len(held)) <= 0:
        return held
    room = _room(connection, me, cluster, cards)
    if not room.allows(need.gpus * more, ["budget"]):
        free = cluster.gpu_budget - _unavailable(connection, me, cluster)
        raise ConflictError(
            f"{replicas} replicas need {need.gpus * replicas} GPUs, and others leave "
            f"{max(free, 0)} of the budget's {cluster.gpu_budget}.",
            "Put another model to sleep, or raise the cluster's gpu_budget.",
        )
    if not (slots := place(need, (), held, more, room)):
        raise _no_room(need, more)
    return [*held, *slots]


def _no_room(need: Need, replicas: int) -> ConflictError:
    return ConflictError(
        f"This machine has no room for {replicas * need.cards} x {gib(need.memory_bytes)} GiB "
        f"more on its {need.model}.",
        Remedy(Command("servers"), " shows who holds it. Put a model to sleep, or end a program."),
    )


def _room(
    connection: sa.Connection, me: sa.Row[Any], cluster: ClusterSettings, cards: Sequence[Card]
) -> Room:
    limits = {"budget": cluster.gpu_budget} if cluster.gpu_budget else {}
    used = {"budget": _unavailable(connection, me, cluster) + me.claimed_gpus}
    return Room(cards, limits, claimed_bytes(connection, me.machine) if cards else {}, used)


def _hold(connection: sa.Connection, me: sa.Row[Any], slots: Sequence[Slot]) -> None:
    gpus = me.need["gpus"] * len(slots)
    if me.admitted_at and gpus != me.claimed_gpus:
        change = {"server_id": me.id, "at": now(), "gpus_before": me.claimed_gpus}
        connection.execute(resizes.insert(), change)
    held = {"slots": [slot.model_dump(mode="json") for slot in slots], "claimed_gpus": gpus}
    this = servers.update().filter_by(id=me.id)
    connection.execute(this.values(admitted_at=me.admitted_at or now(), **held))


def _claim_of(connection: sa.Connection, server_id: str) -> sa.Row[Any]:
    return connection.execute(_CLAIMS.filter_by(id=server_id)).one()


def _slots(me: sa.Row[Any]) -> list[Slot]:
    return list(map(Slot.read, me.slots))


def _beside(me: sa.Row[Any]) -> sa.ColumnElement[bool]:
    return sa.and_(servers.c.cluster == me.cluster, servers.c.id != me.id)


def _unavailable(connection: sa.Connection, me: sa.Row[Any], cluster: ClusterSettings) -> int:
    """The GPUs that the cluster's other servers hold, and those kept free for its judges."""
    query = sa.select(*servers.c["claimed_gpus", "is_judge"]).where(_beside(me), HOLDS_GPUS)
    others = connection.execute(query).all()
    held: int = sum(each.claimed_gpus for each in others)
    by_judges: int = sum(each.claimed_gpus for each in others if each.is_judge)
    return held + (0 if me.is_judge else max(0, gpus_for_judges(cluster) - by_judges))


def _waiting_beside(connection: sa.Connection, me: sa.Row[Any]) -> Sequence[datetime]:
    """When each other server in the queue joined it."""
    same_machine = sa.func.coalesce(servers.c.machine, me.machine) == me.machine
    query = sa.select(servers.c.queued_at).where(_beside(me), same_machine, is_queued())
    return connection.scalars(query).all()
