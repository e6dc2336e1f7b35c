"""Submission ids, such as `acme-story-v8b-mix-lr5_81429_v11`."""

import hashlib
import re
from typing import Annotated

from pydantic import AfterValidator

MAX_LENGTH = 32
_SLUG_ALWAYS_KEPT = 16  # What is left of a slug beside a version of eight digits.
_ANY_SPELLING = re.compile(r"([a-z0-9-]{1,32})[_-](\d{5})[_-](v\d+)(?:-report|-manifest)?")


def submission_id(repo: str, version: int) -> str:
    ending = f"_{_digits(repo)}_v{version}"
    return _slug(repo)[: MAX_LENGTH - len(ending)].rstrip("-") + ending


def as_id(text: str) -> str:
    """Also from its spelling in Kubernetes and in artifacts' keys, which have no underscores."""
    found = _ANY_SPELLING.fullmatch(text.strip().lower())
    return "_".join(found.groups()) if found else text


SubmissionId = Annotated[str, AfterValidator(as_id)]


def readable_name(submission_id: str, model_name: str, repo: str) -> str:
    """The name that it was given, or else the end of its repository's, with its version."""
    return model_name or f"{repo.rstrip('/').rpartition('/')[2]} {submission_id.rpartition('_')[2]}"


def series(repo: str) -> str:
    """The counter that hands out versions. Repositories whose ids could collide share one."""
    return f"{_slug(repo)[:_SLUG_ALWAYS_KEPT].rstrip('-')}_{_digits(repo)}"


def _slug(repo: str) -> str:
    name = "/".join(repo.split("/")[-2:])  # Of a long path, the end says the most.
    slug = re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")
    return slug if slug[:1].isalpha() else f"m-{slug}"  # Kubernetes names start with a letter.


def _digits(repo: str) -> str:
    return f"{int.from_bytes(hashlib.sha256(repo.lower().encode()).digest()) % 100_000:05}"
