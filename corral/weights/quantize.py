"""Quantizing a folder of weights with llmcompressor, one shard at a time."""

import contextlib
import importlib.metadata
import io
import logging
import shutil
from pathlib import Path

from corral.errors import PermanentError, RefusedError
from corral.weights.sets import Recipe

log = logging.getLogger(__name__)

INSTALL_QUANTIZER = "Install Corral's `quantize` extra: pip install '.[quantize]' in its checkout."


def require_quantizer(recipe: Recipe) -> None:
    """A set's digest names the tool's version, so no other version may write it."""
    try:
        installed = importlib.metadata.version("llmcompressor")
    except importlib.metadata.PackageNotFoundError:
        installed = "none"
    if installed != recipe.tool_version:
        raise RefusedError(
            f"Quantizing needs llmcompressor {recipe.tool_version} (installed: {installed}).",
            INSTALL_QUANTIZER,
        )


def quantize(source: Path, target: Path, recipe: Recipe) -> None:
    """Write the whole quantized model to `target`, or on failure leave no `target` at all."""
    require_quantizer(recipe)
    shards = len(list(source.glob("*.safetensors")))
    log.info("Quantizing %d %s to %s.", shards, "shard" if shards == 1 else "shards", recipe.mode)
    try:
        _run_llmcompressor(source, target, recipe)
    except BaseException as error:
        shutil.rmtree(target, ignore_errors=True)
        if not isinstance(error, Exception):
            raise
        raise PermanentError(
            f"Quantizing to {recipe.mode} failed: {type(error).__name__}: {error}",
            "If the uploader had enough memory and disk, submit with --quantization none, or "
            "submit a checkpoint that is already quantized.",
        ) from None
    log.info("Quantized %.1f MB to %.1f MB.", _megabytes(source), _megabytes(target))


def _run_llmcompressor(source: Path, target: Path, recipe: Recipe) -> None:
    # Its log goes to standard output, which belongs to --json, and its bars would fill ours.
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        from compressed_tensors.quantization import preset_name_to_scheme
        from llmcompressor import model_free_ptq

        preset = {"fp8": "FP8_DYNAMIC", "w4a16": "W4A16"}[recipe.mode]
        scheme = preset_name_to_scheme(preset, ["Linear"])
        scheme.weights.group_size = recipe.group_size
        model_free_ptq(source, target, scheme, ignore=recipe.ignore, max_workers=1, device="cpu")


def _megabytes(folder: Path) -> float:
    return sum(shard.stat().st_size for shard in folder.glob("*.safetensors")) / 1e6
