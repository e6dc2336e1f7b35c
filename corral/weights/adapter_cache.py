"""A server's copy of the live adapters that a bucket has for its base."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field

from corral.basics.clock import Deadline
from corral.basics.errors import CorralError, PermanentError
from corral.weights.stored import StoredSet, stored_digests

_RETRY_SECONDS = 30

logger = logging.getLogger(__name__)


@dataclass
class AdapterCache:
    base: StoredSet
    deadline: Deadline
    _fetched: set[str] = field(default_factory=set)
    _retry_at: dict[str, float] = field(default_factory=dict)

    def fill(self) -> set[str]:
        """Fetch what is new, and return the digests of all. A damaged one holds up no other."""
        adapters, now = self.base.adapters_in_bucket(), self.deadline.clock.monotonic
        for adapter in adapters:
            digest = adapter.digest
            if digest in self._fetched or self._retry_at.get(digest, 0) > now():
                continue
            try:
                adapter.fetch(self.deadline)
                self._fetched.add(digest)
            except CorralError as error:
                self.deadline.check("the adapters to be fetched")
                logger.warning("Cannot fetch the adapter %s. %s", digest, error.message)
                self._retry_at[digest] = now() + _RETRY_SECONDS * isinstance(error, PermanentError)
        return {adapter.digest for adapter in adapters}

    def mirror(self, unload: Callable[[StoredSet], None]) -> None:
        """Also delete what the bucket no longer has. For a cache that holds nothing else."""
        wanted, cached = self.fill(), self.base.cached()
        for digest in stored_digests(cached.settings, cached.installation).keys() - wanted:
            self._fetched.discard(digest)
            unload(copy := cached.sibling(digest))
            copy.delete(self.deadline)
