"""The lines of `corral doctor`, and the tests that every kind of cluster makes for them."""

from collections.abc import Callable

from corral.basics.clock import Deadline
from corral.basics.errors import CorralError
from corral.basics.values import Value
from corral.spec.settings.storage import HubSettings, StoreSettings

CHECK_SECONDS = 15


class Finding(Value):
    """One line of `corral doctor`."""

    check: str
    ok: bool
    message: str
    fix: str = ""
    """One that is `ok` and has a fix is a warning."""


def finding(check: str, test: Callable[[], str]) -> Finding:
    """A test says what it found, or raises an error whose remedy is the fix."""
    try:
        return Finding(check=check, ok=True, message=test())
    except CorralError as error:
        return Finding(check=check, ok=False, message=error.message, fix=error.remedy)


def has_hub_token(hub: HubSettings) -> bool:
    from huggingface_hub import get_token  # Slow to import.

    return bool(hub.token or get_token())


def bucket_exists(store: StoreSettings) -> bool:
    """Whether the store's bucket exists. Raises unless the keys are accepted."""
    from corral.sources.s3_client import MissingError, S3Session  # boto3 is slow to import.

    session = S3Session(store, Deadline(CHECK_SECONDS), CHECK_SECONDS)
    bucket, _, prefix = store.url.removeprefix("s3://").partition("/")
    prefix = prefix and f"{prefix.rstrip('/')}/"
    try:
        session.call(
            lambda: session.client.list_objects_v2(Bucket=bucket, Prefix=prefix, MaxKeys=1)
        )
    except MissingError:
        return False
    return True
