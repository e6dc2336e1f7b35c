"""Opening the cluster that the settings name. That contacts nothing."""

from corral.clusters.cluster import Cluster
from corral.spec.settings.cluster import ClusterSettings


def open_cluster(settings: ClusterSettings) -> Cluster:
    if settings.kind == "kserve":
        from corral.clusters.kserve.cluster import KServeCluster

        return KServeCluster(settings)
    from corral.clusters.local.cluster import LocalCluster

    return LocalCluster(settings)
