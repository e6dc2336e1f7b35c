"""GPUBudget: the wait for room in a cluster's budget."""

from itertools import count

from corral.clusters.cluster import StartsEarly
from corral.registry.budget import Place, ask_for_gpus, require_within_budget
from corral.spec.plan import Plan
from tasks.runtime.logs import log
from tasks.runtime.policies import follow_saved
from tasks.runtime.run import Run
from tasks.runtime.stage import Done, stage
from tasks.template import Launch


def claim_gpus_early(run: Run, plan: Plan) -> bool:
    """Before the upload, if the server can use that time and nobody else wants the GPUs."""
    cluster = run.cluster
    if run.is_guest or not (isinstance(cluster, StartsEarly) and cluster.can_start_early(plan)):
        return False
    if has_gpus := _ask(run, run.server.plan, queue=False).admitted:
        log.info("The server starts during the upload.")
    return has_gpus


def claim_gpus(run: Run, launch: Launch) -> Launch:
    """The wait is a stage of its own, so it shows in the UI and costs the deployer no time."""
    return launch if run.is_guest or _ask(run, launch.plan).admitted else _wait_in_line(run, launch)


@stage("GPUBudget", deadline="queue_seconds", retries=3)
def _wait_in_line(run: Run, launch: Launch) -> Done[Launch]:
    """Wait, behind older submissions, until the cluster's GPU budget has room."""
    announced, looks = None, count(1)
    while not (place := _ask(run, launch.plan)).admitted:
        cluster = run.attempt.cluster.settings
        if place != announced:
            log.info(
                "Waiting for %d of the budget's %d GPUs: %d taken, %d ahead in line.",
                *(run.cluster.gpus_held(launch.plan), cluster.gpu_budget),
                *(place.gpus_taken, place.ahead),
            )
            announced = place
        run.deadline.sleep(1, "room in the GPU budget")
        if next(looks) % 5 == 0:  # An operator may be raising the budget.
            follow_saved(run.registry, [cluster.name])
    return Done(launch)


def _ask(run: Run, plan: Plan, *, queue: bool = True) -> Place:
    gpus, attempt = run.cluster.gpus_held(plan), run.attempt
    cluster = attempt.cluster.settings
    require_within_budget(gpus, cluster, is_judge=attempt.is_judge)
    return ask_for_gpus(run.registry.database, run.owner, gpus, cluster, queue=queue)
