"""Pinning a folder or a bucket, which has neither hashes nor commits.

A file gets a stamp, made of its place and of what changes when it is written. The stamps together
stand for a commit. There is no going back to one, only the knowledge that it has passed.
"""

import hashlib
import json
import re
from collections.abc import Sequence

from corral.basics.errors import ChangedError, NotFoundError, RefusedError
from corral.sources.pinned import abridged
from corral.sources.source import MAX_FILES
from corral.spec.weight_sets import COMMIT, Snapshot, WeightFile

# A trainer goes on writing its logs and its state beside the model, which is no new commit.
_OF_THE_MODEL = re.compile(
    r".+\.(safetensors|model|tiktoken|jinja|py)"
    r"|.*(config|index|token|template|vocab|merges|tekken).*\.(json|txt)"
)


def stamped(name: str, size: int, *marks: str | int) -> WeightFile:
    stamp = hashlib.sha256(json.dumps([size, *marks]).encode()).hexdigest()
    return WeightFile(name=name, size=size, algorithm="stamp", hash=stamp)


def snapshot_of(
    repo: str, revision: str, files: Sequence[WeightFile], folders: Sequence[str]
) -> Snapshot:
    """`files` and `folders` are those at the top level, which is all that is served."""
    files = sorted(files, key=lambda file: file.name)
    stamps = [(file.name, file.hash) for file in files if _OF_THE_MODEL.fullmatch(file.name)]
    commit = hashlib.sha256(json.dumps(stamps).encode()).hexdigest()[:40]
    if revision not in ("main", commit):
        if COMMIT.fullmatch(revision):
            raise changed(repo)
        raise NotFoundError(
            f"{repo} has no revision {revision}, as only the Hub has branches and tags.",
            "Leave the revision out.",
        )
    if folders and not any(name.endswith(".safetensors") for name, _ in stamps):
        remedy = f"If it is in one of its folders, name that: {abridged(sorted(folders))}."
        raise NotFoundError(f"{repo} has no safetensors weights at its top level.", remedy)
    return Snapshot(repo=repo, commit=commit, files=tuple(files))


def changed(what: str) -> ChangedError:
    return ChangedError(
        f"{what} has changed since it was pinned.",
        "Wait until nothing writes to it, and submit it again as it is then.",
    )


def too_many_files(repo: str, place: str = "a folder") -> RefusedError:
    return RefusedError(
        f"{repo} has more than {MAX_FILES:,} files.", f"Save the model in {place} of its own."
    )
