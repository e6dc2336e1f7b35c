"""Reading safetensors headers, which describe every tensor without its data."""

import math
import re
from functools import partial
from typing import Any, NamedTuple

from corral.basics.errors import RefusedError
from corral.basics.progress import MIB
from corral.basics.threads import in_parallel
from corral.sources.pinned import REUPLOAD, PinnedSource, abridged
from corral.spec.weight_sets import WeightFile

MAX_HEADER_BYTES = 32 * MIB
MAX_TOTAL_HEADER_BYTES = 128 * MIB
_PREFIX_BYTES = 8
_MAX_RANK = 8
_SIZED_TYPES = (
    "F4 F6_E2M3 F6_E3M2 U8 I8 F8_E4M3 F8_E5M2 F8_E8M0 F8_E4M3FNUZ F8_E5M2FNUZ "
    "U16 I16 F16 BF16 U32 I32 F32 U64 I64 F64 C64"
)
_BITS = {"BOOL": 8} | {name: int(re.findall(r"\d+", name)[0]) for name in _SIZED_TYPES.split()}


class Tensor(NamedTuple):
    dtype: str
    shape: tuple[int, ...]

    @property
    def elements(self) -> int:
        return math.prod(self.shape)

    @property
    def element_bits(self) -> int:
        return _BITS[self.dtype]

    @property
    def size_bytes(self) -> int:
        return self.elements * self.element_bits // 8

    @property
    def columns(self) -> int:
        return self.shape[-1] if self.shape else 1

    @property
    def is_plain_float(self) -> bool:
        return self.dtype in ("F16", "BF16", "F32", "F64")


Tensors = dict[str, Tensor]


def size_bytes_of(tensors: Tensors) -> int:
    return sum(tensor.size_bytes for tensor in tensors.values())


def read_headers(
    source: PinnedSource, shards: tuple[WeightFile, ...], shard_of: dict[str, str]
) -> dict[str, Tensors]:
    """The tensors of each shard, checked against their sizes and against the index."""
    # All lengths come first, so that too much is refused before any of it is fetched.
    names = [shard.name for shard in shards]
    lengths = dict(zip(names, in_parallel(partial(_header_length, source), shards), strict=True))
    if sum(lengths.values()) > MAX_TOTAL_HEADER_BYTES:
        raise RefusedError(
            f"The tensor headers of {source.repo} have {sum(lengths.values()):,} bytes in all, "
            f"over the limit of {MAX_TOTAL_HEADER_BYTES // MIB} MiB.",
            REUPLOAD,
        )
    contents = in_parallel(lambda shard: _read_header(source, shard, lengths[shard.name]), shards)
    headers = dict(zip(names, contents, strict=True))
    if lost := [name for name, shard in shard_of.items() if name not in headers[shard]]:
        raise source.broken(
            shard_of[lost[0]], f"lacks tensors that the index promises: {abridged(lost)}"
        )
    seen: set[str] = set()
    for shard, header in headers.items():
        if doubled := sorted(header.keys() & seen):
            first = next(name for name in names if doubled[0] in headers[name])
            raise RefusedError(
                f"{source.repo} stores {abridged(doubled)} twice, in {first} and {shard}. A server "
                "loads every tensor of every shard, whatever the index says.",
                f"A shard is probably left from an earlier save. Empty the folder. {REUPLOAD}",
            )
        seen.update(header)
    return headers


def _header_length(source: PinnedSource, shard: WeightFile) -> int:
    if shard.size <= _PREFIX_BYTES:
        raise _cut_short(source, shard, _PREFIX_BYTES + len("{}"))
    start = source.read(shard.name, 0, _PREFIX_BYTES + 1)
    length = int.from_bytes(start[:_PREFIX_BYTES], "little")
    if start.startswith(b"version h"):
        raise RefusedError(
            f"{shard.name} in {source.repo} is a Git LFS pointer, not the weights.",
            "Fetch the real file (git lfs pull), and upload it with `hf upload`.",
        )
    if not length or not start.endswith(b"{"):
        raise source.broken(shard.name, "is not a safetensors file")
    if length > MAX_HEADER_BYTES:
        raise source.broken(
            shard.name,
            f"claims a header of {length:,} bytes, over the limit of {MAX_HEADER_BYTES // MIB} MiB",
        )
    if _PREFIX_BYTES + length > shard.size:
        raise _cut_short(source, shard, _PREFIX_BYTES + length)
    return length


def _read_header(source: PinnedSource, shard: WeightFile, length: int) -> Tensors:
    entries = source.parse(
        f"The header of {shard.name}", source.read(shard.name, _PREFIX_BYTES, length)
    )
    entries.pop("__metadata__", None)
    tensors, spans = {}, []
    for name, entry in entries.items():
        try:
            tensors[name], span = _parse_entry(entry)
        except ValueError as error:
            raise source.broken(shard.name, f"gives tensor {abridged([name])} {error}") from error
        spans.append(span)
    data_bytes = 0
    for start, end in sorted(spans):
        if start != data_bytes:
            raise source.broken(shard.name, "has tensors that overlap or leave a gap")
        data_bytes = end
    expected_bytes = _PREFIX_BYTES + length + data_bytes
    if shard.size < expected_bytes:
        raise _cut_short(source, shard, expected_bytes)
    if shard.size > expected_bytes:
        raise source.broken(
            shard.name, f"has {shard.size - expected_bytes:,} bytes more than its header describes"
        )
    return tensors


def _parse_entry(entry: Any) -> tuple[Tensor, tuple[int, int]]:
    match entry:
        case {"dtype": str(dtype), "shape": list(shape), "data_offsets": [start, end]}:
            if dtype not in _BITS:
                raise ValueError(f"the unknown type {abridged([dtype])}")
            numbers = (start, end, *shape)
            if len(shape) > _MAX_RANK or not all(
                type(n) is int and 0 <= n < 2**63 for n in numbers
            ):
                raise ValueError("an impossible shape or position")
            tensor = Tensor(dtype, tuple(shape))
            if tensor.size_bytes != end - start:
                raise ValueError("a size that does not match its shape")
            return tensor, (start, end)
    raise ValueError("no dtype, shape or data_offsets")


def _cut_short(source: PinnedSource, shard: WeightFile, expected_bytes: int) -> RefusedError:
    return RefusedError(
        f"{shard.name} in {source.repo} is cut short: it has {shard.size:,} bytes, "
        f"and its header needs {expected_bytes:,}.",
        "Upload that shard again. If the original is as short, the disk filled up as it was saved.",
    )
