"""Which folders and buckets a submission may be read from."""

import os
import re
from dataclasses import dataclass
from typing import Self

from corral.basics.errors import OutOfBoundsError
from corral.basics.home import home
from corral.spec.settings.cluster import ClusterSettings
from corral.spec.weight_sets import DIGEST, STANDALONE

# In whichever store, and however that is spelt.
_STORED_SET = re.compile(rf"/(?P<installation>[\w-]+)/weights/{DIGEST.pattern}(/|$)")


@dataclass(frozen=True)
class Bounds:
    roots: tuple[str, ...] | None = None
    """None for an operator, who may name any place."""
    own: tuple[str, ...] = ()
    """Corral's own places, which no root opens."""

    @classmethod
    def confining_to(cls, settings: ClusterSettings) -> Self:
        own = filter(None, (str(home()), str(home() / "store"), settings.store.url))
        return cls(tuple(map(real, settings.policy.source_roots)), tuple(map(real, own)))

    def require(self, place: str, named: str) -> None:
        """Refuse a `place` that is out of bounds. It is where `named` leads, and is not told."""
        if self.roots is not None and not _is_under(place, self.roots):
            raise OutOfBoundsError(
                f"{named} does not lead to a place that this cluster takes models from.",
                f"Put the model under one of: {', '.join(self.roots)}."
                if self.roots
                else "Have an operator list it in policy.source_roots or, for a developer, in "
                "policy.grants.",
            )
        stored = _STORED_SET.search(place)
        # Nothing deletes what `corral stage` made on its own, so an operator may serve that.
        is_ours = stored and (self.roots is not None or stored["installation"] != STANDALONE)
        if is_ours or _is_under(place, self.own):
            raise OutOfBoundsError(
                f"{named} lies in Corral's own store or home, which is never a source.",
                "Keep the model elsewhere. To serve stored weights again, resubmit their model.",
            )


def real(place: str) -> str:
    """Where a path's links lead. A URL has none."""
    return os.path.realpath(place) if place.startswith("/") else place


def _is_under(place: str, roots: tuple[str, ...]) -> bool:
    return any(f"{place}/".startswith(f"{root.rstrip('/')}/") for root in roots)
