"""One JSON request to a model server, a reward model or a judge, bounded in time and size."""

import asyncio
import os
import socket
import ssl
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any, Self, TypeVar
from urllib.parse import urlsplit

import aiohttp
import httpx
import orjson
from pydantic import SecretStr

from corral.basics.errors import (
    CorralError,
    ErrorAnswer,
    PermanentError,
    TransientError,
    UnreachableError,
)
from corral.basics.json_bytes import parse_json
from corral.basics.proxies import proxy_for
from corral.basics.redaction import conceal
from corral.engines.silence import SilenceTimeout

MAX_ANSWER_BYTES = 64 * 1024 * 1024
_CONNECT_SECONDS = 10
_IDLE_SECONDS = 3  # Engines close a connection after 5, and a request could cross that.
# An ingress answers 404 until it has learnt a new route.
_PASSING_STATUSES = (404, 408, 409, 425, 429)
_FROM_A_PROXY = (404, 502, 503)
_JSON = {"Content-Type": "application/json"}
_KEEP_ALIVE = {"TCP_KEEPIDLE": 30, "TCP_KEEPINTVL": 10, "TCP_KEEPCNT": 3}

_tls_context = cache(httpx.create_ssl_context)  # Loading the authorities takes 30 ms each time.

Answer = TypeVar("Answer")


@dataclass(frozen=True)
class Connection:
    """How to reach a server."""

    url: str
    headers: Callable[[], Mapping[str, str]] = dict
    """Called for each request, since tokens expire."""
    proxy: str | None = None
    tls: ssl.SSLContext | None = None
    tls_server_name: str | None = None

    @property
    def socket(self) -> str | None:
        return self.url.removeprefix("unix:") if self.url.startswith("unix:") else None

    @classmethod
    def outside(cls, url: str, headers: Mapping[str, str]) -> Self:
        """One to which HTTPS_PROXY, NO_PROXY and their like apply."""
        parts = urlsplit(url)
        return cls(url, lambda: headers, proxy_for(parts.netloc, parts.scheme, "all"))


class JsonClient:
    """Turns all that can go wrong with a server into Corral's errors, which call it `name`.

    It belongs to the event loop of its first request, and needs closing only after one.
    """

    def __init__(self, connection: Connection, name: str, remedy: str) -> None:
        self._connection = connection
        self._name = name
        self.remedy = remedy
        self._session: aiohttp.ClientSession | None = None

    @classmethod
    def at(cls, url: str, api_key: SecretStr, key_variable: str, name: str, setting: str) -> Self:
        """An OpenAI-style service. Its `url`, from `setting`, may or may not end in `/v1`."""
        key = conceal((api_key.get_secret_value() or os.environ.get(key_variable, "")).strip())
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        connection = Connection.outside(url.rstrip("/").removesuffix("/v1"), headers)
        return cls(connection, name, f"Check the server at {setting}, and {key_variable}.")

    async def ask(
        self,
        path: str,
        body: Mapping[str, Any],
        timeout_seconds: float,
        parse: Callable[[Any], Answer],
    ) -> Answer:
        async with self.post(path, body, SilenceTimeout(timeout_seconds)) as chunks:
            return parse(parse_json(await whole(chunks)))

    @asynccontextmanager
    async def post(
        self, path: str, body: Mapping[str, Any], timeout: SilenceTimeout
    ) -> AsyncIterator[AsyncIterator[bytes]]:
        """Yields the answer as it arrives. Parse it inside the block, where a surprise in its
        shape becomes an error that says so. Leaving early hangs up, which stops the server."""
        try:
            async with timeout, await self._send(path, body) as response:
                chunks = response.content.iter_any()
                if not 200 <= response.status < 300:
                    raise self._rejection(response.status, await whole(chunks))
                yield chunks
        except aiohttp.ClientConnectorError as error:
            raise self.error(f"cannot be reached ({error.os_error})", UnreachableError) from error
        except aiohttp.ConnectionTimeoutError as error:
            raise self.error("cannot be reached (timed out)", UnreachableError) from error
        except TimeoutError as error:
            raise self.error(f"did not answer within {timeout.seconds:.3g} s") from error
        except aiohttp.ClientError as error:
            raise self.error(f"broke off its answer ({type(error).__name__})") from error
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise self.error(f"gave an answer that {path} should not give") from error

    async def page(self, path: str, timeout_seconds: float) -> str:
        """Whatever it answers to a GET, with any status."""
        try:
            async with asyncio.timeout(timeout_seconds), await self._send(path, None) as response:
                return (await whole(response.content.iter_any())).decode(errors="replace")
        except (TimeoutError, aiohttp.ClientError, ValueError) as error:
            raise self.error(f"did not answer for {path}") from error

    def error(self, problem: str, kind: type[CorralError] = TransientError) -> CorralError:
        return kind(f"{self._name} {problem.rstrip('.')}.", self.remedy)

    async def aclose(self) -> None:
        if session := self._session:
            self._session = None
            await session.close()

    async def _send(self, path: str, body: Mapping[str, Any] | None) -> aiohttp.ClientResponse:
        address = self._connection
        if not self._session:
            self._session = aiohttp.ClientSession(
                connector=_connector(address),
                timeout=aiohttp.ClientTimeout(connect=_CONNECT_SECONDS),
                cookie_jar=aiohttp.DummyCookieJar(),
            )
        return await self._session.request(
            "GET" if body is None else "POST",
            ("http://localhost" if address.socket else address.url.rstrip("/")) + path,
            data=None if body is None else orjson.dumps(body),
            headers={**_JSON, **address.headers()},
            proxy=address.proxy,
            server_hostname=address.tls_server_name,
            allow_redirects=False,
        )

    def _rejection(self, status: int, content: bytes) -> CorralError:
        reason, param = _reason_in(content)
        reason = reason or httpx.codes.get_reason_phrase(status)
        passing = status >= 500 or status in _PASSING_STATUSES
        kind = TransientError if passing else PermanentError
        error = self.error(
            f"answered {status}: {reason}", UnreachableError if status in _FROM_A_PROXY else kind
        )
        error.answer = ErrorAnswer(status, reason, param)
        return error


async def whole(chunks: AsyncIterator[bytes]) -> bytes:
    content = bytearray()
    async for chunk in chunks:
        content += chunk
        if len(content) > MAX_ANSWER_BYTES:
            raise ValueError("an answer is over 64 MiB")
    return bytes(content)


def _connector(address: Connection) -> aiohttp.BaseConnector:
    if address.socket:
        return aiohttp.UnixConnector(address.socket, limit=0, keepalive_timeout=_IDLE_SECONDS)
    tls = address.url.startswith("https") and (address.tls or _tls_context())
    return aiohttp.TCPConnector(
        limit=0, keepalive_timeout=_IDLE_SECONDS, ssl=tls or True, socket_factory=_probing_socket
    )


def _probing_socket(address: aiohttp.AddrInfoType) -> socket.socket:
    """One that notices when its server's machine vanishes, since a long answer has no deadline."""
    connection = socket.socket(*address[:3])
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name, value in _KEEP_ALIVE.items():
        if option := getattr(socket, name, None):  # macOS lacks one.
            connection.setsockopt(socket.IPPROTO_TCP, option, value)
    return connection


def _reason_in(content: bytes) -> tuple[str, str | None]:
    """The message of a JSON error, and the field that it blames.

    Any other body is left out: a proxy's page may echo headers.
    """
    try:
        reason = parse_json(content)
    except ValueError:
        return "", None
    param = None
    while isinstance(reason, dict):
        param = reason.get("param") or param
        reason = reason.get("error") or reason.get("message") or reason.get("detail") or ""
    return " ".join(str(reason).split())[:300], param and str(param)[:100]
