"""Requests to the Hub: who gets the token, and what each failure means.

This is urllib3 and not huggingface_hub's own client, which lists without a timeout, resolves a
file again for every range, and copies each byte on its way.
"""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from http.client import HTTPException
from urllib.parse import unquote, urljoin, urlsplit

import urllib3
from huggingface_hub import get_token
from urllib3 import BaseHTTPResponse

from corral.basics.errors import PermanentError, RefusedError, TransientError
from corral.basics.proxies import proxy_for
from corral.basics.redaction import conceal
from corral.basics.retries import ATTEMPTS, FEW_ATTEMPTS, RetryableError
from corral.spec.settings.storage import NO_TOKEN, HubSettings, check_endpoint

PUBLIC_HUB = "https://huggingface.co"
MAX_REDIRECTS = 5
MAX_CONNECTIONS = 256

_CHECK_ENDPOINT = "Check the network, and the Hub's address (hub.endpoint or HF_ENDPOINT)."

# A few words of our own, because the library's text can hold a signed URL.
_CAUSES = (
    (urllib3.exceptions.NameResolutionError, "its name does not resolve"),
    (urllib3.exceptions.NewConnectionError, "nothing accepts connections there"),
    (urllib3.exceptions.TimeoutError | TimeoutError, "it went silent"),
    (urllib3.exceptions.SSLError, "TLS failed ({})"),
    (urllib3.exceptions.ProxyError, "the proxy failed"),
    (Exception, "the answer broke off"),
)


class HubSession:
    def __init__(self, settings: HubSettings, timeout_seconds: float) -> None:
        try:
            self.endpoint = settings.endpoint or check_endpoint(os.environ.get("HF_ENDPOINT", ""))
        except ValueError as error:
            raise RefusedError(f"HF_ENDPOINT {error}.", "Correct it or unset it.") from error
        self.endpoint = self.endpoint or PUBLIC_HUB
        token = settings.token.get_secret_value().strip() or get_token() or ""
        self._token = "" if token == NO_TOKEN.get_secret_value() else conceal(token)
        self._timeout = urllib3.Timeout(connect=min(10, timeout_seconds), read=timeout_seconds)
        self._pool_for = cache(_new_pool)
        self._has_answered = False

    def get(self, url: str, headers: Mapping[str, str] = {}) -> tuple[str, BaseHTTPResponse]:
        """Follow redirects; return the last URL and its unread response. Use in `translating`."""
        for _ in range(MAX_REDIRECTS + 1):
            response = self._send("GET", url, headers)
            if not (location := response.get_redirect_location()):
                return url, response
            response.drain_conn()
            url = urljoin(url, location)
        raise self._in_circles()

    def resolve(self, url: str) -> str:
        """Where to read ranges of a file: its first address off the Hub, or else its last on it.

        The Hub signs a link for the Range that it was asked with, so this asks with none.
        """
        for _ in range(MAX_REDIRECTS + 1):
            response = self._send("HEAD", url, {})
            response.drain_conn()
            location = response.get_redirect_location()
            if not location or not self.is_hub(url := urljoin(url, location)):
                return url
        raise self._in_circles()

    def is_hub(self, url: str) -> bool:
        return urlsplit(url.lower())[:2] == urlsplit(self.endpoint.lower())[:2]

    @contextmanager
    def translating(self) -> Iterator[None]:
        try:
            yield
        except (urllib3.exceptions.HTTPError, HTTPException, OSError) as error:
            verb = "Lost the connection to" if self._has_answered else "Cannot reach"
            cause = next(words.format(error) for kind, words in _CAUSES if isinstance(error, kind))
            failure = TransientError(
                f"{verb} the Hub at {self.endpoint}: {cause}.", _CHECK_ENDPOINT
            )
            # An address that has never answered is more likely wrong than restarting.
            attempts = ATTEMPTS if self._has_answered else FEW_ATTEMPTS
            raise RetryableError(failure, attempts=attempts) from error

    def _send(self, method: str, url: str, headers: Mapping[str, str]) -> BaseHTTPResponse:
        sent = {"User-Agent": "corral", "Accept-Encoding": "identity", **headers}
        if self._token and self.is_hub(url):
            sent["Authorization"] = f"Bearer {self._token}"
        response = self._pool_for(*urlsplit(url)[:2]).request(
            method,
            url,
            headers=sent,
            timeout=self._timeout,
            retries=False,
            redirect=False,
            preload_content=False,
        )
        self._has_answered = True
        # A mirror may answer HEAD with 501, and still serve the file.
        if response.status in (408, 429) or (response.status >= 500 and response.status != 501):
            response.close()
            raise _busy(response)
        return response

    def _in_circles(self) -> PermanentError:
        return PermanentError(f"The Hub at {self.endpoint} redirects in circles.", _CHECK_ENDPOINT)


def _new_pool(scheme: str, host: str) -> urllib3.PoolManager:
    if not (proxy := proxy_for(host, scheme)):
        return urllib3.PoolManager(maxsize=MAX_CONNECTIONS)
    url = urllib3.util.parse_url(proxy if "://" in proxy else f"http://{proxy}")
    headers = urllib3.make_headers(proxy_basic_auth=url.auth and unquote(url.auth))
    return urllib3.ProxyManager(url.url, proxy_headers=headers, maxsize=MAX_CONNECTIONS)


def _busy(response: BaseHTTPResponse) -> RetryableError:
    if response.status != 429:
        message = f"The Hub answered with status {response.status}."
        return RetryableError(TransientError(message, "Try again later."))
    wait = re.search(r"\bt=(\d{1,9})", response.headers.get("RateLimit", "")) or re.fullmatch(
        r"(\d{1,9})", response.headers.get("Retry-After", "")
    )
    error = TransientError("The Hub is limiting requests.", "Set HF_TOKEN, or try again later.")
    return RetryableError(error, wait_seconds=int(wait[1]) if wait else 0)
