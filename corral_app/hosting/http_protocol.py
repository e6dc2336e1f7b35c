"""uvicorn's quick HTTP parser, with limits on a request's head and on a client's slowness."""

import asyncio
import time

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

MAX_HEAD_BYTES = 64 * 1024
PATIENCE_SECONDS = 20.0
"""For a request's head, and then the furthest that its body may fall behind the least rate."""
LEAST_BYTES_PER_SECOND = 4096
_LOOKS_PER_PATIENCE = 10
_LOOKS_AT_UNREAD_ANSWER = 30
_TIMED_OUT = b"HTTP/1.1 408 Request Timeout\r\nconnection: close\r\ncontent-length: 0\r\n\r\n"


class BoundedProtocol(HttpToolsProtocol):
    """Each connection is looked at every two seconds, which spares each request a timer."""

    _bytes_without_body = 0
    """All that has arrived while no body did, which covers trailers too."""
    _has_request_begun = False
    _due_at = 0.0
    _unsent_bytes = 0
    _looks_without_reading = 0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._allow(PATIENCE_SECONDS)
        self._look_later()

    def connection_lost(self, exc: Exception | None) -> None:
        self._next_look.cancel()
        super().connection_lost(exc)

    def handle_websocket_upgrade(self) -> None:
        self._next_look.cancel()  # Another protocol will be told of the connection's end.
        super().handle_websocket_upgrade()

    def data_received(self, data: bytes) -> None:
        self._bytes_without_body += len(data)
        super().data_received(data)
        if self._bytes_without_body > MAX_HEAD_BYTES and not self.transport.is_closing():
            self.send_400_response("The request's headers are over the limit of 64 KiB.")

    def on_message_begin(self) -> None:
        self._has_request_begun = True
        self._allow(PATIENCE_SECONDS)
        super().on_message_begin()

    def on_body(self, body: bytes) -> None:
        self._bytes_without_body = 0
        if not self.cycle.response_complete:  # What is sent after a refusal earns no time.
            earned = self._due_at + len(body) / LEAST_BYTES_PER_SECOND
            self._due_at = min(earned, time.monotonic() + PATIENCE_SECONDS)
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._bytes_without_body = 0
        self._has_request_begun = False
        self._allow(self.timeout_keep_alive + PATIENCE_SECONDS)
        super().on_message_complete()

    def on_response_complete(self) -> None:
        if self.cycle.response_complete:
            self.cycle.body = bytearray()  # A refused request's, which nobody will read.
        super().on_response_complete()

    def _allow(self, seconds: float) -> None:
        self._due_at = time.monotonic() + seconds

    def _look_later(self) -> None:
        self._next_look = self.loop.call_later(PATIENCE_SECONDS / _LOOKS_PER_PATIENCE, self._look)

    def _look(self) -> None:
        self._look_later()
        unsent = self.transport.get_write_buffer_size()
        is_stuck = 0 < self._unsent_bytes <= unsent
        self._looks_without_reading = self._looks_without_reading + 1 if is_stuck else 0
        self._unsent_bytes = unsent
        is_answering = self.cycle and not self.cycle.response_complete
        if self._looks_without_reading >= _LOOKS_AT_UNREAD_ANSWER:
            self.transport.abort()  # Closing would wait for the client to read.
        elif is_answering and not self.cycle.more_body:
            self._allow(self.timeout_keep_alive + PATIENCE_SECONDS)
        elif self.flow.read_paused:  # It is the client that waits.
            self._allow(PATIENCE_SECONDS)
        elif time.monotonic() > self._due_at and not self.transport.is_closing():
            has_answer = self.cycle and self.cycle.more_body and self.cycle.response_started
            if self._has_request_begun and not has_answer:
                self.transport.write(_TIMED_OUT)
            self.transport.close()
