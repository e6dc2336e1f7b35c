"""The last line of defence against a secret in a log line or an error.

Adapters keep secrets out of their messages; this catches what a dependency or a child prints.
"""

import os
import re
from collections.abc import Mapping

_SECRET_NAMES = ("TOKEN", "SECRET", "SECRET_ACCESS_KEY", "PASSWORD", "API_KEY", "AUTH_STRING")
_SHORTEST_SECRET = 8  # Masking anything shorter would garble ordinary words.
_SHAPES = (
    re.compile(r"(://[^/\s:@]*:)[^/\s]+(?=@)"),
    re.compile(r"(?i)([?&](?:x-amz-(?:signature|credential|security-token)|signature)=)[^&\s]+"),
    re.compile(r"(?i)([?&](?:ssl)?password=)[^&\s]+"),
    re.compile(r"(?i)(\b(?:authorization|cookie)['\"]?: ?)[^\n]+"),
    re.compile(r"(\binput_value=)[^\n]+"),
    re.compile(r"(\bcorral_)[0-9a-f]{48}"),
    re.compile(r"(\bhf_)[A-Za-z0-9]{30,}"),
)
_known: set[str] = set()


def conceal(secret: str) -> str:
    """Mask `secret` from now on, and return it for use."""
    _known.add(secret)
    return secret


def redact(text: str) -> str:
    in_environment = {os.environ[name] for name in os.environ if name.endswith(_SECRET_NAMES)}
    for secret in sorted(_known | in_environment, key=len, reverse=True):
        if len(secret) >= _SHORTEST_SECRET:
            text = text.replace(secret, "***")
    for shape in _SHAPES:
        text = shape.sub(r"\1***", text)
    return text.encode(errors="replace").decode()  # Nor may half a surrogate pair reach an output.


def without_secrets(environment: Mapping[str, str], but: str = "") -> dict[str, str]:
    """For a child that handles a stranger's files. `but` matches the names of those it needs."""
    return {
        name: value
        for name, value in environment.items()
        if _is_plain(name, value) or re.fullmatch(but, name)
    }


def _is_plain(name: str, value: str) -> bool:
    return not name.endswith(_SECRET_NAMES) and not any(shape.search(value) for shape in _SHAPES)
