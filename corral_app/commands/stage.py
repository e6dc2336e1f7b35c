"""`corral stage`: the uploader. Clusters run it, and so can people."""

import logging
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Annotated, Literal

from cyclopts import Parameter

from corral.basics.documents import validate
from corral.basics.errors import RefusedError
from corral.basics.progress import Progress, format_bytes, format_files
from corral.spec.settings.storage import StoreSettings
from corral.spec.submission import Quantization, read_submission
from corral.weights.staging import stage_model
from corral.weights.stored import STANDALONE
from corral_app.commands.options import Json, Model
from corral_app.terminal import err, print_result

LINE_EVERY_SECONDS = 5

Hidden = Annotated[str, Parameter(show=False)]
logger = logging.getLogger("corral.weights")


def stage(
    model: Model,
    /,
    *,
    store: str,
    revision: str | None = None,
    quantization: Quantization | None = None,
    endpoint: str | None = None,
    region: str | None = None,
    addressing: Literal["auto", "path", "virtual"] | None = None,
    buffer_mib: int | None = None,
    processes: int | None = None,
    installation: Hidden = "",
    digest: Hidden = "",
    json: Json = False,
) -> None:
    """Copy a model's weights from the Hub to a folder or a bucket, verified and only once.

    Args:
        store: A folder, or s3://bucket/prefix. Credentials come from the usual AWS variables.
        revision: A branch, tag or commit. The default is main.
        quantization: Quantize on the way, which needs the `quantize` extra and disk space.
        endpoint: The address of an S3-compatible store. The default is AWS_ENDPOINT_URL, or AWS.
        region: The bucket's region. The default is AWS_REGION.
        addressing: Whether the bucket goes in the path or the host name.
        buffer_mib: Memory for bytes on their way; 192 by default. Raise it on a fast link.
        processes: How many processes move files. The default follows the cores and the buffer.
        installation: The installation whose set this is.
        digest: The digest that Preflight planned for. If it is stored, the Hub is not asked.
    """
    if not store.strip():  # Most likely an unset shell variable.
        raise RefusedError("--store is empty.", "Name a folder or s3://bucket/prefix.")
    submission = read_submission(model, model_revision=revision, quantization=quantization)
    options = {
        "url": store,
        "endpoint": endpoint,
        "region": region,
        "addressing": addressing,
        "buffer_mib": buffer_mib,
        "processes": processes,
    }
    given = {name: value for name, value in options.items() if value is not None}
    settings = validate(StoreSettings, given, "The store")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Abort uploads on the way out.
    with _showing_progress() as on_progress:
        staged = stage_model(submission, settings, installation or STANDALONE, digest, on_progress)
    if not json:
        files = format_files(staged.files, staged.bytes_total)
        err.print(f"{files}, {format_bytes(staged.bytes_from_hub)} from the Hub.", style="green")
    print_result(json, staged, staged.uri)


@contextmanager
def _showing_progress() -> Iterator[Callable[[Progress], None]]:
    """One line that keeps changing on a terminal; a line every few seconds in a log."""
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
            logger.info("%s", progress)

    yield log_now_and_then
