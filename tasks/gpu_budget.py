"""The wait for room in a cluster's GPU budget."""

import logging
from itertools import count

from corral.registry.budget import Place, ask_for_gpus, gpus_needed, require_within_budget
from tasks.runtime.policies import follow_saved
from tasks.runtime.stage import StageRun, stage

log = logging.getLogger("corral.stages")


def claim_gpus(run: StageRun) -> None:
    """The wait is a stage of its own, so it shows in the UI and costs the deployer no time."""
    if not _ask(run).admitted:
        _wait_in_line(run)


@stage("GPUBudget", deadline="queue_seconds", retries=3)
def _wait_in_line(run: StageRun) -> None:
    """Wait, behind older submissions, until the cluster's GPU budget has room."""
    announced = None
    for second in count():
        if second % 5 == 0:  # An operator may be raising the budget.
            follow_saved(run.registry, [run.snapshot.settings.name])
        if (place := _ask(run)).admitted:
            return
        if place != announced:
            log.info(
                "Waiting for %d of the budget's %d GPUs: %d taken, %d ahead in line.",
                gpus_needed(run.plan, run.settings),
                run.attempt.cluster.settings.gpu_budget,
                place.gpus_taken,
                place.ahead,
            )
            announced = place
        run.deadline.sleep(1, "room in the GPU budget")


def _ask(run: StageRun) -> Place:
    gpus, cluster = gpus_needed(run.plan, run.snapshot.settings), run.attempt.cluster.settings
    require_within_budget(gpus, cluster)
    return ask_for_gpus(run.registry.database, run.owner, gpus, cluster.gpu_budget)
