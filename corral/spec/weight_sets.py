"""A set of weights: the files that serving needs, named by their content."""

import hashlib
import json
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Literal, Self

from pydantic import Field

from corral.basics.errors import PermanentError, RefusedError
from corral.basics.values import Value
from corral.spec.part_hashes import PartHasher

GROUP_SIZES = (128, 64, 32)  # Of a w4a16 recipe, the best first.
MANIFEST_NAME = "corral-manifest.json"
PARTIAL_PREFIX = ".corral-partial-"
MAX_NAME_BYTES = 255
DIGEST = re.compile(r"[0-9a-f]{64}")
_INSTALLATION = re.compile(r"[\w-]{1,64}", re.ASCII)
COMMIT = re.compile(r"[0-9a-f]{40}")
BASE_DIGITS = 16
"""A live adapter's digest begins with this much of its base's, so one listing finds them all."""
STANDALONE = "standalone"
"""Stands for the installation in the sets that `corral stage` makes on its own."""


class WeightFile(Value):
    name: str
    size: int
    algorithm: Literal["sha256", "git-sha1", "stamp"]
    """A stamp tells a file's versions apart, but cannot check it. No stored file has one."""
    hash: str
    blake3_parts: tuple[str, ...] = Field((), exclude_if=lambda parts: not parts)
    """Taken from bytes that matched `hash`, so they can stand in for it. Older sets have none."""

    @classmethod
    def at(cls, folder: Path, name: str) -> Self:
        with (folder / name).open("rb") as content:
            digest = hashlib.file_digest(content, "sha256").hexdigest()
            return cls(name=name, size=content.tell(), algorithm="sha256", hash=digest)

    def hasher(self) -> "hashlib._Hash":
        """Give it the file's content, and its `hexdigest` is `hash`."""
        if self.algorithm == "sha256":
            return hashlib.sha256()
        return hashlib.sha1(b"blob %d\0" % self.size, usedforsecurity=False)

    def has_content_of(self, other: "WeightFile | None") -> bool:
        return other is not None and (other.size, other.hash) == (self.size, self.hash)


class FileHasher:
    """Takes a file's content in order, and describes it with both kinds of hash."""

    def __init__(self, file: WeightFile) -> None:
        self._file = file
        self._whole = file.hasher()
        self._parts = PartHasher()

    def update(self, chunk: memoryview) -> None:
        self._whole.update(chunk)
        self._parts.update(chunk)

    def described(self) -> WeightFile:
        parts = self._parts.hexdigests()
        return self._file.replace(hash=self._whole.hexdigest(), blake3_parts=parts)


class Snapshot(Value):
    """Files of one source, at one commit."""

    repo: str
    commit: str
    files: tuple[WeightFile, ...]


class Recipe(Value):
    """How the uploader quantizes."""

    mode: Literal["fp8", "w4a16"]
    tool_version: str
    group_size: int | None = None
    ignore: tuple[str, ...] = ()


class LiveAdapter(Value):
    """An adapter that its base's server applies to each request. Only its own files are stored."""

    base_files: tuple[WeightFile, ...]
    rank: int
    """Its highest."""
    has_own_chat: bool
    """Whether its template or its end tokens differ from those that the server has."""


class Merge(Value):
    """An adapter, and how it is added to its base: by the uploader, unless it is `live`."""

    version: int = 1
    """Part of the digest. It rises if the same files would give other weights."""
    base_repo: str
    base_commit: str
    files: tuple[WeightFile, ...]
    """The adapter's, with any tokenizer files of its own."""
    added_bytes: int = 0
    """By a larger vocabulary, or by a head that was tied."""
    live: LiveAdapter | None = None
    reason: str = ""
    """Why Preflight did not make it live."""

    @property
    def verdict(self) -> str:
        if self.live:
            return "live on its base's server"
        return f"merged, because {self.reason}" if self.reason else "merged"


class WeightSet(Snapshot):
    files: tuple[WeightFile, ...]
    """The chosen files, as their sources have them. For an adapter, most are its base's."""
    recipe: Recipe | None = None
    merge: Merge | None = None

    @property
    def digest(self) -> str:
        parts = [_identities(self.files), self.recipe.model_dump() if self.recipe else None]
        merge = [self.merge.version, _identities(self.merge.files)] if self.merge else []
        base = [self.for_server.digest] if self.live else []
        identity = json.dumps([*parts, *merge, *base], sort_keys=True)
        digest = hashlib.sha256(identity.encode()).hexdigest()
        return base[0][:BASE_DIGITS] + digest[BASE_DIGITS:] if base else digest

    @property
    def live(self) -> LiveAdapter | None:
        return self.merge.live if self.merge else None

    @property
    def for_server(self) -> "WeightSet":
        """What its server is started with: itself, or a live adapter's base."""
        if not (self.merge and self.merge.live):
            return self
        merge, files = self.merge, self.merge.live.base_files
        return WeightSet(repo=merge.base_repo, commit=merge.base_commit, files=files)

    @property
    def stored_sets(self) -> tuple["WeightSet", ...]:
        """All that the store must have for it."""
        return (self, self.for_server) if self.live else (self,)

    def holder_of(self, name: str) -> "WeightSet":
        """The one of its stored sets that has this file."""
        is_own = self.merge and any(file.name == name for file in self.merge.files)
        return self if is_own else self.for_server

    @property
    def origins(self) -> tuple[Snapshot, ...]:
        """All that the uploader reads: a model, or an adapter and its base. No name is in two."""
        if not (merge := self.merge):
            return (Snapshot(repo=self.repo, commit=self.commit, files=self.files),)
        inherited = tuple(file for file in self.files if file not in merge.files)
        return (
            Snapshot(repo=self.repo, commit=self.commit, files=merge.files),
            Snapshot(repo=merge.base_repo, commit=merge.base_commit, files=inherited),
        )

    @property
    def bytes_total(self) -> int:
        """Before any quantization."""
        return total_bytes(self.files) + (self.merge.added_bytes if self.merge else 0)

    @property
    def largest_file_bytes(self) -> int:
        """At most."""
        return max(file.size for file in self.files) + self.bytes_total - total_bytes(self.files)

    @property
    def merging_bytes(self) -> int:
        """The disk that merging takes: the adapter, and one shard before and after."""
        return total_bytes(self.merge.files) + 2 * self.largest_file_bytes if self.merge else 0


def sets_prefix(installation: str) -> str:
    if not _INSTALLATION.fullmatch(installation):
        raise RefusedError(
            f"{installation!r} is not an installation's id.", "Use letters, digits and hyphens."
        )
    return f"{installation}/weights/"


def _identities(files: Iterable[WeightFile]) -> list[tuple[str, str, str]]:
    return sorted((file.name, file.algorithm, file.hash) for file in files)


class Manifest(Value):
    """Written into a set last. A set without one does not exist."""

    version: Literal[1] = 1
    """A new field needs no new version, which would stop the pods that run an older image."""
    digest: str
    repo: str
    commit: str
    """With `repo`, where the set was first staged from."""
    recipe: Recipe | None = None
    merge: Merge | None = None
    files: tuple[WeightFile, ...]
    """The stored files: the source's, or what merging and the recipe made of them."""

    @classmethod
    def parse(cls, content: bytes, where: str, digest: str | None) -> Self:
        """`digest` is the one that its place calls for, if any."""
        with suppress(KeyError, TypeError, ValueError, RecursionError):
            document = json.loads(content)
            if document["version"] > 1:
                raise PermanentError(f"A newer Corral wrote {where}.", "Upgrade Corral.")
            manifest = cls.read(document)
            is_safe = all(is_safe_name(file.name) for file in manifest.files)
            if is_safe and digest in (None, manifest.digest):
                return manifest
        raise PermanentError(f"{where} is damaged.", "Delete that file, and stage the set again.")

    @property
    def content(self) -> memoryview:
        return memoryview(self.model_dump_json(indent=1).encode())

    @property
    def bytes_total(self) -> int:
        return total_bytes(self.files)

    def problems_given(self, sizes: Mapping[str, int]) -> dict[str, str]:
        """What is wrong with each of its files, by the sizes of those that are there."""
        return {
            file.name: "missing" if size is None else f"{size:,} bytes instead of {file.size:,}"
            for file in self.files
            if (size := sizes.get(file.name)) != file.size
        }


def total_bytes(files: Iterable[WeightFile]) -> int:
    return sum(file.size for file in files)


def is_safe_name(name: str) -> bool:
    """Whether `name` stays inside its set and clear of Corral's own files, in any store."""
    return (
        name.isprintable()
        and "\\" not in name
        and len(name.encode()) <= MAX_NAME_BYTES
        and all(
            part not in ("", ".", "..", MANIFEST_NAME) and not part.startswith(PARTIAL_PREFIX)
            for part in name.split("/")
        )
    )


def refuse_unsafe_names(repo: str, files: tuple[WeightFile, ...]) -> None:
    if unsafe := [ascii(file.name[:300]) for file in files if not is_safe_name(file.name)]:
        raise RefusedError(
            f"{repo} has file names that would escape their folder or cannot be stored:",
            "Rename or remove those files.",
            unsafe[:10],
        )
