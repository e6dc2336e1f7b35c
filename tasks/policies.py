"""Bringing what operators have edited in the policy blocks into force."""

from contextlib import suppress

from prefect import task
from prefect.cache_policies import NO_CACHE

from blocks.saved import load_cluster
from corral.arena.policies import adopt_policy, clusters_following_blocks
from corral.errors import NotFoundError
from corral.submissions.registry import Registry


@task(name="PolicyReader", task_run_name="PolicyReader", cache_policy=NO_CACHE)
def adopt_saved_policies(registry: Registry) -> None:
    """Copy each saved cluster's policy into the registry, where the arena reads it."""
    for name in clusters_following_blocks(registry):
        with suppress(NotFoundError):  # Its blocks were deleted, so its last policy stands.
            adopt_policy(registry, load_cluster(name))
