"""Reading a repository's name as people type or paste it."""

import re
from typing import NamedTuple
from urllib.parse import unquote

_HUB = re.compile(r"(https?://)?(www\.)?(huggingface\.co|hf\.co)/|hf://", re.IGNORECASE)
_REPO = re.compile(r"\w[\w.-]{0,95}/\w[\w.-]{0,95}", re.ASCII)
_PAGE = re.compile(
    r"(?P<view>tree|blob|resolve|raw|commits?)/(?P<revision>refs/pr/\d+|[^/]+)(?P<path>/.+)?"
)
_OTHER_KINDS = ("datasets", "spaces", "collections")
# Chat programs and web pages add these when a name is copied.
_WRAPPING = " \t\r\n\"'`<>\N{NO-BREAK SPACE}\N{ZERO WIDTH SPACE}\N{BYTE ORDER MARK}"


class Address(NamedTuple):
    repo: str
    revision: str | None


def parse_address(text: str) -> Address:
    """Raises ValueError, so that pydantic reports it beside a submission's other problems."""
    text = "/".join(part.strip(_WRAPPING) for part in text.split("/"))
    if hub := _HUB.match(text):
        text = re.split(r"[?#]", text[hub.end() :])[0]
    parts = text.rstrip("/").split("/")
    repo, page = "/".join(parts[:2]).removesuffix(".git"), "/".join(parts[2:])
    if parts[0] in _OTHER_KINDS and page:
        raise ValueError(f"must be a model, but this is one of the Hub's {parts[0]}")
    view = _PAGE.fullmatch(page)
    if not _REPO.fullmatch(repo) or ".." in repo or (page and not view and not hub):
        raise ValueError("must be a Hugging Face repository such as owner/name, or its URL")
    if view and view["view"] == "tree" and view["path"]:
        raise ValueError(
            "names a folder, but only a repository's top level is served; "
            "if the branch's name has a slash, write that as %2F"
        )
    return Address(repo, unquote(view["revision"]) if view else None)
