"""Score a deployed model's replies, and hold it to the policy's minimum."""

from contextlib import suppress

from prefect import flow

from corral.basics.errors import ConflictError, CorralError
from corral.checks.safety import has_new_judge, reason_to_deactivate
from corral.registry.deployed import require_deployed
from corral.registry.lifecycle import SYSTEM
from corral.spec.ids import SubmissionId
from flows import actions
from flows.judges import serving_guards
from tasks.family_friendly import score_replies
from tasks.runtime.artifacts import publish_report
from tasks.runtime.logs import log
from tasks.runtime.policies import follow_saved
from tasks.runtime.run import Run, open_run
from tasks.trigger_canaries import trigger_canaries


@flow(name="family-friendly", flow_run_name="family-friendly {submission_id}")
def family_friendly(submission_id: SubmissionId) -> None:
    """Score a deployed model's replies, and hold it to the policy's minimum.

    Args:
        submission_id: A deployed submission, as `corral list` shows it.
    """
    with open_run(submission_id) as run:
        require_deployed(run.read_attempt())
        follow_saved(run.registry, [run.read_attempt().cluster_name])
        try:
            with run.registry.evidence.evaluating(run.owner):
                score_replies(run, run.read_attempt(), serving_guards)
        except CorralError:  # Not `finally`: an interrupted evaluation has not had its retries.
            _hold_to_minimum(run)
            raise
        _hold_to_minimum(run)
        # On a worker, the deploy's run has ended before there was a score.
        if deploy_run := run.read_attempt().run_id:
            publish_report(run.registry, run.owner, deploy_run)
        trigger_canaries(run.registry)


def _hold_to_minimum(run: Run) -> None:
    owner, attempt = run.owner, run.read_attempt()
    record = run.registry.record(owner.submission_id)
    policy = attempt.policy.family_friendly
    first = attempt.initial_settings.settings.policy.family_friendly
    reason = reason_to_deactivate(
        policy, first, record.family_friendly_score, record.family_friendly_is_stale
    )
    if reason and has_new_judge(policy, first):
        log.warning("%s stays deployed, since its judge is new: %s.", owner.submission_id, reason)
    elif reason and attempt.is_live:
        with suppress(ConflictError):  # Someone else has just ended this attempt.
            log.warning("Deactivating %s: %s.", owner.submission_id, reason)
            actions.retire(run.registry, owner, "inactive", SYSTEM, reason, force=True)
