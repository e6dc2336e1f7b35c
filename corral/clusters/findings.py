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
    """Run a test, which says what it found, or raises an error whose remedy is the fix."""
    try:
        return Finding(check=check, ok=True, message=test())
    except CorralError as error:
        return Finding(check=check, ok=False, message=error.message, fix=error.remedy)


def has_hub_token(hub: HubSettings) -> bool:
    from huggingface_hub import get_token  # Slow to import.

    return bool(hub.token or get_token())


def bucket_exists(store: StoreSettings) -> bool:
    """Whether the store's bucket exists. Raises unless the keys are accepted."""
    from corral.weights.stores.s3 import S3Store  # botocore is slow to import.

    return S3Store(store, Deadline(CHECK_SECONDS), CHECK_SECONDS).exists()
