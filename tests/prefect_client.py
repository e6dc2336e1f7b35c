"""Settings for a Prefect that has been imported already, and read the environment then."""

import os
from contextlib import contextmanager

from pydantic import SecretStr


@contextmanager
def prefect_following_environment():
    """Where logs are not sent to the server, neither are events, which carry the task runs."""
    from prefect.events.clients import NullEventsClient
    from prefect.events.worker import EventsWorker
    from prefect.settings import get_current_settings

    from blocks.server import client_settings

    is_sent = os.environ.get("PREFECT_LOGGING_TO_API_ENABLED") != "False"
    to_api = get_current_settings().logging.to_api.model_copy(update={"enabled": is_sent})
    changes = {"logging": {"to_api": to_api}}
    if url := os.environ.get("PREFECT_API_URL"):
        password = os.environ.get("PREFECT_API_AUTH_STRING")
        changes["api"] = {"url": url, "auth_string": password and SecretStr(password)}
    if retries := os.environ.get("PREFECT_CLIENT_MAX_RETRIES"):
        changes["client"] = {"max_retries": int(retries)}
    EventsWorker.set_client_override(None if is_sent else NullEventsClient)
    try:
        with client_settings(**changes):
            yield
    finally:
        EventsWorker.set_client_override(None)
