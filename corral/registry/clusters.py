"""Each cluster's settings in force, kept in the registry so that reading them needs no Prefect.

A saved cluster's row is a copy of its blocks, which no file replaces. Any other name follows its
latest file.
"""

from datetime import datetime

import sqlalchemy as sa

from corral.basics.values import Value
from corral.registry.attempt import SettingsSnapshot
from corral.registry.database import Database
from corral.registry.schema import cluster_problems, clusters, now, submissions
from corral.spec.settings.cluster import ClusterSettings
from corral.spec.settings.policy import Policy


class ClusterProblem(Value):
    """Why a cluster's blocks are invalid. Its last good settings stand meanwhile."""

    cluster: str
    message: str
    since: datetime


class Clusters:
    def __init__(self, database: Database) -> None:
        self._database = database

    def note_saved(self, settings: ClusterSettings) -> SettingsSnapshot:
        snapshot = SettingsSnapshot.of(settings, from_blocks=True)
        with self._database.writing() as connection:
            _replace(connection, snapshot, is_saved=True)
            connection.execute(cluster_problems.delete().filter_by(cluster=settings.name))
        return snapshot

    def note_unsaved(self, name: str) -> None:
        """If its blocks were deleted, their settings stand until the next file."""
        with self._database.writing() as connection:
            connection.execute(clusters.update().filter_by(name=name).values(is_saved=False))
            connection.execute(cluster_problems.delete().filter_by(cluster=name))

    def note_invalid(self, name: str, message: str) -> ClusterProblem | None:
        """None if this very problem is known already."""
        problem = ClusterProblem(cluster=name, message=message, since=now())
        known = cluster_problems.select().filter_by(cluster=name, message=message)
        with self._database.writing() as connection:
            if connection.execute(known).first():
                return None
            connection.execute(cluster_problems.delete().filter_by(cluster=name))
            connection.execute(cluster_problems.insert(), dict(problem))
        return problem

    def problems(self) -> list[ClusterProblem]:
        rows = self._database.rows(cluster_problems.select().order_by(cluster_problems.c.cluster))
        return [ClusterProblem.read(row._asdict()) for row in rows]

    def saved(self) -> list[SettingsSnapshot]:
        query = sa.select(clusters.c.settings).where(clusters.c.is_saved)
        return list(map(SettingsSnapshot.read, self._database.scalars(query)))

    def in_use(self) -> dict[str, ClusterSettings]:
        """Those that have submissions, by name and without their secrets."""
        query = clusters.select().where(clusters.c.name.in_(sa.select(submissions.c.cluster)))
        rows = self._database.rows(query)
        return {row.name: SettingsSnapshot.read(row.settings).settings for row in rows}

    def policies(self) -> dict[str, Policy]:
        return {name: settings.policy for name, settings in self.in_use().items()}


def note_submitted_to(
    connection: sa.Connection, snapshot: SettingsSnapshot, *, unless_known: bool
) -> None:
    query = sa.select(clusters.c.is_saved).filter_by(name=snapshot.settings.name)
    is_saved = connection.scalar(query)
    if is_saved is None or not (is_saved or snapshot.from_blocks or unless_known):
        _replace(connection, snapshot, is_saved=False)


def policy_of(connection: sa.Connection, name: str) -> Policy:
    stored = connection.scalar(sa.select(clusters.c.settings).filter_by(name=name))
    return SettingsSnapshot.read(stored).settings.policy


def _replace(connection: sa.Connection, snapshot: SettingsSnapshot, *, is_saved: bool) -> None:
    name = snapshot.settings.name
    connection.execute(clusters.delete().filter_by(name=name))
    connection.execute(clusters.insert().values((name, snapshot.model_dump(mode="json"), is_saved)))
