"""GPUBudget: the wait for room in a cluster's budget."""

from itertools import count

from corral.registry.budget import Place, ask_for_gpus, require_within_budget
from corral.registry.server import Server
from tasks.runtime.logs import log
from tasks.runtime.policies import follow_saved
from tasks.runtime.run import Run
from tasks.runtime.stage import Done, stage


def claim_gpus(run: Run, server: Server) -> Server:
    """Claim the server's GPUs. A wait is a stage of its own, so that it shows in the UI."""
    return server if has_gpus(run, server) else _wait_in_line(run, server)


def has_gpus(run: Run, server: Server, *, queue: bool = True) -> bool:
    """Whether the server holds its GPUs, or gets them now."""
    return server.state != "wanted" or _ask(run, server, queue=queue).admitted


@stage("GPUBudget", deadline="queue_seconds", retries=3)
def _wait_in_line(run: Run, server: Server) -> Done[Server]:
    """Wait, behind older submissions, until the cluster's GPU budget has room."""
    announced, looks = None, count(1)
    while not (place := _ask(run, server)).admitted:
        cluster = run.read_attempt().current_settings.settings
        if place != announced:
            log.info(
                "Waiting for %d of the budget's %d GPUs: %d taken, %d ahead in line.",
                *(run.cluster.gpus_held(server.plan), cluster.gpu_budget),
                *(place.gpus_taken, place.ahead),
            )
            announced = place
        run.deadline.sleep(1, "room in the GPU budget")
        if next(looks) % 5 == 0:  # An operator may be raising the budget.
            follow_saved(run.registry, [cluster.name])
    return Done(server)


def _ask(run: Run, server: Server, *, queue: bool = True) -> Place:
    attempt = run.read_attempt()
    cluster = attempt.current_settings.settings
    gpus = run.cluster.gpus_held(server.plan)
    require_within_budget(gpus, cluster, is_judge=attempt.is_judge)
    return ask_for_gpus(run.registry.database, server.server_id, gpus, cluster, queue=queue)
