"""The registry and the saved clusters together. The registry has a copy of each, less secrets."""

from pathlib import Path

from blocks.saved import cluster_names, save_cluster, saved_cluster
from corral.registry.backup import Restored, restore_backup
from corral.registry.registry import Registry
from corral.spec.settings.cluster import secrets_in
from tasks.runtime.policies import follow_saved


class RestoredAll(Restored):
    clusters: tuple[str, ...]
    missing_secrets: tuple[str, ...]
    """What the blocks held, and must be entered in them again. A backup has no secret."""


def copy_clusters(registry: Registry) -> None:
    """Bring the registry's copies of the saved clusters up to date, before a backup."""
    known = (each.settings.name for each in registry.clusters.saved())
    follow_saved(registry, sorted({*cluster_names(), *known}))


def restore(registry: Registry, path: Path) -> RestoredAll:
    restored, missing = restore_backup(registry.database, path), []
    for snapshot in (saved := registry.clusters.saved()):
        save_cluster(snapshot.settings)
        name = snapshot.settings.name
        present = {location for location, _ in secrets_in(saved_cluster(name) or snapshot.settings)}
        missing += [f"{name}: {'.'.join(each)}" for each in snapshot.secrets if each not in present]
    names = [each.settings.name for each in saved]
    return RestoredAll(**dict(restored), clusters=names, missing_secrets=missing)
