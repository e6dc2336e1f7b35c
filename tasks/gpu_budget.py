"""GPUBudget: the wait for room in a cluster's budget."""

from itertools import count

from blocks.saved import with_secrets
from corral.clusters.factory import cards_in
from corral.controller.loop import controlling
from corral.engines.hardware_needs import gib
from corral.registry.budget import Place, ask_for_gpus, require_within_budget
from corral.registry.server import Server
from corral.spec.settings.cluster import ClusterSettings
from tasks.runtime.logs import log
from tasks.runtime.policies import follow_saved
from tasks.runtime.run import Run
from tasks.runtime.stage import Done, stage


def claim_gpus(run: Run, server: Server) -> Server:
    """Claim the server's GPUs. A wait is a stage of its own, so that it shows in the UI."""
    return server if has_gpus(run, server) else _wait_in_line(run, server)


def has_gpus(run: Run, server: Server, *, queue: bool = True) -> bool:
    """Whether the server holds its GPUs, or gets them now."""
    return (
        bool(server.address) or server.state != "wanted" or _ask(run, server, queue=queue).admitted
    )


@stage("GPUBudget", deadline="queue_seconds", retries=3)
def _wait_in_line(run: Run, server: Server) -> Done[Server]:
    """Wait, behind older submissions, until there is room. Idle servers sleep to make it."""
    announced, looks = None, count(1)
    with controlling(run.registry, with_secrets, [server.machine or ""]):
        while not (place := _ask(run, server)).admitted:
            cluster = run.read_attempt().current_settings.settings
            if place != announced:
                log.info(
                    "Waiting for %s, %d ahead in line.", _lack(server, cluster, place), place.ahead
                )
                announced = place
            run.deadline.sleep(1, "room in the GPU budget")
            if next(looks) % 5 == 0:  # An operator may be raising the budget.
                follow_saved(run.registry, [cluster.name])
    return Done(server)


def _lack(server: Server, cluster: ClusterSettings, place: Place) -> str:
    need, budget = server.need, cluster.gpu_budget
    gpus = need.gpus * server.replicas
    if need.cards and not 0 < budget < place.gpus_taken + gpus:
        return f"{need.cards} x {gib(need.memory_bytes)} GiB on this machine's {need.model}"
    return f"{gpus} of the budget's {budget} GPUs: {place.gpus_taken} taken"


def _ask(run: Run, server: Server, *, queue: bool = True) -> Place:
    attempt = run.read_attempt()
    cluster = attempt.current_settings.settings
    gpus = run.cluster.gpus_held(server.plan)
    require_within_budget(gpus, cluster, is_judge=attempt.is_judge)
    cards = cards_in(run.cluster, run.owner.installation)
    return ask_for_gpus(run.registry.database, server.server_id, gpus, cluster, cards, queue=queue)
