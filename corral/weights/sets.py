"""A set of weights: the files that serving needs, named by their content."""

import hashlib
import json
from typing import Literal

from corral.values import Value


class HubFile(Value):
    name: str
    size: int
    algorithm: Literal["sha256", "git-sha1"]
    hash: str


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
