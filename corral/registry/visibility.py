"""Who may use a submission, or learn of it.

A private one is its developer's and the operators', except while it is on a route. So is one whose
visibility Preflight has not yet settled.
"""

from collections.abc import Mapping
from typing import Literal

import sqlalchemy as sa

from corral.registry.database import Database
from corral.registry.routes import Route, read_routes
from corral.registry.schema import submissions

Visibility = Literal["public", "private"]

DEVELOPER = submissions.c.spec["developer_uid"].as_string()


def hidden_among(
    visibilities: Mapping[str, Visibility | None], routes: Mapping[str, Route]
) -> frozenset[str]:
    """The ids of those that are not open to all."""
    not_public = frozenset(name for name, each in visibilities.items() if each != "public")
    return not_public.difference(*(route.models for route in routes.values()))


def hidden_from(
    database: Database, developer: str | None, *where: sa.ColumnElement[bool]
) -> frozenset[str]:
    """Of the submissions that match, those hidden from this developer, or with None from apps."""
    others = sa.select(*submissions.c["id", "visibility"]).where(
        DEVELOPER.is_distinct_from(developer), *where
    )
    with database.reading() as connection:
        visibilities = {row.id: row.visibility for row in connection.execute(others)}
        return hidden_among(visibilities, read_routes(connection))
