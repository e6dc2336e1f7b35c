"""Reading the JSON of requests and replies, where speed counts and text may be cut anywhere."""

import re
from typing import Any

import orjson

Json = dict[str, Any]

# An escaped backslash, a whole surrogate pair, or else half of one.
_ESCAPES = re.compile(rb"(\\\\|\\ud[89ab]\w\w\\ud[c-f]\w\w)|\\ud[89a-f]\w\w", re.IGNORECASE)


def parse_json(content: bytes) -> Any:
    """Parse JSON, replacing half a character, such as a cut emoji. Raises ValueError."""
    try:
        return orjson.loads(content)
    except orjson.JSONDecodeError as error:
        if "surrogate" not in error.msg:
            raise
    return orjson.loads(_ESCAPES.sub(lambda found: found[1] or rb"\ufffd", content))
