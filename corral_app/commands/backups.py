"""Backing up and restoring. Both are safe while Corral runs."""

from pathlib import Path

from corral.registry.backup import require_backup, write_backup
from corral.registry.registry import Registry
from corral_app.commands.options import Json
from corral_app.hosting.prefect_server import (
    connect,
    connect_if_possible,
    may_have_blocks,
    note_saved_blocks,
)
from corral_app.terminal import err, print_result


def backup(file: Path, /, *, json: Json = False, registry: Registry) -> None:
    """Write the registry and the saved clusters to one file, without secrets or weights.

    Args:
        file: Where to write it. An earlier file there is replaced.
    """
    if may_have_blocks():
        if connect_if_possible():
            from flows.backups import copy_clusters

            copy_clusters(registry)
        else:
            err.print("The clusters are saved as Corral last read them.", style="yellow")
    contents = write_backup(registry.database, file.expanduser())
    summary = f"Wrote {contents.submissions:,} submissions of {contents.installation} to {file}."
    print_result(json, contents, summary)


def restore(file: Path, /, *, json: Json = False, registry: Registry) -> None:
    """Replace the registry and the saved clusters with a backup's.

    Nothing is deleted afterwards until you run `corral reconcile --confirm`.

    Args:
        file: What `corral backup` wrote.
    """
    require_backup(file := file.expanduser())  # Before Prefect starts.
    connect()
    from flows import backups

    note_saved_blocks()
    done = backups.restore(registry, file)
    lines = [f"Restored {done.submissions:,} submissions of {done.installation}."]
    if done.replaced_registry:
        lines.append(f"What the registry held before is in {done.replaced_registry}.")
    lines += [f"Enter this secret in its block again: {each}" for each in done.missing_secrets]
    lines.append(
        "Next: `corral reconcile` shows what it would delete, such as models newer than the "
        "backup. It deletes nothing until `corral reconcile --confirm`."
    )
    print_result(json, done, *lines)
