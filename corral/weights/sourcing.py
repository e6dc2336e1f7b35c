"""Bringing a set's input files to where they are needed, reading as little as it can."""

import hashlib
import logging
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

from corral.basics.errors import CorralError, PermanentError
from corral.basics.progress import MIB, OnProgress, ProgressMeter, format_files
from corral.basics.threads import in_parallel, split_by
from corral.sources.factory import Sources
from corral.spec.weight_sets import Snapshot, WeightFile, WeightSet, total_bytes
from corral.weights.stored import StoredSet, digest_in, sets_prefix
from corral.weights.stores.folder import FolderStore
from corral.weights.transfer import PART_BYTES, StoredReader, source_in, transfer
from corral.weights.workers import Job, download

logger = logging.getLogger(__name__)


class Sourcing:
    """Each file comes from an earlier run, from another set in the store, or from its source.

    A file that has only a stamp is hashed first. That costs a read, but an object must be given its
    hash when it is begun, and the store may turn out to have the file already.
    """

    def __init__(
        self, weights: WeightSet, stored: StoredSet, sources: Sources, on_progress: OnProgress
    ) -> None:
        self.bytes_from_source = 0
        self.bytes_copied = 0
        self._stored = stored
        self.weights = weights
        self.sources = sources
        self.on_progress = on_progress
        self._origins = weights.origins
        self._stamped = [
            it for it in self._origins if any(f.algorithm == "stamp" for f in it.files)
        ]
        self._files = {file.name: file for origin in self._origins for file in origin.files}
        for origin in self._stamped:
            self._files |= {file.name: file for file in self._hash(origin)}
        self._twins = _find_twins(stored, self._files.values())
        self._meter = ProgressMeter(total_bytes(self._files.values()), on_progress)

    def bring(self, names: Collection[str], target: StoredSet) -> list[WeightFile]:
        """Into the set itself, or into scratch. Returns the files with their content's hashes."""
        files = [self._files[name] for name in names]
        missing = _not_yet_in(target, files)
        twinned = [file for file in missing if file.hash in self._twins]
        copied = self._copy(twinned) if target is self._stored else self._read(twinned, target)
        if copied:
            logger.info("Copied %s from other weights in the store.", _describe(copied))
        wanted = [file for file in missing if file not in copied]
        self._meter.bytes_total -= total_bytes(files) - total_bytes(wanted)
        target.store.prepare(total_bytes(wanted))
        for origin in self._origins:
            listed = {file.name for file in origin.files}
            if its := tuple(file for file in wanted if file.name in listed):
                logger.info(
                    "Streaming %s from %s at %.8s.", _describe(its), origin.repo, origin.commit
                )
                place = {"store": target.settings, "prefix": target.prefix}
                job = Job(hub=self.sources.hub, origin=origin, files=its, **place)
                download(job, self.sources, target.store, self._meter.add)
        self.bytes_from_source += total_bytes(wanted)
        self.bytes_copied += total_bytes(copied)
        return files

    def require_unchanged(self) -> None:
        """Pin the sources again, as a read notices a change only in its file, until it ends."""
        for origin in self._stamped:
            self.sources.pin(origin.repo, origin.commit)

    def _hash(self, origin: Snapshot) -> list[WeightFile]:
        logger.info("Hashing %s in %s.", _describe(origin.files), origin.repo)
        source = self.sources.at(origin)
        meter = ProgressMeter(total_bytes(origin.files), self.on_progress, "Hashed")

        def hashed(file: WeightFile) -> WeightFile:
            reader, digest = source.open(file), hashlib.sha256()
            buffer = memoryview(bytearray(min(file.size, PART_BYTES)))
            for start in range(0, file.size, PART_BYTES):
                reader.read_into(part := buffer[: file.size - start], start)
                digest.update(part)
                meter.add(len(part))
            return file.replace(algorithm="sha256", hash=digest.hexdigest())

        threads = self._stored.settings.buffer_mib * MIB // PART_BYTES
        return list(in_parallel(hashed, origin.files, threads, self.sources.deadline, "hashes"))

    def _copy(self, files: Sequence[WeightFile]) -> list[WeightFile]:
        def copy(file: WeightFile) -> bool:
            key = self._stored.prefix + file.name
            return self._stored.store.copy(self._twins[file.hash], key, file)

        return split_by(copy, files)[0]

    def _read(self, files: list[WeightFile], target: StoredSet) -> list[WeightFile]:
        """None of them, if any is damaged."""

        def twin(file: WeightFile) -> StoredReader:
            return StoredReader(self._stored.store, self._twins[file.hash])

        try:
            transfer(files, twin, target.store, target.prefix, target.settings.buffer_mib)
        except CorralError as error:
            logger.warning("%s Using the source instead.", error.message)
            return []
        return files


def store_folder(
    folder: Path, target: StoredSet, on_progress: OnProgress = lambda _: None
) -> list[WeightFile]:
    """Put the files that were made in `folder` into `target`, and return them."""
    made = FolderStore(folder)
    files = list(in_parallel(lambda entry: WeightFile.at(folder, entry.key), made.entries("")))
    missing = _not_yet_in(target, files)
    target.store.prepare(total_bytes(missing))
    logger.info("Storing %s.", _describe(missing))
    add = ProgressMeter(total_bytes(missing), on_progress).add
    buffer_mib = target.settings.buffer_mib
    transfer(missing, source_in(made, ""), target.store, target.prefix, buffer_mib, on_bytes=add)
    return files


def _not_yet_in(stored: StoredSet, files: Sequence[WeightFile]) -> list[WeightFile]:
    present = {entry.key for entry in stored.store.entries(stored.prefix)}

    def is_kept(file: WeightFile) -> bool:
        key = stored.prefix + file.name
        return key in present and stored.store.holds(key, file)

    kept, missing = split_by(is_kept, files)
    if kept:
        logger.info("Kept %s from an earlier run.", _describe(kept))
    return missing


def _find_twins(stored: StoredSet, files: Collection[WeightFile]) -> dict[str, str]:
    """By hash, a key in another of the installation's sets that may hold the same content."""
    sizes = {file.size for file in files}
    entries = stored.store.entries(sets_prefix(stored.installation))
    digests = {digest_in(entry.key) for entry in entries if entry.size in sizes}

    def keys_in(digest: str) -> dict[str, str]:
        other = stored.sibling(digest)
        with suppress(PermanentError):  # A damaged neighbour is no reason to fail.
            if manifest := other.manifest():
                return {file.hash: other.prefix + file.name for file in manifest.files}
        return {}

    others = sorted(digest for digest in digests if digest and digest != stored.digest)
    return {hash: key for keys in in_parallel(keys_in, others) for hash, key in keys.items()}


def _describe(files: Sequence[WeightFile]) -> str:
    return format_files(len(files), total_bytes(files))
