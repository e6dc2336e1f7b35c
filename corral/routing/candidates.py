"""Watched commits that are to become canaries with nobody asking."""

import sqlalchemy as sa

from corral.registry.registry import Registry
from corral.registry.routes import read_routes
from corral.registry.schema import route_candidates as candidates
from corral.registry.schema import submissions
from corral.spec.status import LIVE


def nominate(registry: Registry, submission_id: str, route: str) -> None:
    """Only before its first deploy has ended, so that seeing a commit again changes nothing."""
    is_new = sa.select(submissions.c.id, sa.literal(route)).where(
        submissions.c.id == submission_id,
        submissions.c.status == "pending",
        submissions.c.last_used_at.is_(None),
        submissions.c.id.not_in(sa.select(candidates.c.submission_id)),
    )
    registry.database.write(candidates.insert().from_select(["submission_id", "route"], is_new))


def due(registry: Registry) -> dict[str, str]:
    """For each route that has no canary, its newest candidate that is deployed and scored."""
    query = (
        sa.select(candidates, submissions.c.family_friendly)
        .join(submissions)
        .where(submissions.c.status == "deployed")
        .order_by(submissions.c.created_at)
    )
    with registry.database.reading() as connection:
        busy = {name for name, route in read_routes(connection).items() if route.canary}
        return {
            row.route: row.submission_id
            for row in connection.execute(query)
            if row.route not in busy and (row.family_friendly or {}).get("score") is not None
        }


def strike_off(registry: Registry, submission_id: str, route: str) -> None:
    """It has had its turn, and so have the older ones, which must not replace it later."""
    born = sa.select(submissions.c.created_at).filter_by(id=submission_id).scalar_subquery()
    passed = (submissions.c.created_at <= born) | submissions.c.status.not_in(LIVE)
    theirs = candidates.c.submission_id.in_(sa.select(submissions.c.id).where(passed))
    registry.database.write(candidates.delete().where(candidates.c.route == route, theirs))
