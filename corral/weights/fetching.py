"""Copying a stored set to a folder, from which a model server loads it.

A file gets its name once its hash is right, and the manifest comes last. Nothing that is found in
the folder is trusted: a second run hashes it again. So no write need wait for the disk.
"""

import logging
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from queue import SimpleQueue

from corral.basics.clock import Deadline
from corral.basics.errors import PermanentError, RefusedError, TransientError
from corral.basics.progress import OnProgress, ProgressMeter, format_files
from corral.basics.threads import Pool, in_parallel, split_by
from corral.basics.values import Value
from corral.spec.settings.storage import StoreSettings
from corral.spec.weight_sets import (
    DIGEST,
    MANIFEST_NAME,
    PARTIAL_PREFIX,
    Manifest,
    WeightFile,
    is_safe_name,
    total_bytes,
)
from corral.weights.stores.factory import open_store
from corral.weights.stores.folder import FolderStore, locked
from corral.weights.to_disk import CONNECTIONS, copy_to_disk

POLL_SECONDS = 0.25
BATCHES_AT_ONCE = 2

logger = logging.getLogger(__name__)


class Fetched(Value):
    folder: Path
    digest: str
    files: int
    bytes_total: int
    bytes_fetched: int
    """The rest was in the folder already."""


def fetch_set(
    source: StoreSettings,
    folder: Path,
    deadline: Deadline,
    *,
    connections: int = CONNECTIONS,
    wait_seconds: float = 0,
    expected_bytes: int = 0,
    on_progress: OnProgress = lambda _: None,
) -> Fetched:
    """Copy a set to `folder`. The `url` of `source` is the set's own.

    For `wait_seconds` the set may be unfinished or missing, and files are taken as they appear.
    Until the manifest is there, only `expected_bytes` can tell whether the disk is large enough.
    """
    if source.folder == folder:
        raise RefusedError(f"{folder} is the set itself.", "Name another folder.")
    meter = ProgressMeter(expected_bytes, on_progress, "Fetched")
    copy = _Copy(source, FolderStore(folder, is_durable=False), connections, deadline, meter)
    with ExitStack() as stack:
        stack.callback(copy.pool.close)
        manifest = None if wait_seconds else copy.require_whole_set()
        copy.target.prepare(0)
        _wait_for_lock(folder, stack, deadline)
        for partial in folder.rglob(f"{PARTIAL_PREFIX}*"):
            partial.unlink()
        if expected_bytes:
            present = sum(entry.size for entry in copy.target.entries(""))
            copy.target.prepare(expected_bytes - present)
        waiting = deadline.within(wait_seconds, "Check the upload, or raise --wait.")
        return copy.finish(manifest or _follow_upload(copy, waiting))


def no_weights_at(uri: str) -> PermanentError:
    return PermanentError(
        f"There are no weights at {uri}: it has no {MANIFEST_NAME}.",
        "Check the address, or stage the weights again.",
    )


@dataclass
class _Copy:
    source: StoreSettings
    target: FolderStore
    connections: int
    deadline: Deadline
    meter: ProgressMeter

    def __post_init__(self) -> None:
        self.uri = f"{self.source.url.removesuffix('/')}/"
        self._store = open_store(self.source, self.deadline)
        self._verified: dict[str, WeightFile] = {}
        self._fetched: list[WeightFile] = []
        self._under_way: set[str] = set()
        self._ended: SimpleQueue[set[str]] = SimpleQueue()
        self._errors: list[BaseException] = []
        self.pool = Pool(BATCHES_AT_ONCE, self._errors)

    def look(self) -> tuple[Manifest | None, dict[str, int]]:
        """The store's manifest, and the size of each file that it has."""
        sizes = {entry.key: entry.size for entry in self._store.entries("")}
        if MANIFEST_NAME not in sizes or (content := self._store.read(MANIFEST_NAME)) is None:
            return None, sizes
        name = self.uri.split("/")[-2]
        digest = name if DIGEST.fullmatch(name) else None
        return Manifest.parse(content, self.uri + MANIFEST_NAME, digest), sizes

    def require_whole_set(self) -> Manifest:
        manifest, sizes = self.look()
        if manifest is None:
            raise no_weights_at(self.uri)
        if problems := manifest.problems_given(sizes):
            lines = [f"{name}: {problem}" for name, problem in problems.items()]
            raise PermanentError(f"{self.uri} is incomplete:", "Stage it again.", lines[:10])
        return manifest

    def take_early(self, sizes: dict[str, int]) -> None:
        """Go by the hash that the uploader checked; the manifest has the last word.

        It does not wait for the files, or the link would be idle while each batch is hashed.
        """
        self._collect(waits=False)
        if self.target.read(MANIFEST_NAME):  # It may be another set's, which only ours can tell.
            return
        begun = self._verified.keys() | self._under_way
        names = [name for name in sizes if is_safe_name(name) and name not in begun]
        if files := list(filter(None, in_parallel(self._store.describe, names))):
            self.meter.bytes_total = max(self.meter.bytes_total, sum(sizes.values()))
            self._under_way |= {file.name for file in files}
            self.pool.submit(self._take_batch, files)

    def finish(self, manifest: Manifest) -> Fetched:
        self._collect(waits=True)
        folder = self.target.root
        if content := self.target.read(MANIFEST_NAME):
            with suppress(PermanentError):  # A power cut may have spoilt it.
                if Manifest.parse(content, "", None).digest != manifest.digest:
                    raise RefusedError(f"{folder} holds other weights.", "Name an empty folder.")
        self.meter.bytes_total = manifest.bytes_total
        self._take([file for file in manifest.files if not self._is_verified(file)])
        self.target.delete(list(self._verified.keys() - {file.name for file in manifest.files}))
        self.target.put(MANIFEST_NAME, manifest.content)
        return Fetched(
            folder=folder,
            digest=manifest.digest,
            files=len(manifest.files),
            bytes_total=manifest.bytes_total,
            bytes_fetched=total_bytes(self._fetched),
        )

    def _is_verified(self, file: WeightFile) -> bool:
        return file.has_content_of(self._verified.get(file.name))

    def _take_batch(self, files: Sequence[WeightFile]) -> None:
        with suppress(TransientError):  # The next look finds them again.
            self._take(files)
        self._ended.put({file.name for file in files})

    def _collect(self, *, waits: bool) -> None:
        while self._under_way and (waits or self._errors or not self._ended.empty()):
            self._under_way -= self.pool.take(self._ended, self.deadline, "the weights")

    def _take(self, files: Sequence[WeightFile]) -> None:
        kept, wanted = split_by(lambda file: self.target.holds(file.name, file), files)
        if unseen := [file for file in kept if file.name not in self._verified]:
            logger.info("Kept %s.", format_files(len(unseen), total_bytes(unseen)))
            self.meter.add(total_bytes(unseen))
        if wanted:
            self.target.delete([MANIFEST_NAME, *(file.name for file in wanted)])
            self.target.prepare(total_bytes(wanted))
            ends = self._store, self.target
            copy_to_disk(wanted, *ends, self.connections, self.deadline, self.meter.add)
        self._fetched.extend(wanted)
        self._verified.update({file.name: file for file in files})


def _follow_upload(copy: _Copy, waiting: Deadline) -> Manifest:
    """Until the set is whole. The uploader outlasts an outage of the store, and so must this."""
    said = ""
    while True:
        subject, pause_seconds = f"the upload to {copy.uri}", POLL_SECONDS
        try:
            manifest, sizes = copy.look()
            if manifest and not manifest.problems_given(sizes):
                return manifest
            copy.take_early(sizes)
        except TransientError as error:
            subject, pause_seconds = f"the store ({error.message.rstrip('.')})", 2
        if subject != said:
            logger.info("Waiting for %s.", said := subject)
        waiting.sleep(pause_seconds, subject)


def _wait_for_lock(folder: Path, stack: ExitStack, deadline: Deadline) -> None:
    """Two servers of one set share a cache."""
    while True:
        try:
            return stack.enter_context(locked(folder, waits=False))
        except BlockingIOError:
            deadline.sleep(POLL_SECONDS, f"another fetch into {folder} to end")
        except OSError:  # NFS cannot lock a folder, which is no reason to fail.
            return None
