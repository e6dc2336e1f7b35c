"""Translating the Prefect client's errors into Corral's."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import httpx
from prefect import get_client
from prefect.client.orchestration import SyncPrefectClient
from prefect.context import SettingsContext, get_settings_context
from prefect.settings import get_current_settings

from corral.basics.errors import PermanentError, TransientError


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
        ) from error
    except httpx.TransportError as error:
        raise TransientError(
            f"{server} cannot be reached: {error}.", "Check PREFECT_API_URL, and that it runs."
        ) from error


@contextmanager
def prefect_client() -> Iterator[SyncPrefectClient]:
    with prefect_errors(), get_client(sync_client=True) as client:
        yield client


def client_settings(**sections: Mapping[str, object]) -> SettingsContext:
    """Change some of Prefect's settings for a `with` block, as in `api={"url": url}`.

    Prefect's own `temporary_settings` reads all of them anew, which takes a tenth of a second.
    """
    now = get_settings_context()
    changed = {
        name: getattr(now.settings, name).model_copy(update=fields)
        for name, fields in sections.items()
    }
    return SettingsContext(profile=now.profile, settings=now.settings.model_copy(update=changed))


def require_answer() -> None:
    """Raise unless Prefect lets us in, without the client's minute of retries."""
    with client_settings(client={"max_retries": 0}, api={"request_timeout": 10}):
        try:
            with prefect_errors():
                get_client(sync_client=True).hello()  # The health check asks for no password.
        except TransientError as error:
            remedy = "Start it, or unset PREFECT_API_URL to let Corral run its own."
            raise TransientError(error.message, remedy) from error
