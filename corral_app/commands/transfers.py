"""What `stage` and `fetch` share: the options of a store, and the showing of progress."""

import logging
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from typing import Literal

from cyclopts import Parameter

from corral.basics.documents import validate
from corral.basics.progress import OnProgress, Progress
from corral.spec.settings.storage import StoreSettings
from corral_app.terminal import err

LINE_EVERY_SECONDS = 5


# botocore imports this only to go around it, which with pyOpenSSL installed takes 0.1 s.
sys.modules.setdefault("urllib3.contrib.pyopenssl", None)  # type: ignore[arg-type]

logger = logging.getLogger("corral.weights")


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class BucketOptions:
    endpoint: str | None = None
    """The address of an S3-compatible store, if not AWS_ENDPOINT_URL or AWS."""
    region: str | None = None
    """The bucket's region, if not AWS_REGION."""
    addressing: Literal["auto", "path", "virtual"] | None = None
    """Whether the bucket goes in the path or the host name."""

    def settings(self, **more: object) -> StoreSettings:
        given = {name: value for name, value in (asdict(self) | more).items() if value is not None}
        return validate(StoreSettings, given, "The store")


NO_OPTIONS = BucketOptions()


@contextmanager
def showing_progress(*, for_pipeline: bool = False) -> Iterator[OnProgress]:
    """One line that keeps changing on a terminal; a line every few seconds in a log."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Leave no unfinished file.
    if err.is_terminal:
        with err.status("") as status:
            yield lambda progress: status.update(str(progress))
        return
    shown_at = time.monotonic()

    def log_now_and_then(progress: Progress) -> None:
        nonlocal shown_at
        is_due = progress.bytes_per_second and time.monotonic() - shown_at >= LINE_EVERY_SECONDS
        if is_due or progress.bytes_done == progress.bytes_total:
            shown_at = time.monotonic()
            has_bar = for_pipeline and progress.verb == "Staged"
            logger.info("%s%s", progress, f' {{"percent": {progress.percent}}}' if has_bar else "")

    yield log_now_and_then
