"""One JSON request to a model server, a reward model or a judge, bounded in time and size."""

import json
import os
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any, Self

import httpx
from pydantic import SecretStr

from corral.basics.errors import CorralError, PermanentError, TransientError, UnreachableError
from corral.basics.redaction import conceal

MAX_ANSWER_BYTES = 64 * 1024 * 1024
_CONNECT_SECONDS = 10
# An ingress answers 404 until it has learnt a new route.
_PASSING_STATUSES = (404, 408, 409, 425, 429)
_FROM_A_PROXY = (404, 502, 503)

_tls_context = cache(httpx.create_ssl_context)  # Loading the authorities takes 30 ms each time.


@dataclass(frozen=True)
class Peer:
    """Turns all that can go wrong with a server into Corral's errors, which call it `name`."""

    client: httpx.Client
    name: str
    remedy: str

    @classmethod
    def at(cls, url: str, api_key: SecretStr, key_variable: str, name: str, setting: str) -> Self:
        """An OpenAI-style service. Its `url`, from `setting`, may or may not end in `/v1`."""
        key = conceal((api_key.get_secret_value() or os.environ.get(key_variable, "")).strip())
        client = httpx.Client(
            base_url=url.rstrip("/").removesuffix("/v1"),
            headers={"Authorization": f"Bearer {key}"} if key else {},
            limits=httpx.Limits(max_connections=None),
            verify=_tls_context(),
        )
        return cls(client, name, f"Check the server at {setting}, and {key_variable}.")

    @contextmanager
    def post(
        self, path: str, body: Mapping[str, Any], timeout_seconds: float
    ) -> Iterator[Iterator[bytes]]:
        """Yields the answer as it arrives. Parse it inside the block, where a surprise in its
        shape becomes an error that says so."""
        ends_at = time.monotonic() + timeout_seconds
        timeout = httpx.Timeout(timeout_seconds, connect=min(timeout_seconds, _CONNECT_SECONDS))
        try:
            with self.client.stream("POST", path, json=body, timeout=timeout) as response:
                chunks = self._bounded(response.iter_bytes(), ends_at)
                if not response.is_success:
                    raise self._rejection(response.status_code, b"".join(chunks))
                yield chunks
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            raise self.error(f"cannot be reached ({error})", UnreachableError) from None
        except httpx.TimeoutException:
            raise self.error(f"did not answer within {timeout_seconds:.3g} s") from None
        except httpx.HTTPError as error:
            raise self.error(f"broke off its answer ({type(error).__name__})") from None
        except (ValueError, LookupError, TypeError, AttributeError):
            raise self.error(f"gave an answer that {path} should not give") from None

    def error(self, problem: str, kind: type[CorralError] = TransientError) -> CorralError:
        return kind(f"{self.name} {problem.rstrip('.')}.", self.remedy)

    def _bounded(self, chunks: Iterator[bytes], ends_at: float) -> Iterator[bytes]:
        size = 0
        for chunk in chunks:
            size += len(chunk)
            if size > MAX_ANSWER_BYTES:
                raise self.error("sent more than 64 MiB")
            if time.monotonic() > ends_at:  # httpx times each read, which a trickle never exceeds.
                raise httpx.ReadTimeout("")
            yield chunk

    def _rejection(self, status: int, content: bytes) -> CorralError:
        passing = status >= 500 or status in _PASSING_STATUSES
        reason = _reason_in(content) or httpx.codes.get_reason_phrase(status)
        kind = TransientError if passing else PermanentError
        return self.error(
            f"answered {status}: {reason}", UnreachableError if status in _FROM_A_PROXY else kind
        )


def read_json(chunks: Iterator[bytes]) -> Any:
    return json.loads(b"".join(chunks))


def _reason_in(content: bytes) -> str:
    """The message of a JSON error. Any other body is left out: a proxy's page may echo headers."""
    try:
        reason = json.loads(content)
    except ValueError:
        return ""
    while isinstance(reason, dict):
        reason = reason.get("error") or reason.get("message") or reason.get("detail") or ""
    return " ".join(str(reason).split())[:300]
