"""Getting a set of weights into a store: as they are, merged, quantized, or both."""

import logging
from contextlib import suppress

from corral.basics.clock import Deadline
from corral.basics.errors import ChangedError, CorralError, PermanentError, TransientError
from corral.basics.progress import OnProgress, format_files
from corral.basics.values import Value
from corral.checkpoints.contents import find_contents
from corral.checkpoints.inspection import choose_weights
from corral.sources.factory import Sources
from corral.spec.settings.storage import HubSettings, StoreSettings
from corral.spec.submission import Submission
from corral.spec.weight_sets import (
    Manifest,
    Recipe,
    WeightFile,
    WeightSet,
    refuse_unsafe_names,
    total_bytes,
)
from corral.weights.quantize import quantize, require_quantizer
from corral.weights.scratch import scratch_set
from corral.weights.sourcing import Sourcing, store_folder
from corral.weights.stored import StoredSet

_DISCARD_SECONDS = 60

logger = logging.getLogger(__name__)


class Staged(Value):
    uri: str
    digest: str
    files: int
    bytes_total: int
    bytes_from_source: int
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
    sources = Sources(HubSettings(), store)
    contents = find_contents(sources, submission)
    weights = choose_weights(contents, submission.quantization, planned_digest)
    if planned and planned.digest != weights.digest:
        raise PermanentError(
            f"The uploader chose other files of {weights.repo} than Preflight did.",
            "Run the same version of Corral in the uploader's image as on the workers.",
        )
    stored = planned or StoredSet(store, installation, weights.digest)
    return stage(weights, stored, sources, on_progress)


def already_staged(stored: StoredSet) -> Staged | None:
    """The set, if it is whole. Asks only the store, whose copy may be the last one."""
    if (manifest := stored.manifest()) is None:
        return None
    if problems := stored.verify(manifest):
        logger.warning("The stored weights are incomplete: %s.", ", ".join(problems))
        return None
    logger.info("These weights are already in the store.")
    _abort_leftovers(stored)
    return _staged(stored, manifest)


def stage(
    weights: WeightSet,
    stored: StoredSet,
    sources: Sources,
    on_progress: OnProgress = lambda _: None,
) -> Staged:
    """Safe to repeat, and to run twice at once: both write the same bytes to the same keys."""
    refuse_unsafe_names(weights.repo, weights.files)
    if staged := already_staged(stored):
        return staged
    if weights.recipe:
        require_quantizer(weights.recipe.tool_version)
    try:
        own = WeightSet(**dict(weights.origins[0])) if weights.live else weights
        sourcing = Sourcing(own, stored, sources, on_progress)
        if weights.live:
            from corral.weights.merging import store_adapter

            files = store_adapter(stored, sourcing)
        elif weights.recipe:
            files = _quantize_into(stored, weights.recipe, sourcing)
        else:
            files = _assemble_in(stored, sourcing)
        sourcing.require_unchanged()
    except ChangedError:
        _discard(stored)
        raise
    files = sorted(_with_part_hashes(stored, files), key=lambda file: file.name)
    manifest = Manifest(**dict(weights, files=files), digest=stored.digest)
    if problems := stored.verify(manifest):
        raise TransientError(
            f"Something changed {stored.uri} while it was being staged:",
            "Try again.",
            [f"{name}: {problem}" for name, problem in problems.items()],
        )
    stored.publish(manifest)
    _abort_leftovers(stored)
    return _staged(stored, manifest, sourcing.bytes_from_source, sourcing.bytes_copied)


def _with_part_hashes(stored: StoredSet, files: list[WeightFile]) -> list[WeightFile]:
    """Reads back what did not pass through this run: an earlier run's files, or an older set's."""
    if unread := [file for file in files if not file.blake3_parts]:
        logger.info("Hashing %s in the store.", format_files(len(unread), total_bytes(unread)))
    sound, damaged = stored.rehash(unread)
    if damaged:
        stored.store.delete([stored.prefix + name for name in damaged])
        raise TransientError(f"{stored.uri} held damaged files:", "Try again.", damaged)
    return sound + [file for file in files if file.blake3_parts]


def _abort_leftovers(stored: StoredSet) -> None:
    """Only for a published set, where a live process that loses its upload finds the file done."""
    try:
        stored.store.abort_unfinished(stored.prefix)
    except CorralError as error:
        logger.warning("Unfinished uploads of earlier runs may remain. %s", error.message)


def _discard(stored: StoredSet) -> None:
    """No rerun can finish a set whose source has changed, so its files are not worth keeping."""
    with suppress(CorralError):  # The first cause matters.
        if stored.manifest() is None:
            stored.delete(Deadline(_DISCARD_SECONDS))


def _assemble_in(target: StoredSet, sourcing: Sourcing) -> list[WeightFile]:
    if not sourcing.weights.merge:
        return sourcing.bring([file.name for file in sourcing.weights.files], target)
    from corral.weights.merging import merge_into  # A plain copy does not pay for numpy.

    return merge_into(target, sourcing.weights, sourcing)


def _quantize_into(stored: StoredSet, recipe: Recipe, sourcing: Sourcing) -> list[WeightFile]:
    """The one path that has the whole model on a disk."""
    stored.store.prepare(0)
    # The original and its quantized copy, which in FP8 is a little over half as large.
    with scratch_set(stored, sourcing.weights.bytes_total * 8 // 5) as original:
        _assemble_in(original, sourcing)
        quantized = original.local_path.with_name("quantized")
        quantize(original.local_path, quantized, recipe)
        return store_folder(quantized, stored, sourcing.on_progress)


def _staged(stored: StoredSet, manifest: Manifest, from_source: int = 0, copied: int = 0) -> Staged:
    return Staged(
        uri=stored.uri,
        digest=stored.digest,
        files=len(manifest.files),
        bytes_total=manifest.bytes_total,
        bytes_from_source=from_source,
        bytes_copied=copied,
    )
