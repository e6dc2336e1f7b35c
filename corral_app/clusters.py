"""A command's CLUSTER. Prefect is started only when blocks must be read."""

from pathlib import Path

from corral.basics.documents import names_a_file
from corral.basics.errors import NotFoundError
from corral.registry.attempt import SettingsSnapshot
from corral.spec.settings.cluster import LOCAL, ClusterSettings, read_cluster_file
from corral_app.hosting.prefect_server import connect, may_have_blocks


def resolve_cluster(argument: str | None) -> ClusterSettings:
    """None is `local` as it is built in, for the commands that must work without Prefect."""
    if argument is None:
        return LOCAL
    if names_a_file(argument):
        return read_cluster_file(Path(argument.strip()))
    if may_have_blocks():
        connect()
        from blocks.saved import load_cluster

        return load_cluster(argument)
    if argument == LOCAL.name:
        return LOCAL
    raise NotFoundError(
        f"There is no cluster named {argument}. There is only local.",
        "Name a cluster file, or save one with `corral configure FILE`.",
    )


def with_secrets(snapshot: SettingsSnapshot) -> ClusterSettings:
    if not snapshot.secrets:
        return snapshot.settings
    connect()
    from blocks import saved

    return saved.with_secrets(snapshot)
