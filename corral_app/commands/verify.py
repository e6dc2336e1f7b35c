"""`corral verify`: is a submission's stored set still what its manifest says?"""

from corral.basics.errors import ConflictError, PermanentError
from corral.basics.progress import format_files
from corral.registry.registry import Registry
from corral.spec.status import FINAL
from corral.weights.stored import StoredSet
from corral_app.clusters import settings_of
from corral_app.commands.options import Id, Json
from corral_app.terminal import print_result


def verify(
    submission_id: Id, /, *, full: bool = False, json: Json = False, registry: Registry
) -> None:
    """Check a submission's stored weights against their manifest.

    Args:
        full: Read and hash every byte. Without it, only names and sizes are checked.
    """
    attempt = registry.attempt(submission_id)
    if attempt.plan is None or attempt.status in FINAL:
        raise ConflictError(
            f"{submission_id} is {attempt.status}, and has no weights.",
            f"See `corral show {submission_id}`.",
        )
    stored = StoredSet.of(attempt.plan, settings_of(attempt))
    restage = f"`corral resubmit {submission_id}`, which stages only what is missing."
    if (manifest := stored.manifest()) is None:
        raise PermanentError(
            f"{stored.uri} has no manifest.", f"Unless its upload is still running, run {restage}"
        )
    if problems := stored.verify(manifest, full=full):
        raise PermanentError(
            f"The weights at {stored.uri} are damaged:",
            f"Delete those files from the store, and run {restage}",
            [f"{name}: {problem}" for name, problem in problems.items()],
        )
    checked, files, size = "hash" if full else "size", len(manifest.files), manifest.bytes_total
    document = {"uri": stored.uri, "checked": checked, "files": files, "bytes_total": size}
    summary = f"Verified by {checked}: {format_files(files, size)} at {stored.uri}"
    print_result(json, document, summary)
