"""Which submissions need which weights. A set is deleted only when none does."""

from collections.abc import Set
from contextlib import AbstractContextManager

import sqlalchemy as sa

from corral.basics.clock import Deadline
from corral.registry.database import Database
from corral.registry.leases import Leases
from corral.registry.schema import weight_references as references
from corral.weights.stored import StoredSet


class _AdoptedError(Exception):
    """Someone took a reference while we waited to delete."""


class References:
    """A reference names a digest and no place, since a store can move and has many spellings.

    Writing a set and deleting it take the same lease. A submission that arrives during a
    deletion therefore waits, finds no manifest, and stages the set anew.
    """

    def __init__(self, database: Database, leases: Leases) -> None:
        self._database = database
        self._leases = leases

    def take(self, digest: str, submission_id: str) -> None:
        row = {"digest": digest, "submission_id": submission_id}
        with self._database.writing() as connection:
            connection.execute(references.delete().filter_by(**row))
            connection.execute(references.insert(), row)

    def drop(self, digest: str, submission_id: str) -> None:
        taken = references.delete().filter_by(digest=digest, submission_id=submission_id)
        self._database.write(taken)

    def users(self, digest: str) -> set[str]:
        query = sa.select(references.c.submission_id).filter_by(digest=digest)
        return set(self._database.scalars(query))

    def exclusive(self, digest: str, deadline: Deadline) -> AbstractContextManager[Deadline]:
        """Be the only one who writes or deletes this set."""
        waiting_for = "another submission to finish with the same weights"
        return self._leases.hold(f"weights {digest}", deadline, waiting_for)

    def delete_if_unused(
        self, stored: StoredSet, deadline: Deadline, served_elsewhere: Set[str] = frozenset()
    ) -> bool:
        """`served_elsewhere` are the users that are known to have a copy in another store."""
        deleting = False

        def require_unused() -> None:
            if not deleting and self.users(stored.digest) - served_elsewhere:
                raise _AdoptedError

        try:
            require_unused()
            with self.exclusive(stored.digest, deadline.guarded_by(require_unused)) as held:
                require_unused()
                deleting = True
                stored.delete(held)
        except _AdoptedError:
            return False
        return True
