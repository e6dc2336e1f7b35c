"""`corral fetch`: a model server's init container. People can run it too."""

from math import inf
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators

from corral.basics.clock import Deadline
from corral.basics.errors import RefusedError
from corral.basics.progress import format_bytes, format_files
from corral.weights.fetching import fetch_set
from corral.weights.to_disk import CONNECTIONS
from corral_app.commands.options import Json
from corral_app.commands.transfers import NO_OPTIONS, BucketOptions, showing_progress
from corral_app.terminal import err, print_result

Connections = Annotated[int, Parameter(validator=validators.Number(gte=1, lte=256))]


def fetch(
    uri: str,
    folder: str,
    /,
    *,
    wait: Annotated[float, Parameter(validator=validators.Number(gte=0, lt=inf))] = 0,
    size: Annotated[int, Parameter(show=False)] = 0,
    bucket: BucketOptions = NO_OPTIONS,
    connections: Connections = CONNECTIONS,
    json: Json = False,
) -> None:
    """Copy a set of weights from its store to a folder, and check every file's hash.

    Args:
        uri: The set, as `corral stage` prints it, or a record's `weights_uri`.
        folder: Where the files go. Those that an earlier run finished are kept.
        wait: For how many seconds the set may be unfinished. Files are taken as they appear.
        size: The bytes to expect, so that the disk can be checked before the wait.
        connections: How many read at once. Raise it on a fast link.
    """
    if not (uri.strip() and folder.strip()):  # Most likely an unset shell variable.
        raise RefusedError("URI or FOLDER is empty.", "Name a stored set, and then a folder.")
    source = bucket.settings(url=uri)
    if "://" in folder:
        raise RefusedError(f"{folder} is not a folder.", "Name the set first, and then a folder.")
    with showing_progress() as show:
        target = Path(folder).resolve()
        fetched = fetch_set(
            source,
            target,
            Deadline(),
            connections=connections,
            wait_seconds=wait,
            expected_bytes=size,
            on_progress=show,
        )
    if not json:
        files = format_files(fetched.files, fetched.bytes_total)
        err.print(f"{files} verified, {format_bytes(fetched.bytes_fetched)} copied.", style="green")
    print_result(json, fetched, str(target))
