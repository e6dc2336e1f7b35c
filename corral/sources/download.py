"""Reading ranges of one file on the Hub, from many threads."""

import threading
from dataclasses import dataclass, field

from urllib3 import BaseHTTPResponse

from corral.basics.clock import Deadline
from corral.basics.errors import PermanentError, RefusedError, TransientError
from corral.basics.remedies import Option, Remedy
from corral.basics.retries import FEW_ATTEMPTS, RetryableError, with_retries
from corral.sources.hub_http import HubSession
from corral.spec.weight_sets import WeightFile

CHUNK_BYTES = 2**20  # The most that a broken read loses.


@dataclass
class _Stream:
    response: BaseHTTPResponse
    position: int
    end: int

    def read_into(self, buffer: memoryview) -> None:
        """Fill the start of `buffer`, and move `position` by as much."""
        if "Content-Encoding" in self.response.headers:
            count = self.response.readinto(buffer[:CHUNK_BYTES])
        else:
            # urllib3's own readinto goes through a copy, which costs a tenth of all our CPU time.
            body = self.response._fp  # type: ignore[attr-defined]
            count = body.readinto(buffer[:CHUNK_BYTES])
            if body.isclosed() and self.position + count == self.end:
                self.response.release_conn()
        if not count:
            raise ConnectionError("the body ended early")
        self.position += count


@dataclass(repr=False)  # Its link is signed.
class Download:
    """Resolves the file once, since the Hub counts resolves, and again when that link expires."""

    session: HubSession
    repo: str
    file: WeightFile
    url: str
    deadline: Deadline
    in_order: bool = False
    """True once the server has ignored a range. Reads in order then share one stream."""
    _link: str | None = None
    _spare: _Stream | None = None
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def read_into(self, buffer: memoryview, start: int) -> None:
        position, end = start, start + len(buffer)

        def read_the_rest() -> None:
            nonlocal position
            with self.session.translating():
                stream = self._take_spare(position) or self._open(position, end)
                try:
                    while stream.position < position:  # Skip, through the part not yet filled.
                        stream.read_into(buffer[position - start :][: position - stream.position])
                    while position < end:
                        stream.read_into(buffer[position - start :])
                        position = stream.position
                except BaseException:
                    stream.response.close()
                    raise
                self._put_away(stream)

        if buffer:
            with_retries(read_the_rest, self.deadline)

    def _open(self, start: int, end: int) -> _Stream:
        size = self.file.size
        headers = {"Range": f"bytes={start}-{end - 1}"} if end - start < size else {}
        response = self._request(headers)
        if response.status == 200:
            self.in_order, start, end = bool(headers), 0, size
            length = response.headers.get("Content-Length", str(size))
            as_listed = length == str(size) or "Content-Encoding" in response.headers
        else:
            as_listed = response.headers.get("Content-Range") == f"bytes {start}-{end - 1}/{size}"
        if not as_listed:
            response.close()
            error = PermanentError(
                f"The Hub's copy of {self.file.name} does not have the size that it lists.",
                "Upload the file to the Hub again, or check the mirror.",
            )
            raise RetryableError(error, attempts=FEW_ATTEMPTS)
        return _Stream(response, start, end)

    def _request(self, headers: dict[str, str]) -> BaseHTTPResponse:
        with self._lock:
            may_have_expired = self._link is not None
            if headers and not self._link:  # The whole file takes one request, and needs no link.
                self._link = self.session.resolve(self.url)
            link = self._link or self.url
        url, response = self.session.get(link, headers)
        if response.status < 300 or response.status == 416:
            return response
        response.close()
        with self._lock:
            if self._link == link:
                self._link = None
        if may_have_expired and link != self.url:
            return self._request(headers)
        raise self._refusal(url, response.status)

    def _refusal(self, url: str, status: int) -> Exception:
        name = self.file.name
        if not self.session.is_hub(url):
            message = f"The Hub's file server answered with status {status} for {name}."
            return RetryableError(TransientError(message, "Try again later."), FEW_ATTEMPTS)
        if status in (401, 403):
            return gated(self.repo)
        return PermanentError(
            f"The Hub lists {name} in {self.repo}, but answers with status {status} for it.",
            "Check that the repository and its commit still exist.",
        )

    def _take_spare(self, position: int) -> _Stream | None:
        with self._lock:
            if self._spare is None or self._spare.position > position:
                return None
            stream, self._spare = self._spare, None
            return stream

    def _put_away(self, stream: _Stream) -> None:
        """Keep the unfinished stream that has come furthest, for the next read."""
        unwanted: _Stream | None = stream
        with self._lock:
            furthest = self._spare.position if self._spare else 0
            if furthest < stream.position < stream.end:
                unwanted, self._spare = self._spare, stream
        if unwanted:  # One that was read to its end has returned its connection to the pool.
            unwanted.response.close()


def gated(repo: str) -> RefusedError:
    remedy = Remedy(
        "Accept its terms on its Hub page, and ", Option("hub_token"), " a token of that account."
    )
    return RefusedError(f"{repo} is gated, and the Hub does not let us download it.", remedy)
