"""Which submissions need which weights. A set is deleted only when none does."""

from collections.abc import Callable
from contextlib import AbstractContextManager

import sqlalchemy as sa

from corral.clock import Deadline
from corral.submissions.database import Database
from corral.submissions.leases import Leases
from corral.submissions.schema import weight_references as references


class _AdoptedError(Exception):
    """Someone took a reference while we waited to delete."""


class References:
    """`weights` is always a stored set's URI. An endpoint is no part of it: it has many spellings.

    Writing a set and deleting it take the same lease. A submission that arrives during a
    deletion therefore waits, finds no manifest, and stages the set anew.
    """

    def __init__(self, database: Database, leases: Leases) -> None:
        self._database = database
        self._leases = leases

    def take(self, weights: str, submission_id: str) -> None:
        with self._database.writing() as connection:
            connection.execute(_dropping(weights, submission_id))
            connection.execute(
                references.insert().values(weights=weights, submission_id=submission_id)
            )

    def drop(self, weights: str, submission_id: str) -> None:
        with self._database.writing() as connection:
            connection.execute(_dropping(weights, submission_id))

    def users(self, weights: str) -> list[str]:
        query = sa.select(references.c.submission_id).where(references.c.weights == weights)
        with self._database.reading() as connection:
            return sorted(connection.scalars(query))

    def exclusive(self, weights: str, deadline: Deadline) -> AbstractContextManager[Deadline]:
        """Be the only one who writes or deletes this set."""
        waiting_for = "another submission to finish with the same weights"
        return self._leases.hold(f"weights {weights}", deadline, waiting_for)

    def delete_if_unused(
        self, weights: str, delete: Callable[[Deadline], object], deadline: Deadline
    ) -> bool:
        deleting = False

        def require_unused() -> None:
            if not deleting and self.users(weights):
                raise _AdoptedError

        try:
            require_unused()
            with self.exclusive(weights, deadline.guarded_by(require_unused)) as held:
                require_unused()
                deleting = True
                delete(held)
        except _AdoptedError:
            return False
        return True


def _dropping(weights: str, submission_id: str) -> sa.Delete:
    return references.delete().where(
        references.c.weights == weights, references.c.submission_id == submission_id
    )
