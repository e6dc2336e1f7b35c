"""Every change to a route. Each is one transaction, and leaves who, when and why."""

import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta

import sqlalchemy as sa

from corral.basics.clock import Deadline
from corral.basics.errors import ConflictError, NotFoundError, SupersededError, TransientError
from corral.basics.remedies import Command, Remedy
from corral.checks.safety import admits
from corral.controller.scaling import wake
from corral.registry.attempt import AddSecrets, Attempt
from corral.registry.deployed import require_deployed
from corral.registry.registry import Registry
from corral.registry.routes import (
    Kind,
    OnRouteChange,
    Qualified,
    Route,
    RouteChange,
    read_routes,
    write_route,
)
from corral.registry.schema import now, route_changes
from corral.routing.progress import CanaryProgress, VoteReader, progress_of
from corral.routing.traffic import traffic_of
from corral.routing.verdict import assess
from corral.spec.settings.routes import require_route_name

HISTORY_SHOWN = 50


class RouteRecord(Route):
    history: tuple[RouteChange, ...]
    """The latest 50 changes, oldest first."""
    is_qualifying: bool = False
    """Whether a candidate is being tested before its canary."""
    progress: CanaryProgress | None = None
    """Of the canary's present step."""


class RouteService:
    def __init__(self, registry: Registry, on_change: OnRouteChange = lambda change: None) -> None:
        self.registry = registry
        self._on_change = on_change

    def routes(self) -> dict[str, Route]:
        with self.registry.database.reading() as connection:
            return read_routes(connection)

    def records(self) -> list[RouteRecord]:
        return [self._record(route) for route in self.routes().values()]

    def record(self, name: str) -> RouteRecord:
        return self._record(_existing(self.routes(), name))

    def promote(self, submission_id: str, name: str, actor: str, reason: str, *, now: bool) -> bool:
        """True if the model has the route. False, with nothing changed, if it needs a canary."""
        require_route_name(name)
        with self._changing(actor, reason) as (routes, write):
            attempt = self._promotable(submission_id)
            route = routes.get(name) or Route(name=name)
            if route.stable == submission_id:
                return True
            if route.stable and not now:
                _require_no_canary(route)
                return False
            write(_switched(route, attempt), "promoted", "skipped" if route.stable else None)
        return True

    def roll_back(self, name: str, actor: str, reason: str) -> None:
        """End the promotion that is under way, or else go back to the previous model."""
        is_qualifying = self._is_qualifying(name)
        with self._changing(actor, reason) as (routes, write):
            route = _existing(routes, name)
            if is_qualifying and not route.canary:
                write(route, "rolled-back")
                return
            if not (route.canary or route.previous):
                raise ConflictError(
                    f"The route {name} has neither a canary nor a previous model.",
                    Remedy(Command("promote now", name), " switches to any deployed model."),
                )
            earlier = route.without_canary() if route.canary else route.without(route.stable)
            write(earlier, "rolled-back")

    def wake_stable(self, name: str, add_secrets: AddSecrets) -> None:
        """The route has switched already, and gateways hold its requests meanwhile."""
        stable = _existing(self.routes(), name).stable
        if stable and self.registry.record(stable).server_state != "ready":
            wake(self.registry, self.registry.attempt(stable), add_secrets)

    def remove(self, name: str, actor: str, reason: str) -> None:
        with self._changing(actor, reason) as (routes, write):
            write(Route(name=_existing(routes, name).name), "removed")

    # These act on what someone has seen, and so only if the route is still as it was `seen`.

    def fall_back(self, seen: Route, actor: str, reason: str) -> None:
        with self._changing(actor, reason) as (routes, write):
            route = routes.get(seen.name)
            if route and route.has_models_of(seen):
                write(route.without(route.stable), "fell-back")

    @contextmanager
    def qualifying(self, seen: Route, held: Deadline) -> Iterator[Deadline]:
        """While a candidate is tested. The deadline raises once that is no longer wanted."""
        last_seen = self._history(seen)[-1]

        def require_wanted() -> None:
            self.unchanged(seen, self.routes())
            if (last := self._history(seen)[-1]) != last_seen and last.kind == "rolled-back":
                raise _superseded_by(last)

        def check_if_possible() -> None:
            with suppress(TransientError):  # The lease outlasts a short outage of the registry.
                require_wanted()

        with self.registry.leases.hold(_qualifying_lease(seen.name), held, "") as deadline:
            yield deadline.guarded_by(check_if_possible, every_seconds=1)
        require_wanted()

    def refuse(self, seen: Route, actor: str, reason: str, qualification: Qualified = None) -> None:
        """Note that a candidate did not qualify, and change nothing else."""
        with self._changing(actor, reason) as (routes, write):
            write(self.unchanged(seen, routes), "refused", qualification)

    def give_share(
        self,
        seen: Route,
        submission_id: str,
        share: float,
        actor: str,
        reason: str,
        qualification: Qualified = None,
    ) -> Route:
        """Begin a canary's first step, or its next."""
        with self._changing(actor, reason) as (routes, write):
            route = self.unchanged(seen, routes)
            self._promotable(submission_id)
            route = route.with_canary(submission_id, share, secrets.token_hex(8))
            write(route, "canary", qualification)
        return route

    def promote_canary(
        self, seen: Route, actor: str, reason: str, qualification: Qualified = None
    ) -> None:
        with self._changing(actor, reason) as (routes, write):
            route = self.unchanged(seen, routes)
            assert route.canary
            write(_switched(route, self._promotable(route.canary)), "promoted", qualification)

    def end_canary(self, seen: Route, actor: str, reason: str) -> bool:
        with self._changing(actor, reason) as (routes, write):
            route = routes.get(seen.name)
            if not (route and route.canary and route.canary_step == seen.canary_step):
                return False
            write(route.without_canary(), "rolled-back")
        return True

    def unchanged(self, seen: Route, routes: dict[str, Route]) -> Route:
        route = routes.get(seen.name)
        if route and (route.stable, route.canary_step) == (seen.stable, seen.canary_step):
            return route
        raise _superseded_by(self._history(seen)[-1])

    @contextmanager
    def _changing(
        self, actor: str, reason: str
    ) -> Iterator[tuple[dict[str, Route], Callable[..., None]]]:
        """Yields the routes, which nobody else can change meanwhile, and a way to write one."""
        made: list[RouteChange] = []
        with self.registry.database.writing() as connection:

            def write(route: Route, kind: Kind, qualification: Qualified = None) -> None:
                made.append(write_route(connection, route, kind, actor, reason, qualification))

            yield read_routes(connection), write
        for change in made:
            self._on_change(change)

    def _promotable(self, submission_id: str) -> Attempt:
        attempt = self.registry.attempt(submission_id)
        require_deployed(attempt)
        policy = attempt.policy.family_friendly
        score = self.registry.record(submission_id).family_friendly_score
        if not admits(policy, score):
            has = "no family-friendly score" if score is None else f"a score of {score:.3f}"
            raise ConflictError(
                f"{submission_id} has {has}, and policy requires {policy.minimum_score:g}.",
                "Wait for its evaluation." if score is None else "Promote another model.",
            )
        return attempt

    def _record(self, route: Route) -> RouteRecord:
        return RouteRecord(
            **dict(route),
            history=self._history(route),
            is_qualifying=self._is_qualifying(route.name),
            progress=self._progress(route),
        )

    def _is_qualifying(self, name: str) -> bool:
        return self.registry.leases.holder(_qualifying_lease(name)) == "alive"

    def _progress(self, route: Route) -> CanaryProgress | None:
        if not route.canary:
            return None
        traffic, votes = traffic_of(self.registry, route), VoteReader(self.registry, route).votes()
        policy = self.registry.attempt(route.canary).policy.canary
        return progress_of(*traffic, assess(*traffic, votes, policy))

    def _history(self, route: Route) -> tuple[RouteChange, ...]:
        query = sa.select(route_changes.c.change).filter_by(route=route.name)
        newest = query.order_by(route_changes.c.id.desc()).limit(HISTORY_SHOWN)
        return tuple(map(RouteChange.read, reversed(self.registry.database.scalars(newest))))


def _qualifying_lease(route: str) -> str:
    return f"qualifying for {route}"


def _superseded_by(last: RouteChange) -> SupersededError:
    return SupersededError(
        f"{last.actor} has changed the route {last.route} meanwhile: {last.reason.rstrip('.')}.",
        Remedy(Command("routes", last.route), " shows its history."),
    )


def _switched(route: Route, to: Attempt) -> Route:
    hours = to.policy.gateway.keep_previous_hours
    return route.switched_to(to.owner.submission_id, now() + timedelta(hours=hours))


def _existing(routes: dict[str, Route], name: str) -> Route:
    if name not in routes:
        raise NotFoundError(
            f"There is no route {name[:100]}.", Remedy(Command("routes"), " shows them all.")
        )
    return routes[name]


def _require_no_canary(route: Route) -> None:
    if route.canary:
        raise ConflictError(
            f"The route {route.name} already has the canary {route.canary}.",
            Remedy("Wait for its verdict, or end it with ", Command("rollback", route.name), "."),
        )
