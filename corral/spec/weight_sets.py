"""A set of weights: the files that serving needs, named by their content."""

import hashlib
import json
from pathlib import Path
from typing import Literal

from corral.basics.errors import RefusedError
from corral.basics.values import Value

MANIFEST_NAME = "corral-manifest.json"
PARTIAL_PREFIX = ".corral-partial-"
MAX_NAME_BYTES = 255


class HubFile(Value):
    name: str
    size: int
    algorithm: Literal["sha256", "git-sha1"]
    hash: str

    def hasher(self) -> "hashlib._Hash":
        """Give it the file's content, and its `hexdigest` is `hash`."""
        if self.algorithm == "sha256":
            return hashlib.sha256()
        return hashlib.sha1(b"blob %d\0" % self.size, usedforsecurity=False)

    def matches(self, path: Path) -> bool:
        if not path.is_file() or path.stat().st_size != self.size:
            return False
        with path.open("rb") as content:
            return hashlib.file_digest(content, self.hasher).hexdigest() == self.hash


class Snapshot(Value):
    """Every file of a repository at one commit."""

    repo: str
    commit: str
    files: tuple[HubFile, ...]


class Recipe(Value):
    """How the uploader quantizes."""

    mode: Literal["fp8", "w4a16"]
    tool_version: str
    group_size: int | None = None
    ignore: tuple[str, ...] = ()


class WeightSet(Value):
    repo: str
    commit: str
    files: tuple[HubFile, ...]
    """The chosen files, as the Hub has them."""
    recipe: Recipe | None = None

    @property
    def digest(self) -> str:
        files = sorted((file.name, file.algorithm, file.hash) for file in self.files)
        recipe = self.recipe.model_dump() if self.recipe else None
        return hashlib.sha256(json.dumps([files, recipe], sort_keys=True).encode()).hexdigest()


class Manifest(Value):
    """Written into a set last. A set without one does not exist."""

    version: Literal[1] = 1
    digest: str
    repo: str
    commit: str
    """With `repo`, where the set was first staged from."""
    recipe: Recipe | None = None
    files: tuple[HubFile, ...]
    """The stored files: the Hub's, or what the recipe made of them."""

    @property
    def bytes_total(self) -> int:
        return sum(file.size for file in self.files)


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


def refuse_unsafe_names(repo: str, files: tuple[HubFile, ...]) -> None:
    if unsafe := [ascii(file.name[:300]) for file in files if not is_safe_name(file.name)]:
        raise RefusedError(
            f"{repo} has file names that would escape their folder or cannot be stored:",
            "Rename or remove those files.",
            unsafe[:10],
        )
