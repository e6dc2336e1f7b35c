"""Bringing what operators have edited in the policy blocks into force."""

from prefect import task
from prefect.cache_policies import NO_CACHE

from blocks.saved import cluster_names, load_cluster
from corral.arena.policies import adopt_policy, clusters_following_blocks
from corral.submissions.registry import Registry


@task(name="PolicyReader", task_run_name="PolicyReader", cache_policy=NO_CACHE)
def adopt_saved_policies(registry: Registry) -> None:
    """Copy each saved cluster's policy into the registry, where the arena reads it."""
    for name in clusters_following_blocks(registry).intersection(cluster_names()):
        adopt_policy(registry, load_cluster(name))
