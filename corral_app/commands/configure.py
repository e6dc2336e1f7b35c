"""Saving a cluster file as blocks."""

from pathlib import Path

from corral.registry.registry import Registry
from corral.spec.settings.cluster import read_cluster_file
from corral_app.commands.options import Json
from corral_app.hosting.prefect_server import connect, note_saved_blocks
from corral_app.terminal import print_result


def configure(file: Path, /, *, json: Json = False, registry: Registry) -> None:
    """Save a cluster file as Prefect blocks, which operators can then edit in the UI.

    It replaces the blocks of that name, but keeps the secrets that were entered in them.

    Args:
        file: A cluster file, such as those in examples/.
    """
    settings = read_cluster_file(file)
    connect()
    from blocks.saved import save_cluster
    from tasks.runtime.policies import follow_saved

    note_saved_blocks()
    save_cluster(settings)
    follow_saved(registry, [settings.name])
    saved = f"Saved the cluster {settings.name}: its hub, store, policy and cluster blocks."
    print_result(json, settings, saved, f"Next: corral deploy MODEL --cluster {settings.name}")
