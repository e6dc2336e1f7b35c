"""Bringing a set's input files to where they are needed, reading as little as it can."""

import logging
from collections.abc import Collection, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path

from corral.basics.errors import CorralError, PermanentError
from corral.basics.progress import MIB, OnProgress, ProgressMeter, format_files
from corral.basics.threads import in_parallel, split_by
from corral.sources.factory import Sources
from corral.spec.weight_sets import (
    FileHasher,
    Snapshot,
    WeightFile,
    WeightSet,
    sets_prefix,
    total_bytes,
)
from corral.weights.stored import StoredSet, digest_in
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
        kept, missing = _kept_and_missing(target, files)
        twinned = [file for file in missing if file.hash in self._twins]
        copied = self._copy(twinned) if target is self._stored else self._read(twinned, target)
        if copied:
            logger.info("Copied %s from other weights in the store.", _describe(copied))
        copied_names = {file.name for file in copied}
        wanted = [file for file in missing if file.name not in copied_names]
        self._meter.bytes_total -= total_bytes(files) - total_bytes(wanted)
        target.store.prepare(total_bytes(wanted))
        brought = kept + copied
        for origin in self._origins:
            listed = {file.name for file in origin.files}
            if its := tuple(file for file in wanted if file.name in listed):
                logger.info(
                    "Streaming %s from %s at %.8s.", _describe(its), origin.repo, origin.commit
                )
                place = {"store": target.settings, "prefix": target.prefix}
                job = Job(hub=self.sources.hub, origin=origin, files=its, **place)
                brought += download(job, self.sources, target.store, self._meter.add)
        self.bytes_from_source += total_bytes(wanted)
        self.bytes_copied += total_bytes(copied)
        return brought

    def require_unchanged(self) -> None:
        """Pin the sources again, as a read notices a change only in its file, until it ends."""
        for origin in self._stamped:
            self.sources.pin(origin.repo, origin.commit)

    def _hash(self, origin: Snapshot) -> list[WeightFile]:
        logger.info("Hashing %s in %s.", _describe(origin.files), origin.repo)
        source = self.sources.at(origin)
        meter = ProgressMeter(total_bytes(origin.files), self.on_progress, "Hashed")

        def hashed(file: WeightFile) -> WeightFile:
            reader, hasher = source.open(file), FileHasher(file.replace(algorithm="sha256"))
            buffer = memoryview(bytearray(min(file.size, PART_BYTES)))
            for start in range(0, file.size, PART_BYTES):
                reader.read_into(part := buffer[: file.size - start], start)
                hasher.update(part)
                meter.add(len(part))
            return hasher.described()

        threads = self._stored.settings.buffer_mib * MIB // PART_BYTES
        return list(in_parallel(hashed, origin.files, threads, self.sources.deadline, "hashes"))

    def _copy(self, files: Sequence[WeightFile]) -> list[WeightFile]:
        def copy(file: WeightFile) -> WeightFile | None:
            twin = self._twins[file.hash]
            file = file.replace(blake3_parts=file.blake3_parts or twin.blake3_parts)
            is_copied = self._stored.store.copy(twin.name, self._stored.prefix + file.name, file)
            return file if is_copied else None

        return list(filter(None, in_parallel(copy, files)))

    def _read(self, files: list[WeightFile], target: StoredSet) -> list[WeightFile]:
        """None of them, if any is damaged."""

        def twin(file: WeightFile) -> StoredReader:
            return StoredReader(self._stored.store, self._twins[file.hash].name)

        try:
            return transfer(files, twin, target.store, target.prefix, target.settings.buffer_mib)
        except CorralError as error:
            logger.warning("%s Using the source instead.", error.message)
            return []


def store_folder(
    folder: Path, target: StoredSet, on_progress: OnProgress = lambda _: None
) -> list[WeightFile]:
    """Put the files that were made in `folder` into `target`, and return them."""
    made = FolderStore(folder)
    files = list(in_parallel(lambda entry: WeightFile.at(folder, entry.key), made.entries("")))
    kept, missing = _kept_and_missing(target, files)
    target.store.prepare(total_bytes(missing))
    logger.info("Storing %s.", _describe(missing))
    add = ProgressMeter(total_bytes(missing), on_progress).add
    ends = source_in(made, ""), target.store, target.prefix
    return kept + transfer(missing, *ends, target.settings.buffer_mib, on_bytes=add)


def _kept_and_missing(
    stored: StoredSet, files: Sequence[WeightFile]
) -> tuple[list[WeightFile], list[WeightFile]]:
    present = {entry.key for entry in stored.store.entries(stored.prefix)}

    def is_kept(file: WeightFile) -> bool:
        key = stored.prefix + file.name
        return key in present and stored.store.holds(key, file)

    kept, missing = split_by(is_kept, files)
    if kept:
        logger.info("Kept %s from an earlier run.", _describe(kept))
    return kept, missing


def _find_twins(stored: StoredSet, files: Collection[WeightFile]) -> dict[str, WeightFile]:
    """By hash, a file of another of the installation's sets, with its key for a name."""
    hashes = {file.hash for file in files}
    sizes = {file.size for file in files}
    entries = stored.store.entries(sets_prefix(stored.installation))
    digests = {digest_in(entry.key) for entry in entries if entry.size in sizes}

    def twins_in(digest: str) -> list[WeightFile]:
        other = stored.sibling(digest)
        with suppress(PermanentError):  # A damaged neighbour is no reason to fail.
            if manifest := other.manifest():
                twins = [file for file in manifest.files if file.hash in hashes]
                return [file.replace(name=other.prefix + file.name) for file in twins]
        return []

    others = sorted(digest for digest in digests if digest and digest != stored.digest)
    twins = chain.from_iterable(in_parallel(twins_in, others))
    return {twin.hash: twin for twin in sorted(twins, key=lambda twin: bool(twin.blake3_parts))}


def _describe(files: Sequence[WeightFile]) -> str:
    return format_files(len(files), total_bytes(files))
