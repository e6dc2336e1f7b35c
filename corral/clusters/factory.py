"""Opening the cluster that the settings name. That contacts nothing."""

from corral.clusters.cluster import Cluster, OnOneMachine
from corral.spec.placement import Card
from corral.spec.settings.cluster import ClusterSettings


def open_cluster(settings: ClusterSettings) -> Cluster:
    if settings.kind == "kserve":
        from corral.clusters.kserve.cluster import KServeCluster

        return KServeCluster(settings)
    from corral.clusters.local.cluster import LocalCluster

    return LocalCluster(settings)


def with_hardware(settings: ClusterSettings) -> ClusterSettings:
    """With what a cluster finds out for itself filled in, as a new plan needs it."""
    cluster = open_cluster(settings)
    return cluster.with_hardware() if isinstance(cluster, OnOneMachine) else settings


def cards_in(cluster: Cluster, installation: str) -> list[Card]:
    """Those on which Corral places replicas itself."""
    return cluster.cards(installation) if isinstance(cluster, OnOneMachine) else []
