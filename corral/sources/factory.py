"""The only code that asks which kind a source is."""

from dataclasses import dataclass, field
from typing import Self

from corral.basics.clock import Deadline
from corral.sources.bounds import Bounds, real
from corral.sources.folder import FolderSource
from corral.sources.hub import Hub
from corral.sources.pinned import PinnedSource
from corral.sources.source import Source
from corral.spec.settings.cluster import ClusterSettings
from corral.spec.settings.storage import HubSettings, StoreSettings
from corral.spec.weight_sets import Snapshot, WeightSet


@dataclass
class Sources:
    """Opening one contacts nothing. A bucket is read at the endpoint of `store`, with its keys."""

    hub: HubSettings
    store: StoreSettings
    deadline: Deadline = field(default_factory=Deadline)
    bounds: Bounds = field(default_factory=Bounds)
    timeout_seconds: float = 30
    _opened: dict[str, Source] = field(default_factory=dict, init=False)

    @classmethod
    def of(
        cls, settings: ClusterSettings, deadline: Deadline | None = None, *, confined: bool = False
    ) -> Self:
        bounds = Bounds.confining_to(settings) if confined else Bounds()
        return cls(settings.hub, settings.store, deadline or Deadline(), bounds)

    def open(self, repo: str) -> Source:
        if repo not in self._opened:
            self._opened[repo] = self._open(repo)
        return self._opened[repo]

    def pin(self, repo: str, revision: str) -> PinnedSource:
        return self.at(self.open(repo).pin(repo, revision))

    def at(self, snapshot: Snapshot) -> PinnedSource:
        return PinnedSource(self.open(snapshot.repo), snapshot)

    def behind(self, weights: WeightSet) -> list[Source]:
        return [self.open(origin.repo) for origin in weights.origins]

    def _open(self, repo: str) -> Source:
        if not repo.startswith(("/", "s3://")):
            return Hub(self.hub, self.deadline, self.timeout_seconds)
        self.bounds.require(real(repo), named=repo)
        if repo.startswith("/"):
            return FolderSource(self.bounds)
        from corral.sources.bucket import BucketSource  # The others do not pay for botocore.

        return BucketSource(self.store.replace(url=repo), self.deadline, self.timeout_seconds)
