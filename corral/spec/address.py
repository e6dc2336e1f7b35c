"""Reading where a model is, as people type or paste it."""

import os
import re
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import unquote

_HUB = re.compile(r"(https?://)?(www\.)?(huggingface\.co|hf\.co)/|hf://", re.IGNORECASE)
_REPO = re.compile(r"\w[\w.-]{0,95}/\w[\w.-]{0,95}", re.ASCII)
_PAGE = re.compile(
    r"(?P<view>tree|blob|resolve|raw|commits?)/(?P<revision>refs/pr/\d+|[^/]+)(?P<path>/.+)?"
)
_FOLDER = re.compile(r"/|(\.\.?|~[\w.-]*)(/|$)")
_BUCKET = re.compile(r"s3://[a-z0-9][a-z0-9.-]{1,61}[a-z0-9](/(?!\.\.?(/|$))[^/]+)*")
_MAX_PLACE_CHARACTERS = 1000
_OTHER_KINDS = ("datasets", "spaces", "collections")
# Chat programs and web pages add these when a name is copied.
_WRAPPING = " \t\r\n\"'`<>\N{NO-BREAK SPACE}\N{ZERO WIDTH SPACE}\N{BYTE ORDER MARK}"


class ModelRef(NamedTuple):
    repo: str
    revision: str | None


def parse_model(text: str) -> ModelRef:
    """On the Hub, in a folder or in a bucket. The text alone decides, whatever is on the disk.

    Raises ValueError, so that pydantic reports it beside a submission's other problems.
    """
    if place := parse_place(text):
        return ModelRef(place, None)
    return parse_address(text, "; or a folder, starting with ./ or /; or s3://bucket/prefix")


def parse_place(text: str) -> str | None:
    """An absolute path or an s3:// URL, with no slash at its end. None for anything else."""
    text = text.strip(_WRAPPING)
    if text.lower().startswith("file:///"):
        text = unquote(text[len("file://") :])
    if _FOLDER.match(text):  # What is stored outlives the working directory.
        place = os.path.abspath(os.path.expanduser(text))  # noqa: PTH100, PTH111 (no links, no error)
    elif text.lower().startswith("s3:"):
        place = f"s3:{text[len('s3:') :].rstrip('/')}"
        if not _BUCKET.fullmatch(place):
            raise ValueError(
                "must be s3://bucket/prefix, with a bucket of 3 to 63 lower-case letters, digits, "
                "dots or hyphens, and a prefix without //, . or .. in it"
            )
    else:
        return None
    if not place.isprintable() or place[-1] in _WRAPPING or len(place) > _MAX_PLACE_CHARACTERS:
        raise ValueError(
            f"must be at most {_MAX_PLACE_CHARACTERS:,} printable characters, and not end in a "
            "space or a quote"
        )
    return place


def anchored(name: str) -> str:
    """A folder as its absolute path. Any other name stays, for whoever uses it to check."""
    with suppress(ValueError):
        return parse_place(name) or name
    return name


def parse_address(text: str, or_else: str = "") -> ModelRef:
    """On the Hub alone. `or_else` ends the error, if other things would have done."""
    text = "/".join(part.strip(_WRAPPING) for part in text.split("/"))
    if hub := _HUB.match(text):
        text = re.split(r"[?#]", text[hub.end() :])[0]
    parts = text.rstrip("/").split("/")
    repo, page = "/".join(parts[:2]).removesuffix(".git"), "/".join(parts[2:])
    if parts[0] in _OTHER_KINDS and page:
        raise ValueError(f"must be a model, but this is one of the Hub's {parts[0]}")
    view = _PAGE.fullmatch(page)
    if not _REPO.fullmatch(repo) or ".." in repo or (page and not view and not hub):
        raise ValueError(
            f"must be a Hugging Face repository such as owner/name, or its URL{or_else}"
        )
    if view and view["view"] == "tree" and view["path"]:
        raise ValueError(
            "names a folder, but only a repository's top level is served; "
            "if the branch's name has a slash, write that as %2F"
        )
    return ModelRef(repo, unquote(view["revision"]) if view else None)
