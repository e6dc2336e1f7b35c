"""Rate the battles so far, and publish the leaderboard."""

from prefect import flow

from corral.arena.leaderboard import refresh_leaderboard
from corral.arena.report import leaderboard_section
from tasks.runtime.artifacts import publish
from tasks.runtime.logs import log
from tasks.runtime.policies import follow_saved
from tasks.runtime.run import open_flow

# Every run stores the artifact anew, so it is kept small.
MAX_ROWS = 100


@flow(name="leaderboard", flow_run_name="leaderboard")
def leaderboard() -> None:
    """Rate the battles so far, update the records, and publish the leaderboard."""
    with open_flow() as registry:
        follow_saved(registry, registry.clusters.in_use())
        if standings := refresh_leaderboard(registry):
            top = standings[:MAX_ROWS]
            description = f"The top {len(top)} of {len(standings):,}, with 95% intervals."
            publish("leaderboard", description, [leaderboard_section(top)])
        log.info("Models on the leaderboard: %d.", len(standings))
