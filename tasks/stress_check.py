"""StressChecker: the last gate before `deployed`."""

from functools import partial

from corral.basics.threads import call_within
from corral.chat.factory import open_responder
from corral.checks.capabilities import probe_capabilities
from corral.checks.presentation import stress_summary
from corral.checks.reports import Provenance, StressReport
from corral.checks.stress import require_pass, run_stress_check
from corral.engines.engine import Endpoint
from tasks.runtime.run import Run
from tasks.runtime.stage import Done, stage
from tasks.upload import Weights


@stage("StressChecker", deadline="stress_seconds", retries=1)
def check_under_load(run: Run, weights: Weights, endpoint: Endpoint) -> Done[StressReport]:
    """Probe the model, send real prompts singly and many at once, hold it to policy, and find
    out what it can do."""
    log_tail, policy = partial(run.cluster.log_tail, run.server.owner), run.settings.policy.stress
    with open_responder(weights.plan, run.settings, run.cluster.client(endpoint)) as responder:
        report = run_stress_check(
            responder, policy, run.deadline, log_tail, lambda: len(run.server.users) > 1
        )
        report = report.model_copy(update={"produced_by": Provenance.of(weights.plan)})
        run.registry.save_stress(run.owner, report)
        require_pass(report)
        probe = partial(probe_capabilities, responder)
        found = call_within(run.deadline, "the model to answer", probe)
    run.registry.save_capabilities(run.owner, found)
    return Done(report, stress_summary(report))
