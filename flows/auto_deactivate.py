"""Retire the models that policy says have had their turn."""

import logging

from prefect import flow

from corral.arena.leaderboard import refresh_leaderboard
from corral.arena.report import verdicts_section
from corral.arena.retirement import Verdict
from corral.arena.review import carry_out, review
from corral.basics.clock import Deadline
from corral.basics.errors import ConflictError
from corral.registry.lifecycle import Lifecycle
from corral.registry.registry import Registry
from corral.registry.schema import now
from flows.cleanup import start_cleanup
from tasks.runtime.artifacts import publish
from tasks.runtime.events import lifecycle_of
from tasks.runtime.logs import relaying_logs
from tasks.runtime.policies import follow_saved

WAIT_SECONDS = 600

logger = logging.getLogger("corral.arena")


@flow(name="auto-deactivate")
def auto_deactivate(dry_run: bool = False) -> list[Verdict]:
    """Deactivate models that are shown worse, idle or past their quota; tear down expired ones.

    Args:
        dry_run: Report the verdicts and their evidence, and retire nothing.
    """
    lifecycle = lifecycle_of(Registry())
    registry = lifecycle.registry
    # Two runs at once could each spare the last models that the other takes.
    alone = registry.leases.hold("auto-deactivate", Deadline(WAIT_SECONDS), "the previous run")
    with relaying_logs(), alone:
        # An edit that cannot be read may hold new pins, so that cluster loses no model.
        unread = follow_saved(registry, registry.clusters.in_use())
        verdicts = review(registry, now(), sparing=unread)
        if not dry_run:
            verdicts = [each if each.spared else _retire(lifecycle, each) for each in verdicts]
            refresh_leaderboard(registry)
        if verdicts:
            sections = [verdicts_section(verdicts, dry_run)]
            publish("auto-deactivate", "Each verdict, with its evidence.", sections)
        else:
            logger.info("No model has a reason to go.")
    return verdicts


def _retire(lifecycle: Lifecycle, verdict: Verdict) -> Verdict:
    try:
        attempt = carry_out(lifecycle, verdict)
    except ConflictError as error:
        return verdict.model_copy(update={"spared": error.message})
    logger.info("Retiring %s (%s): %s.", verdict.submission_id, verdict.reason, verdict.evidence)
    start_cleanup(attempt.owner)
    return verdict
