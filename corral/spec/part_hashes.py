"""BLAKE3 for each part of a stored file, by which it is checked whenever it is read again.

A source's hash is SHA-256, which takes five times the CPU and only one core for a file.
"""

from blake3 import blake3

HASHED_PART_BYTES = 32 * 2**20  # Stored manifests depend on it.


class PartHasher:
    """Takes a file's bytes in order, from the start of any part."""

    def __init__(self) -> None:
        self._parts = [blake3()]
        self._room_bytes = HASHED_PART_BYTES

    def update(self, chunk: memoryview) -> None:
        while len(chunk) > self._room_bytes:
            self._parts[-1].update(chunk[: self._room_bytes])
            chunk = chunk[self._room_bytes :]
            self._parts.append(blake3())
            self._room_bytes = HASHED_PART_BYTES
        self._parts[-1].update(chunk)
        self._room_bytes -= len(chunk)

    def hexdigests(self) -> tuple[str, ...]:
        return tuple(part.hexdigest() for part in self._parts)
