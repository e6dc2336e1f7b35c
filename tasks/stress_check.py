"""The last gate before `deployed`."""

from corral.chat.responder import open_responder
from corral.checks.presentation import stress_summary
from corral.checks.reports import Provenance
from corral.checks.stress import require_pass, run_stress_check
from tasks.runtime.stage import StageRun, stage


@stage("StressChecker", deadline="stress_seconds", retries=1)
def check_under_load(run: StageRun) -> None:
    """Send real prompts, one at a time and then many at once, and hold the answers to policy."""
    with open_responder(run.plan, run.settings, run.cluster.engine(run.endpoint)) as responder:
        report = run_stress_check(responder, run.settings.policy.stress, run.deadline)
    report = report.model_copy(update={"produced_by": Provenance.of(run.plan)})
    run.registry.save_stress(run.owner, report)
    require_pass(report)
    run.summary = stress_summary(report)
