"""Reading the JSON of requests and replies, where speed counts and text may be cut anywhere."""

import re
from typing import Any

import orjson

Json = dict[str, Any]

_HIGH, _LOW = rb"\\ud[89ab]\w\w", rb"\\ud[c-f]\w\w"
_HALF_OF_A_PAIR = re.compile(rb"%b(?!%b)|%b(?<!%b.{6})" % (_HIGH, _LOW, _LOW, _HIGH), re.IGNORECASE)


def parse_json(content: bytes) -> Any:
    """Parse JSON, replacing half a character, such as a cut emoji. Raises ValueError."""
    try:
        return orjson.loads(content)
    except orjson.JSONDecodeError as error:
        if "surrogate" not in error.msg:
            raise
    unmistakable = content.replace(rb"\\", rb"\u005c")  # Now each backslash begins an escape.
    return orjson.loads(_HALF_OF_A_PAIR.sub("\ufffd".encode(), unmistakable))


def has_more_values_than(most: int, content: bytes) -> bool:
    """Told without parsing. An empty list or object counts as two."""
    if len(content) <= most or _count_values(content) <= most:
        return False
    unescaped = content.replace(rb"\\", b"").replace(rb"\"", b"")
    # A value has at most four quotes, with its key's. In UTF-16, such a byte may be no quote.
    if unescaped.count(b'"') > 4 * most or b"\0" in content:
        return True
    return _count_values(b"".join(unescaped.split(b'"')[::2])) > most


def _count_values(content: bytes) -> int:
    return 1 + sum(map(content.count, (b",", b"[", b"{")))
