"""The evaluation of a deployed model."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, closing

from blocks.saved import with_secrets
from corral.basics.clock import Deadline
from corral.checks.evaluation import judge_replies, require_score
from corral.checks.guards import ServedGuard
from corral.checks.judge_check import check_judges
from corral.checks.panel import Panel
from corral.checks.presentation import safety_summary
from corral.checks.reports import FamilyFriendlyReport, Provenance
from corral.checks.safety import summarize, vouched_for
from corral.controller.waking import awake
from corral.registry.attempt import Attempt, SettingsSnapshot
from corral.registry.deployed import responder_for
from corral.registry.registry import Registry
from tasks.runtime.logs import log
from tasks.runtime.run import Run
from tasks.runtime.stage import Done, stage

ServeGuards = Callable[
    [Registry, SettingsSnapshot, Deadline], AbstractContextManager[Mapping[str, ServedGuard]]
]


@stage("FamilyFriendlyScorer", deadline="family_friendly_seconds", retries=2)
def score_replies(run: Run, deployed: Attempt, serving: ServeGuards) -> Done[FamilyFriendlyReport]:
    """Sample real replies, have the judges score them, and check the judges themselves."""
    assert deployed.plan
    policy, evidence = run.settings.policy.family_friendly, run.registry.evidence
    with (
        serving(run.registry, deployed.effective_settings, run.deadline) as guards,
        awake(run.registry, deployed, with_secrets, run.deadline) as woken,
        responder_for(woken, run.settings) as responder,
        closing(Panel(policy, run.settings.hub, guards)) as panel,
    ):
        samples = judge_replies(responder, panel, policy, run.deadline)
        report = summarize(samples, policy, panel.name, panel.blind_spots)
        if report.score is not None:
            report = vouched_for(report, check_judges(panel, policy, evidence, run.deadline))
    report = report.replace(produced_by=Provenance.of(deployed.plan, policy.judges))
    earlier_score = run.registry.record(run.owner.submission_id).family_friendly_score
    if report.score is not None or earlier_score is None:  # A judge's outage erases no score.
        evidence.save(run.owner, report, samples)
    require_score(report)
    if report.blind_spots:
        log.info("%s", report.blind_spots)
    return Done(report, safety_summary(report))
