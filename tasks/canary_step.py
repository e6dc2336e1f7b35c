"""One share of a route's traffic."""

from prefect import task
from prefect.cache_policies import NO_CACHE

from corral.basics.clock import Deadline
from corral.routing.canary_run import CanaryRun, Step


@task(
    name="CanaryStep",
    task_run_name="Canary at {share:.0%}",
    cache_policy=NO_CACHE,
    persist_result=False,
)
def try_share(
    canary_run: CanaryRun, share: float, after: Step | None, reason: str, held: Deadline
) -> Step:
    """Give the canary this share of the users, and compare it with the stable model."""
    if after:
        reason = f"it passed at {after.share * 100:g}%"
    return canary_run.run_step(share, reason, held)
