"""Preflight."""

from dataclasses import replace

from corral.checks.conversations import load_cases
from corral.clusters.factory import with_hardware
from corral.preflight.access import as_seen_by, is_read_privately, require_readable
from corral.preflight.planning import make_plan, replan
from corral.preflight.replies import check_chat, plan_vocabulary
from corral.registry.budget import require_within_budget
from corral.registry.places import pin_new
from corral.registry.record import model_size
from corral.sources.factory import Sources
from corral.spec.plan import Plan
from corral.weights.stored import StoredSet
from tasks.runtime.run import Run
from tasks.runtime.stage import Done, stage


@stage("Preflight", deadline="preflight_seconds", retries=2)
def preflight(run: Run) -> Done[Plan]:
    """Pin the commit, choose the files, size the model, refuse what would fail, find a server."""
    pin_new(run.registry, run.read_attempt(), run.deadline)
    run = _with_hardware(run)
    attempt, servers = run.read_attempt(), run.registry.servers
    served = [each.plan for each in servers.open_to(attempt)]
    if attempt.server_id:  # A repeat, whose own server may be what has taken the memory.
        served.append(run.read_server().plan)
    own = as_seen_by(run.settings, attempt.developer, run.hub_token)
    if attempt.plan:  # A redeploy, or a repeat: the branch may have moved since.
        plan = replan(attempt.plan, run.settings, run.owner, served)
    else:
        plan = make_plan(attempt.submission, own, run.owner, run.deadline, served)
        if attempt.is_by_developer:
            require_readable(plan.weights, Sources.of(own, run.deadline))
    require_within_budget(
        run.cluster.gpus_held(plan), attempt.current_settings.settings, is_judge=attempt.is_judge
    )
    check_chat(plan, run.settings, plan_vocabulary(plan, own))
    load_cases(run.settings.policy.family_friendly.conversations)
    run.cluster.dry_run(plan.for_server)
    is_private = is_read_privately(plan.weights, run.hub_token)
    run.registry.settle_visibility(run.owner.submission_id, "private" if is_private else "public")
    run.registry.save_plan(plan, StoredSet.of(plan, run.settings).uri)
    for weights in plan.weights.stored_sets:
        run.registry.references.take(weights.digest, run.owner.submission_id)
    servers.join(attempt, plan)
    model, size = plan.checkpoint.architecture, model_size(plan.checkpoint.num_parameters)
    summary = f"{model}, {size} parameters, commit {plan.weights.commit[:10]}"
    return Done(plan, f"{summary}; {merge.verdict}" if (merge := plan.weights.merge) else summary)


def _with_hardware(run: Run) -> Run:
    """Record the engine and the GPUs that are found now, so that every later start uses them."""
    attempt = run.read_attempt()
    snapshot = attempt.initial_settings
    if not attempt.server_id and (found := with_hardware(snapshot.settings)) != snapshot.settings:
        run.registry.save_settings(run.owner, snapshot.replace(settings=found))
    return replace(run)
