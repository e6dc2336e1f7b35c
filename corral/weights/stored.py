"""One set of weights in a store: finding, checking, fetching and deleting it."""

import json
import logging
import re
import secrets
from datetime import datetime
from functools import cached_property
from pathlib import Path

from corral.basics.clock import Deadline
from corral.basics.errors import PermanentError, RefusedError, TransientError
from corral.basics.home import home
from corral.basics.progress import MIB, format_bytes
from corral.spec.plan import Plan
from corral.spec.settings.cluster import ClusterSettings
from corral.spec.settings.storage import StoreSettings
from corral.spec.weight_sets import MANIFEST_NAME, HubFile, Manifest, is_safe_name
from corral.weights.stores.store import Store, folder_of, open_store
from corral.weights.transfer import source_in, transfer

STANDALONE = "standalone"
"""Stands for the installation in the sets that `corral stage` makes on its own."""

_INSTALLATION = re.compile(r"[\w-]{1,64}", re.ASCII)
_DIGEST = re.compile(r"[0-9a-f]{64}")

logger = logging.getLogger(__name__)


class StoredSet:
    def __init__(self, settings: StoreSettings, installation: str, digest: str) -> None:
        if not _DIGEST.fullmatch(digest):
            raise RefusedError(f"{digest!r} is not a digest.", "Give 64 hexadecimal digits.")
        self.settings = settings
        self.installation = installation
        self.digest = digest
        self.prefix = f"{sets_prefix(installation)}{digest}/"
        self._folder = folder_of(settings)
        self._cache = StoreSettings(url=str(home() / "cache"))

    @staticmethod
    def of(plan: Plan, settings: ClusterSettings) -> "StoredSet":
        return StoredSet(settings.store, plan.owner.installation, plan.weights.digest)

    @cached_property
    def store(self) -> Store:
        return open_store(self.settings, Deadline())

    @property
    def uri(self) -> str:
        root = self._folder.as_uri() if self._folder else self.settings.url
        return f"{root.removesuffix('/')}/{self.prefix}"

    @property
    def local_path(self) -> Path:
        return (self._folder or Path(self._cache.url)) / self.prefix

    def sibling(self, digest: str) -> "StoredSet":
        """Another of the installation's sets, on the same connections."""
        other = StoredSet(self.settings, self.installation, digest)
        other.store = self.store
        return other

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
        """None unless the set has been published."""
        content = self.store.read(self.prefix + MANIFEST_NAME)
        return None if content is None else self._parse(content)

    def publish(self, manifest: Manifest) -> None:
        content = manifest.model_dump_json(indent=1).encode()
        try:
            self.store.put(self.prefix + MANIFEST_NAME, memoryview(content))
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
        """What is wrong with each file that is wrong. `full` reads and hashes every byte."""
        sizes = {entry.key: entry.size for entry in self.store.entries(self.prefix)}
        problems = {}
        for file in manifest.files:
            size = sizes.get(self.prefix + file.name)
            if size is None:
                problems[file.name] = "missing"
            elif size != file.size:
                problems[file.name] = f"{size:,} bytes instead of {file.size:,}"
            elif full and self._hash(file) != file.hash:
                problems[file.name] = "content does not match its hash"
        return problems

    def fetch(self, deadline: Deadline) -> None:
        """Make the set readable at `local_path`."""
        if (manifest := self.manifest()) is None:
            raise PermanentError(f"There are no weights at {self.uri}.", "Submit the model again.")
        cached = self if self._folder else self.cached()
        if cached is self or (cached.manifest() == manifest and not cached.verify(manifest)):
            return
        files = [f for f in manifest.files if not cached.store.holds(self.prefix + f.name, f)]
        size = sum(file.size for file in files)
        logger.info("Fetching %s from %s into the model cache.", format_bytes(size), self.uri)
        cached.store.prepare(size)
        source = source_in(open_store(self.settings, deadline), self.prefix)
        transfer(files, source, cached.store, self.prefix, self.settings.buffer_mib, deadline)
        cached.publish(manifest)
        cached.store.abort_unfinished(self.prefix)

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

    def _hash(self, file: HubFile) -> str:
        hasher, buffer = file.hasher(), memoryview(bytearray(min(file.size, 64 * MIB)))
        for start in range(0, file.size, 64 * MIB):
            chunk = buffer[: file.size - start]
            self.store.read_into(self.prefix + file.name, chunk, start)
            hasher.update(chunk)
        return hasher.hexdigest()

    def _parse(self, content: bytes) -> Manifest:
        where = self.uri + MANIFEST_NAME
        try:
            document = json.loads(content)
            if document["version"] > 1:
                raise PermanentError(f"A newer Corral wrote {where}.", "Upgrade Corral.")
            manifest = Manifest.read(document)
            if manifest.digest == self.digest and all(is_safe_name(f.name) for f in manifest.files):
                return manifest
        except (KeyError, TypeError, ValueError, RecursionError):
            pass
        raise PermanentError(f"{where} is damaged.", "Delete that file, and stage the set again.")


def stored_digests(settings: StoreSettings, installation: str) -> dict[str, datetime]:
    """When each of an installation's sets was last written to, whether it is whole or not."""
    store, prefix = open_store(settings, Deadline()), sets_prefix(installation)
    entries = store.entries(prefix) + store.unfinished(prefix)
    return {
        digest: entry.written_at
        for entry in sorted(entries, key=lambda entry: entry.written_at)
        if (digest := digest_in(entry.key))
    }


def sets_prefix(installation: str) -> str:
    if not _INSTALLATION.fullmatch(installation):
        raise RefusedError(
            f"{installation!r} is not an installation's id.", "Use letters, digits and hyphens."
        )
    return f"{installation}/weights/"


def digest_in(key: str) -> str | None:
    """The set that a key belongs to. None for something that Corral did not put there."""
    parts = key.split("/")
    return parts[2] if len(parts) > 3 and _DIGEST.fullmatch(parts[2]) else None
