"""One set of weights in a store: finding, checking, fetching and deleting it."""

import logging
import secrets
from collections.abc import Sequence
from datetime import datetime
from functools import cached_property
from pathlib import Path

from corral.basics.clock import Deadline
from corral.basics.errors import CorralError, PermanentError, RefusedError, TransientError
from corral.basics.home import home
from corral.basics.threads import in_parallel
from corral.spec.plan import Plan
from corral.spec.settings.cluster import ClusterSettings
from corral.spec.settings.storage import StoreSettings
from corral.spec.weight_sets import (
    BASE_DIGITS,
    DIGEST,
    MANIFEST_NAME,
    FileHasher,
    Manifest,
    WeightFile,
    is_safe_name,
    sets_prefix,
)
from corral.weights.fetching import fetch_set, no_weights_at
from corral.weights.stores.factory import open_store
from corral.weights.stores.store import Store

CACHE = "cache"

logger = logging.getLogger(__name__)


class StoredSet:
    def __init__(self, settings: StoreSettings, installation: str, digest: str) -> None:
        if not DIGEST.fullmatch(digest):
            raise RefusedError(f"{digest!r} is not a digest.", "Give 64 hexadecimal digits.")
        self.settings = settings
        self.installation = installation
        self.digest = digest
        self.prefix = f"{sets_prefix(installation)}{digest}/"
        self._folder = settings.folder
        self._cache = StoreSettings(url=str(home() / CACHE))

    @staticmethod
    def of(plan: Plan, settings: ClusterSettings) -> "StoredSet":
        return StoredSet(settings.store, plan.owner.installation, plan.weights.digest)

    @staticmethod
    def all_of(plan: Plan, settings: ClusterSettings) -> list["StoredSet"]:
        """Its own, and then its base's if it is a live adapter."""
        store, installation = settings.store, plan.owner.installation
        return [StoredSet(store, installation, each.digest) for each in plan.weights.stored_sets]

    @cached_property
    def store(self) -> Store:
        return open_store(self.settings, Deadline())

    @property
    def uri(self) -> str:
        root = self._folder.as_uri() if self._folder else self.settings.url
        return f"{root.removesuffix('/')}/{self.prefix}"

    @property
    def local_path(self) -> Path:
        return local_root(self.settings) / self.prefix

    def sibling(self, digest: str) -> "StoredSet":
        """Another of the installation's sets, on the same connections."""
        other = StoredSet(self.settings, self.installation, digest)
        other.store = self.store
        return other

    def adapters_in_bucket(self) -> list["StoredSet"]:
        """The published live adapters of this base. None for a folder, which needs no copy."""
        if self._folder:
            return []
        entries = self.store.entries(sets_prefix(self.installation) + self.digest[:BASE_DIGITS])
        digests = (digest_in(each.key) for each in entries if each.key.endswith(MANIFEST_NAME))
        return [self.sibling(each) for each in digests if each and each != self.digest]

    def is_apart_from(self, other: "StoredSet") -> bool:
        """Whether `other` is whole, and is not this very copy under another address."""
        if other.uri == self.uri or not (manifest := other.manifest()) or other.verify(manifest):
            return False
        probe = f"{self.prefix}.corral-probe-{secrets.token_hex(8)}"
        self.store.put(probe, memoryview(b"?"))
        try:
            return other.store.read(probe) is None
        finally:
            self.store.delete([probe])

    def manifest(self) -> Manifest | None:
        """Its manifest, or None unless the set has been published."""
        content = self.store.read(self.prefix + MANIFEST_NAME)
        where = self.uri + MANIFEST_NAME
        return None if content is None else Manifest.parse(content, where, self.digest)

    def publish(self, manifest: Manifest) -> None:
        try:
            self.store.put(self.prefix + MANIFEST_NAME, manifest.content)
        except TransientError:
            # Whoever publishes first aborts the other uploads to the set, this one among them.
            if (published := self.manifest()) is None or published.files != manifest.files:
                raise

    def read(self, name: str) -> bytes:
        content = self.store.read(self.prefix + name) if is_safe_name(name) else None
        if content is None:
            raise PermanentError(f"{self.uri} has no {name}.", "Stage the weights again.")
        return content

    def verify(self, manifest: Manifest, *, full: bool = False) -> dict[str, str]:
        """What is wrong with each file that is wrong.

        `full` hashes every byte, and gives a sound set the hashes of its parts if it lacks them.
        """
        entries = self.store.entries(self.prefix)
        sizes = {entry.key.removeprefix(self.prefix): entry.size for entry in entries}
        problems = manifest.problems_given(sizes)
        if full:
            sound, damaged = self.rehash([f for f in manifest.files if f.name not in problems])
            problems |= dict.fromkeys(damaged, "content does not match its hash")
            if not problems and tuple(sound) != manifest.files:
                self._amend(manifest, tuple(sound))
        return problems

    def rehash(self, files: Sequence[WeightFile]) -> tuple[list[WeightFile], list[str]]:
        """The files that match their hashes, with those of their parts; and the others' names."""

        def read(file: WeightFile) -> WeightFile:
            hasher, key = FileHasher(file), self.prefix + file.name
            self.store.stream(key, range(file.size), lambda _, chunk: hasher.update(chunk))
            return hasher.described()

        pairs = list(zip(files, in_parallel(read, files, deadline=Deadline()), strict=True))
        sound = [found for file, found in pairs if found.hash == file.hash]
        return sound, [file.name for file, found in pairs if found.hash != file.hash]

    def fetch(self, deadline: Deadline) -> None:
        """Make the set readable at `local_path`."""
        if not self._folder:
            source = self.settings.replace(url=self.uri)
            fetch_set(source, self.local_path, deadline)
        elif self.manifest() is None:
            raise no_weights_at(self.uri)

    def delete(self, deadline: Deadline) -> int:
        """Returns the number of objects. The caller makes sure that nothing uses the set."""
        store = open_store(self.settings, deadline)
        manifest_key = self.prefix + MANIFEST_NAME
        keys = [entry.key for entry in store.entries(self.prefix)]
        deadline.check("the weights to be deleted")
        if manifest_key in keys:  # First, so that half a set never passes for a whole one.
            store.delete([manifest_key])
        store.delete([key for key in keys if key != manifest_key])
        store.abort_unfinished(self.prefix)
        return len(keys)

    def cached(self) -> "StoredSet":
        """This machine's working copy of a set in a bucket."""
        return StoredSet(self._cache, self.installation, self.digest)

    def _amend(self, manifest: Manifest, files: tuple[WeightFile, ...]) -> None:
        try:
            if self.manifest() == manifest:  # It may have been deleted while we read.
                self.publish(manifest.replace(files=files))
                logger.info("Added BLAKE3 hashes to the manifest, for faster fetching.")
        except CorralError as error:
            logger.warning("Cannot add BLAKE3 hashes to the manifest. %s", error.message)


def local_root(settings: StoreSettings) -> Path:
    """Under which this machine has a store's sets, once they are fetched."""
    return settings.folder or home() / CACHE


def stored_digests(settings: StoreSettings, installation: str) -> dict[str, datetime]:
    """When each of an installation's sets was last written to, whether it is whole or not."""
    store, prefix = open_store(settings, Deadline()), sets_prefix(installation)
    entries = store.entries(prefix) + store.unfinished(prefix)
    return {
        digest: entry.written_at
        for entry in sorted(entries, key=lambda entry: entry.written_at)
        if (digest := digest_in(entry.key))
    }


def digest_in(key: str) -> str | None:
    """The set that a key belongs to. None for something that Corral did not put there."""
    parts = key.split("/")
    return parts[2] if len(parts) > 3 and DIGEST.fullmatch(parts[2]) else None
