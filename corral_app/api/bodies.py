"""Reading a request's body, within limits that are checked before anything parses it."""

from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect
from starlette.types import Message, Receive

from corral.basics.errors import RefusedError
from corral.basics.json_bytes import has_more_values_than
from corral.engines.engine import CHAT_PATH, COMPLETIONS_PATH

MAX_BODY_BYTES = 1024 * 1024
MAX_IMAGES_BYTES = 20 * 1024 * 1024
"""Besides that, in a chat, while any model takes images."""
_MOST_IMAGES = 1000
# Each has room for its longest valid request: of token ids, of tool calls, or of 2,000 messages.
_MOST_VALUES = {COMPLETIONS_PATH: 200_000, CHAT_PATH: 50_000}
_MOST_VALUES_ELSEWHERE = 10_000
_MOST_VALUES_IN_SUBMISSION = 1000


class TooLargeError(RefusedError):
    """A body is over one of the limits."""


def declared_bytes(headers: Headers) -> int:
    return int(headers.get("Content-Length", 0))  # The HTTP parser has refused any other text.


async def read_body(headers: Headers, receive: Receive, *, takes_images: bool) -> bytes:
    most = MAX_BODY_BYTES + MAX_IMAGES_BYTES * takes_images
    if declared_bytes(headers) > most:
        raise _too_long(takes_images)
    parts, size, has_more = [], 0, True
    while has_more:
        if (message := await receive())["type"] == "http.disconnect":
            raise ClientDisconnect
        parts.append(message.get("body", b""))
        has_more = message.get("more_body", False)
        if (size := size + len(parts[-1])) > most:
            raise _too_long(takes_images)
    return b"".join(parts)


def require_quick_to_parse(path: str, body: bytes) -> None:
    """Parsing holds up all other requests, for a time that grows with the number of values."""
    if len(body) > MAX_BODY_BYTES and len(body := _without_images(body)) > MAX_BODY_BYTES:
        raise _too_long(takes_images=True)
    is_submission = path.endswith(("/submit", "/resubmit"))
    usual = _MOST_VALUES_IN_SUBMISSION if is_submission else _MOST_VALUES_ELSEWHERE
    if has_more_values_than(most := _MOST_VALUES.get(path, usual), body):
        raise TooLargeError(f"The body is over the limit of {most:,} JSON values.", "Send less.")


def replaying(body: bytes, receive: Receive) -> Receive:
    unread: list[Message] = [{"type": "http.request", "body": body}]

    async def replay() -> Message:
        return unread.pop() if unread else await receive()

    return replay


def _too_long(takes_images: bool) -> TooLargeError:
    besides = ", and 20 MiB for images" if takes_images else ""
    return TooLargeError(f"The body is over the limit of 1 MiB{besides}.", "Send less.")


def _without_images(body: bytes) -> bytes:
    kept, kept_from = [], 0
    for _ in range(_MOST_IMAGES):
        start = body.find(b'"data:image', kept_from)
        if start < 0 or (end := body.find(b'"', start + 1)) < 0:
            break
        kept.append(body[kept_from : start + 1])
        kept_from = end
    return b"".join([*kept, body[kept_from:]])
