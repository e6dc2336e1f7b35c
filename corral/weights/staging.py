"""Getting a set of weights into a store, moving as little from the Hub as it can."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from corral.basics.errors import CorralError, PermanentError, TransientError
from corral.basics.progress import Meter, OnProgress, format_files
from corral.basics.threads import in_parallel, split_by
from corral.basics.values import Value
from corral.checkpoints.inspection import choose_weights
from corral.sources.hub import Hub
from corral.spec.settings.storage import HubSettings, StoreSettings
from corral.spec.submission import Submission
from corral.spec.weight_sets import (
    HubFile,
    Manifest,
    Recipe,
    WeightSet,
    refuse_unsafe_names,
    total_bytes,
)
from corral.weights.quantize import quantize, require_quantizer
from corral.weights.scratch import scratch_folder
from corral.weights.stored import StoredSet, digest_in, sets_prefix
from corral.weights.stores.folder import FolderStore
from corral.weights.transfer import StoredReader, source_in, transfer
from corral.weights.workers import Job, download

logger = logging.getLogger(__name__)


class Staged(Value):
    uri: str
    digest: str
    files: int
    bytes_total: int
    bytes_from_hub: int
    bytes_copied: int
    """Taken from other sets in the same store."""


def stage_model(
    submission: Submission,
    store: StoreSettings,
    installation: str,
    planned_digest: str,
    on_progress: OnProgress,
) -> Staged:
    """All of `corral stage`. `planned_digest` is empty unless Preflight chose the weights."""
    planned = StoredSet(store, installation, planned_digest) if planned_digest else None
    if planned and (staged := already_staged(planned)):
        return staged
    hub = Hub(HubSettings())
    snapshot = hub.pin(submission.model_repo, submission.model_revision)
    weights = choose_weights(hub, snapshot, submission.quantization, planned_digest)
    if planned and planned.digest != weights.digest:
        raise PermanentError(
            f"The uploader chose other files of {weights.repo} than Preflight did.",
            "Run the same version of Corral in the uploader's image as on the workers.",
        )
    stored = planned or StoredSet(store, installation, weights.digest)
    return stage(weights, stored, hub, on_progress)


def already_staged(stored: StoredSet) -> Staged | None:
    """Asks only the store, whose copy may be the last one."""
    if (manifest := stored.manifest()) is None:
        return None
    if problems := stored.verify(manifest):
        logger.warning("The stored weights are incomplete: %s.", ", ".join(problems))
        return None
    logger.info("These weights are already in the store.")
    _abort_leftovers(stored)
    return _staged(stored, manifest)


def stage(
    weights: WeightSet, stored: StoredSet, hub: Hub, on_progress: OnProgress = lambda _: None
) -> Staged:
    """Safe to repeat, and to run twice at once: both write the same bytes to the same keys."""
    refuse_unsafe_names(weights.repo, weights.files)
    if staged := already_staged(stored):
        return staged
    if weights.recipe:
        files, from_hub, copied = _quantize_into(stored, weights, weights.recipe, hub, on_progress)
    else:
        files = weights.files
        from_hub, copied = _mirror_into(stored, weights, hub, on_progress)
    manifest = Manifest(
        digest=stored.digest,
        repo=weights.repo,
        commit=weights.commit,
        recipe=weights.recipe,
        files=files,
    )
    if problems := stored.verify(manifest):
        raise TransientError(
            f"Something changed {stored.uri} while it was being staged:",
            "Try again.",
            [f"{name}: {problem}" for name, problem in problems.items()],
        )
    stored.publish(manifest)
    _abort_leftovers(stored)
    return _staged(stored, manifest, from_hub, copied)


def _abort_leftovers(stored: StoredSet) -> None:
    """Only for a published set, where a live process that loses its upload finds the file done."""
    try:
        stored.store.abort_unfinished(stored.prefix)
    except CorralError as error:
        logger.warning("Unfinished uploads of earlier runs may remain. %s", error.message)


def _mirror_into(
    stored: StoredSet, weights: WeightSet, hub: Hub, on_progress: OnProgress
) -> tuple[int, int]:
    """Returns the bytes that came from the Hub, and those copied inside the store."""
    missing = _not_yet_in(stored, weights.files)
    twins = _find_twins(stored, missing)

    def copy(file: HubFile) -> bool:
        key = stored.prefix + file.name
        return file.hash in twins and stored.store.copy(twins[file.hash], key, file)

    copied, wanted = split_by(copy, missing)
    if copied:
        logger.info("Copied %s from other weights in the store.", _describe(copied))
    stored.store.prepare(total_bytes(wanted))
    _download(weights, wanted, stored, hub, on_progress)
    return total_bytes(wanted), total_bytes(copied)


def _quantize_into(
    stored: StoredSet, weights: WeightSet, recipe: Recipe, hub: Hub, on_progress: OnProgress
) -> tuple[tuple[HubFile, ...], int, int]:
    """The one path through a disk. Returns the stored files, and then as `_mirror_into` does."""
    require_quantizer(recipe.tool_version)
    stored.store.prepare(0)
    # The original and its quantized copy, which in FP8 is a little over half as large.
    with scratch_folder(total_bytes(weights.files) * 8 // 5) as folder:
        settings = stored.settings.model_copy(update={"url": str(folder)})
        original, target = StoredSet(settings, "original", stored.digest), folder / "quantized"
        copied = _fetch_twins(stored, weights.files, original)
        wanted = [file for file in weights.files if file not in copied]
        _download(weights, wanted, original, hub, on_progress)
        quantize(original.local_path, target, recipe)
        names = [entry.key for entry in FolderStore(target).entries("")]
        files = tuple(in_parallel(partial(HubFile.at, target), names))
        missing = _not_yet_in(stored, files)
        stored.store.prepare(total_bytes(missing))
        logger.info("Storing %s.", _describe(missing))
        source, add = (
            source_in(FolderStore(target), ""),
            Meter(total_bytes(missing), on_progress).add,
        )
        transfer(missing, source, stored.store, stored.prefix, settings.buffer_mib, on_bytes=add)
    return files, total_bytes(wanted), total_bytes(copied)


def _fetch_twins(stored: StoredSet, files: Sequence[HubFile], target: StoredSet) -> list[HubFile]:
    """Bring to `target` those of `files` that the store has. None, if any of them is damaged."""
    twins = _find_twins(stored, files)
    found = [file for file in files if file.hash in twins]
    if found:
        logger.info("Reading %s from other weights in the store.", _describe(found))

    def source(file: HubFile) -> StoredReader:
        return StoredReader(stored.store, twins[file.hash])

    try:
        transfer(found, source, target.store, target.prefix, target.settings.buffer_mib)
    except CorralError as error:
        logger.warning("%s Using the Hub instead.", error.message)
        return []
    return found


def _download(
    weights: WeightSet, files: list[HubFile], target: StoredSet, hub: Hub, on_progress: OnProgress
) -> None:
    if files:
        logger.info("Streaming %s from %s at %.8s.", _describe(files), weights.repo, weights.commit)
        weights = weights.model_copy(update={"files": tuple(files)})
        job = Job(hub=hub.settings, store=target.settings, prefix=target.prefix, weights=weights)
        download(job, hub, target.store, Meter(total_bytes(files), on_progress).add)


def _not_yet_in(stored: StoredSet, files: Sequence[HubFile]) -> list[HubFile]:
    present = {entry.key for entry in stored.store.entries(stored.prefix)}

    def is_kept(file: HubFile) -> bool:
        key = stored.prefix + file.name
        return key in present and stored.store.holds(key, file)

    kept, missing = split_by(is_kept, files)
    if kept:
        logger.info("Kept %s from an earlier run.", _describe(kept))
    return missing


def _find_twins(stored: StoredSet, files: Sequence[HubFile]) -> dict[str, str]:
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


def _staged(stored: StoredSet, manifest: Manifest, from_hub: int = 0, copied: int = 0) -> Staged:
    return Staged(
        uri=stored.uri,
        digest=stored.digest,
        files=len(manifest.files),
        bytes_total=manifest.bytes_total,
        bytes_from_hub=from_hub,
        bytes_copied=copied,
    )


def _describe(files: Sequence[HubFile]) -> str:
    return format_files(len(files), total_bytes(files))
