"""Retire the models that policy says have had their turn."""

from prefect import flow

from blocks.saved import with_secrets
from corral.arena.leaderboard import refresh_leaderboard
from corral.arena.report import verdicts_section
from corral.arena.retirement import Verdict
from corral.arena.review import review
from corral.basics.clock import Deadline
from corral.basics.errors import ConflictError
from corral.registry.backup import is_freshly_restored
from corral.registry.registry import Registry
from corral.registry.schema import now
from corral.spec.status import Retired
from flows import actions
from tasks.runtime.artifacts import publish
from tasks.runtime.logs import log
from tasks.runtime.policies import follow_saved
from tasks.runtime.run import open_flow

ACTOR = "auto-deactivate"
WAIT_SECONDS = 600


@flow(name="auto-deactivate", flow_run_name="auto-deactivate")
def auto_deactivate(dry_run: bool = False) -> list[Verdict]:
    """Deactivate models that are shown worse, idle or past their quota; tear down expired ones.

    Args:
        dry_run: Report the verdicts and their evidence, and retire nothing.
    """
    # Two runs at once could each spare the last models that the other takes.
    with (
        open_flow() as registry,
        registry.leases.hold("auto-deactivate", Deadline(WAIT_SECONDS), "the previous run"),
    ):
        if is_freshly_restored(registry.database):  # Its times of last use are old ones.
            log.warning("Since the restore, nothing is retired until `reconcile` confirms it.")
            dry_run = True
        # An edit that cannot be read may hold new pins, so that cluster loses no model.
        unread = follow_saved(registry, registry.clusters.in_use())
        verdicts = review(registry, now(), unread, with_secrets)
        if not dry_run:
            verdicts = [each if each.spared else _retire(registry, each) for each in verdicts]
            refresh_leaderboard(registry)
        if verdicts:
            sections = [verdicts_section(verdicts, dry_run)]
            publish("auto-deactivate", "Each verdict, with its evidence.", sections)
        else:
            log.info("No model has a reason to go.")
    return verdicts


def _retire(registry: Registry, verdict: Verdict) -> Verdict:
    to: Retired = "torndown" if verdict.action == "teardown" else "inactive"
    name, reason = verdict.submission_id, f"{verdict.reason}: {verdict.evidence}"
    log.info("Retiring %s (%s).", name, reason)
    try:
        actions.retire(registry, registry.attempt(name, verdict.attempt).owner, to, ACTOR, reason)
    except ConflictError as error:
        return verdict.model_copy(update={"spared": error.message})
    return verdict
