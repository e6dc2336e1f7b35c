"""Reading a repository's name as people type or paste it."""

import re
from typing import NamedTuple

_REPO = re.compile(r"\w[\w.-]{0,95}/\w[\w.-]{0,95}", re.ASCII)


class Address(NamedTuple):
    repo: str
    revision: str | None


def parse_address(text: str) -> Address:
    """Raises ValueError, so that pydantic reports it beside a submission's other problems."""
    if not _REPO.fullmatch(text.strip()):
        raise ValueError("must be a Hugging Face repository such as owner/name, or its URL")
    return Address(text.strip(), None)
