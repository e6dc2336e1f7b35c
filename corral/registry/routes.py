"""A route, and how it is stored. It is a reference: what it names cannot be retired unasked."""

from collections import defaultdict
from collections.abc import Callable
from datetime import datetime
from typing import Literal, Self

import sqlalchemy as sa
from pydantic import Field

from corral.basics.errors import ConflictError
from corral.basics.redaction import redact
from corral.basics.remedies import Command, Option, Remedy
from corral.basics.values import Value
from corral.registry.schema import now, route_changes, routes

Kind = Literal["promoted", "refused", "canary", "rolled-back", "fell-back", "released", "removed"]
Qualified = Literal["pass", "fail", "inconclusive", "skipped"] | None


class Route(Value):
    name: str
    stable: str | None = None
    """The submission that answers. Null if it was retired with none to take its place."""
    previous: str | None = None
    """The one before it, which stands by until `previous_until`."""
    previous_until: datetime | None = None
    canary: str | None = None
    canary_share: float = 0
    canary_step: str | None = Field(None, exclude=True)
    """New for each step, so that no count or verdict is taken for another's."""

    @property
    def models(self) -> list[str]:
        return list(dict.fromkeys(filter(None, (self.stable, self.previous, self.canary))))

    def has_models_of(self, other: "Route | None") -> bool:
        """The same stable and previous ones, whatever their canaries."""
        return other is not None and (self.stable, self.previous) == (other.stable, other.previous)

    def switched_to(self, submission_id: str, keeping_previous_until: datetime) -> Self:
        until = keeping_previous_until if self.stable else None
        changes = {"stable": submission_id, "previous": self.stable, "previous_until": until}
        return self.without_canary().model_copy(update=changes)

    def with_canary(self, submission_id: str, share: float, step: str) -> Self:
        changes = {"canary": submission_id, "canary_share": share, "canary_step": step}
        return self.model_copy(update=changes)

    def without_canary(self) -> Self:
        return self.model_copy(update={"canary": None, "canary_share": 0.0, "canary_step": None})

    def without_previous(self) -> Self:
        return self.model_copy(update={"previous": None, "previous_until": None})

    def without(self, submission_id: str | None) -> Self:
        """A canary ends with its stable model, since it was being compared with that one."""
        route = self.without_canary() if submission_id in (self.canary, self.stable) else self
        if submission_id == self.stable:
            return route.without_previous().model_copy(update={"stable": self.previous})
        return route.without_previous() if submission_id == self.previous else route


class RouteChange(Value):
    route: str
    kind: Kind
    actor: str
    at: datetime
    reason: str
    stable: str | None
    """With `canary` and `canary_share`, what the change left."""
    canary: str | None
    canary_share: float
    qualification: Qualified = None
    """That of a model which was to replace another."""


OnRouteChange = Callable[[RouteChange], None]


def read_routes(connection: sa.Connection) -> dict[str, Route]:
    query = sa.select(*routes.c[*Route.model_fields]).order_by(routes.c.name)
    stored, at = [Route(**row._asdict()) for row in connection.execute(query)], now()
    return {
        route.name: route if (route.previous_until or at) > at else route.without_previous()
        for route in stored
    }


def routes_by_model(connection: sa.Connection) -> defaultdict[str, list[str]]:
    names = defaultdict(list)
    for route in read_routes(connection).values():
        for model in route.models:
            names[model].append(route.name)
    return names


def write_route(
    connection: sa.Connection,
    route: Route,
    kind: Kind,
    actor: str,
    reason: str,
    qualification: Qualified = None,
) -> RouteChange:
    same_step = routes.c.name == route.name, routes.c.canary_step == route.canary_step
    traffic = connection.scalar(sa.select(routes.c.traffic).where(*same_step))
    connection.execute(routes.delete().filter_by(name=route.name))
    if kind != "removed":
        connection.execute(routes.insert(), dict(route, traffic=traffic))
    left = route.model_dump(include={"stable", "canary", "canary_share"})
    left["qualification"] = qualification
    change = RouteChange(
        route=route.name, kind=kind, actor=actor, at=now(), reason=redact(reason), **left
    )
    row = {"route": route.name, "change": change.model_dump(mode="json")}
    connection.execute(route_changes.insert(), row)
    return change


def release(
    connection: sa.Connection, submission_id: str, actor: str, reason: str, *, force: bool
) -> list[RouteChange]:
    """Take a model that is being retired off its routes, in the transaction that retires it."""
    holding = [each for each in read_routes(connection).values() if submission_id in each.models]
    if holding and not force:
        raise ConflictError(
            f"{submission_id} is on the route {' and '.join(each.name for each in holding)}.",
            Remedy(
                "See ",
                Command("routes"),
                ". To retire it all the same, add ",
                Option("force"),
                "; a route that it answers then falls back to its previous model.",
            ),
        )
    return [
        write_route(
            connection,
            route.without(submission_id),
            "fell-back" if submission_id == route.stable and route.previous else "released",
            actor,
            f"{submission_id} was retired: {reason}",
        )
        for route in holding
    ]


def canary_lease(route: str) -> str:
    return f"canary {route}"
