"""Writing one shard with an adapter's edits in it, a few rows at a time.

Sums are taken in float32 and rounded once, to the type that the base stores.
"""

import json
import math
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, cast

import numpy as np
from numpy.typing import DTypeLike, NDArray
from threadpoolctl import threadpool_limits

from corral.basics.errors import RefusedError
from corral.basics.progress import MIB
from corral.checkpoints.edits import Edit, ExpertProducts, Offset, Product
from corral.checkpoints.headers import Tensor
from corral.sources.pinned import abridged

BLOCK_VALUES = 2**21
_COPY_BYTES = 8 * MIB

Floats = NDArray[np.float32]


class _Safetensors:
    """A file whose header has been checked. It is not mapped, as that would count as memory."""

    def __init__(self, content: BinaryIO) -> None:
        self._content = content
        entries = json.loads(content.read(int.from_bytes(content.read(8), "little")))
        self.metadata = entries.pop("__metadata__", None) or {"format": "pt"}
        self.tensors = {
            n: Tensor(each["dtype"], tuple(each["shape"])) for n, each in entries.items()
        }
        data_start = content.tell()
        self._starts = {n: data_start + each["data_offsets"][0] for n, each in entries.items()}
        self._kept: dict[str, Floats] = {}

    def chunks(self, name: str) -> Iterator[bytes]:
        size = self.tensors[name].size_bytes
        for at in range(0, size, _COPY_BYTES):
            yield self._read(name, at, min(_COPY_BYTES, size - at))

    def floats(self, name: str, rows: slice = slice(None)) -> Floats:
        """As a matrix, in which a vector is one row."""
        tensor = self.tensors[name]
        row_bytes = tensor.columns * tensor.element_bits // 8
        span = range(_rows_of(tensor))[rows]
        content = self._read(name, span.start * row_bytes, len(span) * row_bytes)
        values = np.frombuffer(content, _dtype(tensor))
        return values.astype(np.float32).reshape(len(span), tensor.columns)

    def kept(self, name: str) -> Floats:
        """As `floats`, from the last two asked for: a layer's experts take turns at two stacks."""
        if name not in self._kept:
            self._kept = dict(list(self._kept.items())[-1:])
            self._kept[name] = self.floats(name)
        return self._kept[name]

    def _read(self, name: str, start: int, length: int) -> bytes:
        self._content.seek(self._starts[name] + start)
        return self._content.read(length)


def merge_shard(adapter_path: Path, edits: dict[str, Edit], original: Path, target: Path) -> None:
    with (
        threadpool_limits(1, "blas"),  # On such thin products, more only wait for each other.
        adapter_path.open("rb") as tuned,
        original.open("rb") as old,
        target.open("wb") as new,
    ):
        adapter, base = _Safetensors(tuned), _Safetensors(old)
        tensors = base.tensors | {name: edit.result for name, edit in edits.items()}
        # The widest types go first, so that every tensor starts at a multiple of its own.
        tensors = dict(sorted(tensors.items(), key=lambda item: (-item[1].element_bits, item[0])))
        new.write(_header(tensors, base.metadata))
        for name in tensors:
            edit = edits.get(name)
            new.writelines(_rounded(name, edit, base, adapter) if edit else base.chunks(name))


def require_finite(adapter_path: Path) -> None:
    with adapter_path.open("rb") as content, np.errstate(all="ignore"):
        adapter = _Safetensors(content)
        for name in adapter.tensors:
            if not np.isfinite(adapter.floats(name).astype(np.float16)).all():
                raise _diverged("The adapter", name)


def _diverged(subject: str, name: str) -> RefusedError:
    return RefusedError(
        f"{subject} gives {abridged([name])} values that are not finite numbers.",
        "The training probably diverged. Submit an earlier checkpoint of the adapter.",
    )


def _header(tensors: dict[str, Tensor], metadata: object) -> bytes:
    entries: dict[str, Any] = {"__metadata__": metadata}
    end = 0
    for name, tensor in tensors.items():
        start, end = end, end + tensor.size_bytes
        entries[name] = {"dtype": tensor.dtype, "shape": tensor.shape, "data_offsets": [start, end]}
    text = json.dumps(entries, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    return len(text).to_bytes(8, "little") + text


def _rounded(name: str, edit: Edit, base: _Safetensors, adapter: _Safetensors) -> Iterator[bytes]:
    with np.errstate(all="ignore"):  # The result is checked instead.
        for block in _merged(edit, base, adapter):
            rounded = block.astype(_dtype(edit.result))
            if not np.isfinite(rounded).all():
                raise _diverged("Merging", name)
            yield rounded.tobytes()


def _merged(edit: Edit, base: _Safetensors, adapter: _Safetensors) -> Iterator[Floats]:
    holder, name = (adapter, edit.replacement) if edit.replacement else (base, edit.original)
    step = max(1, BLOCK_VALUES // max(1, edit.result.columns))
    blocks = [slice(at, at + step) for at in range(0, _rows_of(edit.result), step)]
    start = partial(holder.floats, name)
    match edit.addend:
        case None:
            yield from map(start, blocks)
        case Offset(bias, scale):
            yield start() + np.float32(scale) * adapter.floats(bias)
        case ExpertProducts() as products:
            yield from _with_experts(products, start, step, adapter)
        case Product(a, b, scale, is_transposed, magnitude):
            left, right = adapter.floats(b), adapter.floats(a)
            left, right = (right.T, left.T) if is_transposed else (left, right)

            def summed(rows: slice) -> Floats:
                return start(rows) + np.float32(scale) * (left[rows] @ right)

            if not magnitude:
                yield from map(summed, blocks)
            elif is_transposed:  # An output's weights are a column, which crosses every block.
                squares = sum(np.square(summed(rows)).sum(0, np.float64) for rows in blocks)
                factors = adapter.floats(magnitude) / np.sqrt(squares)
                yield from (summed(rows) * factors.astype(np.float32) for rows in blocks)
            else:
                lengths = adapter.floats(magnitude).T
                for rows, block in zip(blocks, map(summed, blocks), strict=True):
                    yield block * (lengths[rows] / np.linalg.norm(block, axis=1, keepdims=True))


def _with_experts(
    products: ExpertProducts, start: Callable[[slice], Floats], step: int, adapter: _Safetensors
) -> Iterator[Floats]:
    a, b, scale, is_transposed, experts, piece = products
    rank, height = adapter.tensors[a].shape[0] // experts, len(piece.rows)
    for place, expert in enumerate(piece.experts):
        left = np.ascontiguousarray(adapter.kept(b)[:, expert::experts])
        right = adapter.floats(a, slice(expert * rank, (expert + 1) * rank))
        left, right = (right.T, left.T) if is_transposed else (left, right)
        left = left[piece.rows.start : piece.rows.stop]
        for at in range(0, height, step):
            product, first = left[at : at + step] @ right, place * height + at
            yield start(slice(first, first + len(product))) + np.float32(scale) * product


def _dtype(tensor: Tensor) -> DTypeLike:
    if tensor.dtype == "BF16":
        import ml_dtypes  # It takes half a second, and most adapters are in float32.

        return cast("DTypeLike", ml_dtypes.bfloat16)
    return {"F16": "float16", "F32": "float32", "F64": "float64"}[tensor.dtype]


def _rows_of(tensor: Tensor) -> int:
    return math.prod(tensor.shape[:-1])
