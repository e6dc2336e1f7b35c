"""Quantizing a folder of weights with llmcompressor, one shard at a time."""

import contextlib
import importlib.metadata
import io
import itertools
import logging
import shutil
import sys
from pathlib import Path
from typing import TypeVar

from corral.basics.errors import PermanentError, RefusedError, how_to_install
from corral.basics.remedies import Option, Remedy
from corral.spec.weight_sets import Recipe

log = logging.getLogger(__name__)

Part = TypeVar("Part")


def require_quantizer(version: str) -> None:
    """Refuse any other version of the tool, since a set's digest names the one that wrote it."""
    try:
        installed = importlib.metadata.version("llmcompressor")
    except importlib.metadata.PackageNotFoundError:
        installed = "none"
    if installed != version:
        raise RefusedError(
            f"Quantizing needs llmcompressor {version} (installed: {installed}).",
            how_to_install("quantize"),
        )


def quantize(source: Path, target: Path, recipe: Recipe) -> None:
    """Write the whole quantized model to `target`, or on failure leave no `target` at all."""
    require_quantizer(recipe.tool_version)
    try:
        _run_llmcompressor(source, target, recipe)
    except BaseException as error:
        shutil.rmtree(target, ignore_errors=True)
        if not isinstance(error, Exception):
            raise
        raise PermanentError(
            f"Quantizing to {recipe.mode} failed: {type(error).__name__}: {error}",
            Remedy(
                "If the uploader had enough memory and disk, submit with ",
                Option("quantization", "none"),
                ", or submit a checkpoint that is already quantized.",
            ),
        ) from error
    log.info("Quantized %.1f MB to %.1f MB.", _megabytes(source), _megabytes(target))


def _run_llmcompressor(source: Path, target: Path, recipe: Recipe) -> None:
    progress = _Progress(len(list(source.glob("*.safetensors"))), recipe.mode)
    # Its log goes to standard output, which belongs to --json, and its bars would fill ours.
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        from compressed_tensors.quantization import preset_name_to_scheme
        from llmcompressor import model_free_ptq

        preset = {"fp8": "FP8_DYNAMIC", "w4a16": "W4A16"}[recipe.mode]
        scheme = preset_name_to_scheme(preset, ["Linear"])
        scheme.weights.group_size = recipe.group_size
        model_free_ptq(
            source,
            target,
            scheme,
            ignore=recipe.ignore,
            max_workers=1,
            device="cpu",
            converter=progress,
        )


class _Progress:
    """An llmcompressor converter that changes no weights, and reports each shard as it passes."""

    def __init__(self, shards: int, mode: str) -> None:
        self._shards, self._mode = shards, mode
        self._numbers = itertools.count(1)
        self._stderr = sys.stderr

    def process(self, tensors: Part) -> Part:
        number = next(self._numbers)
        with contextlib.redirect_stderr(self._stderr):
            log.info("Quantizing shard %d of %d to %s.", number, self._shards, self._mode)
        return tensors

    def get_dependencies(self, weight_name: str) -> set[str]:
        return set()

    def update_config(self, config: object) -> None:
        """Drops a declaration left over from an earlier quantization, which would be merged."""

    def _unchanged(self, part: Part) -> Part:
        return part

    validate = update_model_config = _unchanged


def _megabytes(folder: Path) -> float:
    return sum(shard.stat().st_size for shard in folder.glob("*.safetensors")) / 1e6
