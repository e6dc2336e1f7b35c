"""Translating the Prefect client's errors into Corral's."""

from collections.abc import Iterator
from contextlib import contextmanager

import httpx
from prefect.settings import get_current_settings

from corral.errors import PermanentError, TransientError


@contextmanager
def prefect_errors() -> Iterator[None]:
    server = f"The Prefect server at {get_current_settings().api.url}"
    try:
        yield
    except httpx.HTTPStatusError as error:
        status = error.response.status_code
        raise (TransientError if status >= 500 else PermanentError)(
            f"{server} answered {status}.",
            "Check PREFECT_API_URL and PREFECT_API_AUTH_STRING, and the server's log.",
        ) from None
    except httpx.TransportError as error:
        raise TransientError(
            f"{server} cannot be reached: {error}.", "Check PREFECT_API_URL, and that it runs."
        ) from None
