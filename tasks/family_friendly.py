"""The evaluation of a deployed model."""

from contextlib import closing

from corral.checks.evaluation import evaluate, require_score
from corral.checks.judges import open_judge
from corral.checks.presentation import safety_summary
from corral.checks.reports import FamilyFriendlyReport, Provenance
from corral.registry.attempt import Attempt
from corral.registry.deployed import responder_for
from tasks.runtime.logs import log
from tasks.runtime.run import Run
from tasks.runtime.stage import Done, stage


@stage("FamilyFriendlyScorer", deadline="family_friendly_seconds", retries=2)
def score_replies(run: Run, deployed: Attempt) -> Done[FamilyFriendlyReport]:
    """Sample real replies and have the judge score them. No score is a reason to try again."""
    assert deployed.plan
    policy = run.settings.policy.family_friendly
    with (
        responder_for(deployed, run.settings) as responder,
        closing(open_judge(policy.judge, run.settings.hub)) as judge,
    ):
        report = evaluate(responder, judge, policy, run.deadline)
    report = report.model_copy(update={"produced_by": Provenance.of(deployed.plan, policy.judge)})
    earlier_score = run.registry.record(run.owner.submission_id).family_friendly_score
    if report.score is not None or earlier_score is None:  # A judge's outage erases no score.
        run.registry.save_family_friendly(run.owner, report)
    require_score(report)
    if report.blind_spots:
        log.info("%s", report.blind_spots)
    return Done(report, safety_summary(report))
