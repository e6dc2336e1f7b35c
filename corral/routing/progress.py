"""How a running canary stands, for its run and for anyone who looks."""

from collections import Counter, defaultdict
from typing import Any

import sqlalchemy as sa

from corral.basics.values import Value
from corral.registry.registry import Registry
from corral.registry.routes import Route
from corral.registry.schema import battle_tallies, battles
from corral.routing.traffic import Traffic
from corral.routing.verdict import Assessment, Votes


class Side(Value):
    """One model's counts in the present step."""

    requests: int
    users: int
    mishaps: dict[str, int]
    """By measure, the users who met it."""


class CanaryProgress(Value):
    canary: Side
    stable: Side
    waiting_for: str

    def __str__(self) -> str:
        return (
            f"The canary has had {self.canary.requests:,} requests from {self.canary.users:,} "
            f"users, and the stable model {self.stable.requests:,} from {self.stable.users:,}. "
            f"Waiting for {self.waiting_for}."
        )


def progress_of(canary: Traffic, stable: Traffic, assessment: Assessment) -> CanaryProgress:
    ours = {each.name: each.canary.hit for each in assessment.measures}
    theirs = {each.name: each.stable.hit for each in assessment.measures}
    return CanaryProgress(
        canary=Side(requests=canary.begun, users=len(canary.users), mishaps=ours),
        stable=Side(requests=stable.begun, users=len(stable.users), mishaps=theirs),
        waiting_for=assessment.waiting_for or "its run to act on the verdict",
    )


class VoteReader:
    """The battles between a route's canary and its stable model."""

    def __init__(self, registry: Registry, route: Route) -> None:
        self._database, self._pair = registry.database, (route.canary, route.stable)
        self._total = 0
        self._votes: Votes = []

    def votes(self) -> Votes:
        """The tally is quick to read, and says when the battles themselves need reading."""
        tally = self._between(battle_tallies, battle_tallies.c.wins_a + battle_tallies.c.wins_b)
        if (total := sum(self._database.scalars(tally))) != self._total:
            self._total, self._votes = total, self._read()
        return self._votes

    def _read(self) -> Votes:
        query = self._between(battles, *battles.c["id", "voter", "model_a", "winner"])
        losses: defaultdict[object, Counter[bool]] = defaultdict(Counter)
        for row in self._database.rows(query.where(battles.c.winner != "tie")):
            has_lost = (row.model_a == self._pair[0]) != (row.winner == "a")
            losses[row.voter or (row.id,)][has_lost] += 1  # A nameless vote is a voter of its own.
        return [each[True] / each.total() for each in losses.values()]

    def _between(self, table: sa.Table, *columns: sa.ColumnElement[Any]) -> sa.Select[Any]:
        sides = table.c.model_a.in_(self._pair), table.c.model_b.in_(self._pair)
        return sa.select(*columns).where(*sides)
