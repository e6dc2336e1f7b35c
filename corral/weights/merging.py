"""Storing an adapter: as it is, or merged into its base with one shard at a time on the disk."""

import json
import logging
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from corral.checkpoints.adapter_config import Adapter
from corral.checkpoints.contents import ModelContents
from corral.checkpoints.edits import plan_edits
from corral.checkpoints.files import ADAPTER_CONFIG, ADAPTER_WEIGHTS, INDEX
from corral.checkpoints.headers import size_bytes_of
from corral.sources.folder import FolderSource
from corral.sources.pinned import PinnedSource
from corral.spec.weight_sets import WeightFile, WeightSet
from corral.weights.scratch import scratch_set
from corral.weights.shard_merge import merge_shard, require_finite
from corral.weights.sourcing import Sourcing, store_folder
from corral.weights.stored import StoredSet

Rewrite = Callable[[Path, Path], None]
"""Writes a file of the merged model, given the base's."""

logger = logging.getLogger(__name__)


def store_adapter(target: StoredSet, sourcing: Sourcing) -> list[WeightFile]:
    """Its own files alone. A server that others share must never meet a NaN in it."""
    target.store.prepare(0)
    with scratch_set(target, sourcing.weights.largest_file_bytes) as inputs:
        sourcing.bring([ADAPTER_WEIGHTS], inputs)
        require_finite(inputs.local_path / ADAPTER_WEIGHTS)
        files = store_folder(inputs.local_path, target)
    others = [file.name for file in sourcing.weights.files if file.name != ADAPTER_WEIGHTS]
    return files + sourcing.bring(others, target)


def merge_into(target: StoredSet, weights: WeightSet, sourcing: Sourcing) -> list[WeightFile]:
    """Files that the adapter does not touch are brought as they are, and may be shared."""
    target.store.prepare(0)
    with scratch_set(target, weights.merging_bytes) as inputs:
        folder, made = inputs.local_path, inputs.local_path.with_name("merged")
        sourcing.bring((ADAPTER_CONFIG, ADAPTER_WEIGHTS), inputs)
        rewrites = _plan(folder, ModelContents(sourcing.sources.at(weights.origins[-1])))
        files = []
        for number, (name, rewrite) in enumerate(rewrites.items(), 1):
            sourcing.bring([name], inputs)
            logger.info("Merging into %s (%d of %d).", name, number, len(rewrites))
            made.mkdir()
            rewrite(folder / name, made / name)
            (folder / name).unlink()
            files += store_folder(made, target)
            shutil.rmtree(made)
    untouched = [file.name for file in weights.files if file.name not in rewrites]
    return files + sourcing.bring(untouched, target)


def _plan(folder: Path, base: ModelContents) -> dict[str, Rewrite]:
    """From the adapter in `folder`, since that copy has been checked against its hashes."""
    source = FolderSource()
    adapter = Adapter(PinnedSource(source, source.pin(str(folder), "main")))
    edits = plan_edits(adapter, base.source, base.tensors)
    by_shard = {
        shard: {name: edit for name, edit in edits.tensors.items() if edit.original in header}
        for shard, header in base.headers.items()
    }
    rewrites: dict[str, Rewrite] = {
        shard: partial(merge_shard, folder / ADAPTER_WEIGHTS, its_edits)
        for shard, its_edits in by_shard.items()
        if its_edits
    }
    if edits.settings:
        rewrites["config.json"] = partial(_rewrite_json, edits.applied_to)
        if base.choice.shard_of:
            shard_of = {name: shard for shard, its_edits in by_shard.items() for name in its_edits}
            total = {"metadata": {"total_size": size_bytes_of(base.tensors | edits.results)}}
            rewrites[INDEX] = partial(
                _rewrite_json, lambda index: total | {"weight_map": index["weight_map"] | shard_of}
            )
    return rewrites


def _rewrite_json(change: Callable[[Any], object], original: Path, target: Path) -> None:
    target.write_text(json.dumps(change(json.loads(original.read_bytes())), indent=2) + "\n")
