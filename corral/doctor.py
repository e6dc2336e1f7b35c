"""Testing a cluster's whole set-up, changing nothing."""

import os
import shutil
from collections.abc import Callable

from huggingface_hub import get_token

from corral.clock import Deadline
from corral.errors import CorralError, PermanentError
from corral.serving.cluster import Finding, open_cluster
from corral.settings import ClusterSettings
from corral.weights.hub_http import HubSession
from corral.weights.progress import format_bytes
from corral.weights.retries import with_retries
from corral.weights.settings import HubSettings, StoreSettings
from corral.weights.stores.s3_client import MissingError, S3Session
from corral.weights.stores.store import folder_of

CHECK_SECONDS = 15


def examine(settings: ClusterSettings) -> list[Finding]:
    return [
        *open_cluster(settings).diagnose(),
        finding("store", lambda: _store(settings.store)),
        finding("Hub", lambda: _hub(settings.hub)),
    ]


def finding(check: str, test: Callable[[], str]) -> Finding:
    """A test says what it found, or raises an error whose remedy is the fix."""
    try:
        return Finding(check=check, ok=True, message=test())
    except CorralError as error:
        return Finding(check=check, ok=False, message=error.message, fix=error.remedy)


def has_hub_token(hub: HubSettings) -> bool:
    return bool(hub.token or get_token())


def bucket_exists(store: StoreSettings, *, as_initializer: bool = False) -> bool:
    """Raises unless the keys are accepted. KServe's initializer also needs HeadBucket."""
    session = S3Session(store, Deadline(CHECK_SECONDS), CHECK_SECONDS)
    bucket, _, prefix = store.url.removeprefix("s3://").partition("/")
    prefix = prefix and f"{prefix.rstrip('/')}/"
    try:
        session.call(
            lambda: session.client.list_objects_v2(Bucket=bucket, Prefix=prefix, MaxKeys=1)
        )
        if as_initializer:
            session.call(lambda: session.client.head_bucket(Bucket=bucket))
    except MissingError:
        return False
    return True


def _store(store: StoreSettings) -> str:
    if folder := folder_of(store):
        nearest = next(path for path in (folder, *folder.parents) if os.access(path, os.F_OK))
        if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
            raise PermanentError(f"{nearest} is not a writable folder.", "Change store.url.")
        return f"{folder} has {format_bytes(shutil.disk_usage(nearest).free)} free."
    if bucket_exists(store):
        return f"This machine's keys can list {store.url}."
    return f"{store.url} does not exist yet; the first upload creates it."


def _hub(hub: HubSettings) -> str:
    session = HubSession(hub, CHECK_SECONDS)

    def ask() -> int:
        with session.translating():
            _, response = session.get(f"{session.endpoint}/api/whoami-v2")
            response.close()
            return response.status

    status = with_retries(ask, Deadline(CHECK_SECONDS))
    if not has_hub_token(hub):
        return f"{session.endpoint} answers. With no HF_TOKEN, only public models can be read."
    if status == 401:
        raise PermanentError(f"{session.endpoint} rejects the token.", "Set a valid HF_TOKEN.")
    verdict = "accepts the token" if status == 200 else "answers, but cannot check a token"
    return f"{session.endpoint} {verdict}."
