"""Bringing what operators have edited in the policy blocks into force."""

from prefect import task
from prefect.cache_policies import NO_CACHE

from blocks.saved import load_cluster
from corral.arena.policies import adopt_policy, clusters_following_blocks
from corral.errors import NotFoundError, RefusedError
from corral.submissions.registry import Registry


@task(name="PolicyReader", task_run_name="PolicyReader", cache_policy=NO_CACHE)
def adopt_saved_policies(registry: Registry) -> None:
    """Copy each saved cluster's policy into the registry, where the arena reads it."""
    refusals = []
    for name in clusters_following_blocks(registry):
        try:
            adopt_policy(registry, load_cluster(name))
        except NotFoundError:
            continue  # Its blocks were deleted, so its last policy stands.
        except RefusedError as error:
            refusals.append(error)
    if refusals:
        raise refusals[0]
