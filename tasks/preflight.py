"""Preflight."""

from corral.checks.conversations import load_cases
from corral.preflight.planning import make_plan, replan
from corral.preflight.replies import check_chat
from corral.registry.budget import gpus_needed, require_within_budget
from corral.registry.record import model_size
from corral.weights.stored import StoredSet
from tasks.runtime.stage import StageRun, stage


@stage("Preflight", deadline="preflight_seconds", retries=2)
def preflight(run: StageRun) -> None:
    """Pin the commit, choose the files, size the model, and refuse what would fail later."""
    if settled := run.attempt.plan:  # A redeploy, or a repeat: the branch may have moved since.
        plan = replan(settled, run.settings, run.owner)
    else:
        plan = make_plan(run.submission, run.settings, run.owner, run.deadline)
    require_within_budget(gpus_needed(plan, run.settings), run.attempt.cluster.settings)
    check_chat(plan, run.settings)
    load_cases(run.settings.policy.family_friendly.conversations)
    run.cluster.dry_run(plan)
    stored = StoredSet.of(plan, run.settings)
    run.registry.save_plan(plan, stored.uri)
    run.summary = (
        f"{plan.checkpoint.architecture}, {model_size(plan.checkpoint.num_parameters)} parameters, "
        f"commit {plan.weights.commit[:10]}"
    )
