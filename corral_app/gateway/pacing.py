"""Spacing out very long chats, so that they cannot take a gateway's one core from the others."""

import asyncio
import time

from corral.chat.requests import MAX_MESSAGES

_FREE_MESSAGES = 500
_MESSAGES_PER_SECOND = 40_000  # Reading this many takes about a tenth of a core.


class LongChatPacer:
    def __init__(self) -> None:
        self._free_at = 0.0

    async def wait_for_turn(self, document: object) -> None:
        """A long chat waits only if another has just come before it."""
        messages = document.get("messages") if isinstance(document, dict) else None
        if not isinstance(messages, list) or not _FREE_MESSAGES < len(messages) <= MAX_MESSAGES:
            return
        now = time.monotonic()
        turn_at = max(now, self._free_at)
        self._free_at = turn_at + len(messages) / _MESSAGES_PER_SECOND
        await asyncio.sleep(turn_at - now)
