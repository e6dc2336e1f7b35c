"""`corral stage`: the uploader. Clusters run it, and so can people."""

from typing import Annotated

from cyclopts import Parameter

from corral.basics.errors import RefusedError
from corral.basics.progress import format_bytes, format_files
from corral.sources.factory import Sources
from corral.spec.settings.storage import HubSettings
from corral.spec.weight_sets import STANDALONE
from corral.weights.staging import stage_model
from corral_app.commands.model_options import AS_IT_IS, Model, ModelOptions
from corral_app.commands.options import Json
from corral_app.commands.transfers import NO_OPTIONS, BucketOptions, showing_progress
from corral_app.terminal import err, print_result

Hidden = Annotated[str, Parameter(show=False)]


def stage(
    model: Model,
    /,
    *,
    store: str,
    options: ModelOptions = AS_IT_IS,
    bucket: BucketOptions = NO_OPTIONS,
    buffer_mib: int | None = None,
    processes: int | None = None,
    base_revision: Hidden = "",
    installation: Hidden = "",
    digest: Hidden = "",
    json: Json = False,
) -> None:
    """Copy a model's weights to a folder or a bucket, verified and only once.

    Args:
        store: A folder, or s3://bucket/prefix. Credentials come from the usual AWS variables.
        buffer_mib: Memory for bytes on their way; 128 by default. Raise it on a fast link.
        processes: How many processes move files. The default follows the cores and the buffer.
        base_revision: The base's commit that Preflight pinned.
        installation: The installation whose set this is.
        digest: The digest that Preflight planned for. If it is stored, no source is asked.
    """
    if not store.strip():  # Most likely an unset shell variable.
        raise RefusedError("--store is empty.", "Name a folder or s3://bucket/prefix.")
    submission = options.submission(model, base_model_revision=base_revision or None)
    settings = bucket.settings(url=store, buffer_mib=buffer_mib, processes=processes)
    with showing_progress(for_pipeline=bool(installation)) as on_progress:
        staged = stage_model(submission, settings, installation or STANDALONE, digest, on_progress)
    if not json:
        files = format_files(staged.files, staged.bytes_total)
        source = Sources(HubSettings(), settings).open(submission.model_repo).title
        moved = format_bytes(staged.bytes_from_source)
        err.print(f"{files}, {moved} from {source}.", style="green")
    print_result(json, staged, staged.uri)
