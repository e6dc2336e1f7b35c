"""The guards that Corral serves: started by whoever needs one, and stopped once nobody does.

Each is a submission, so it is staged, budgeted, probed and cleaned up like any other. It is started
inside the run that needs it, since the deploys' queue may be full of runs that wait for GPUs.
"""

import secrets
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import timedelta

from corral.basics.clock import Deadline
from corral.basics.errors import CorralError, DeadlineError, Failure, PermanentError
from corral.chat.prompter import DIALOGUE
from corral.checks.guards import ServedGuard
from corral.clusters.factory import open_cluster
from corral.registry.attempt import Attempt, SettingsSnapshot
from corral.registry.lifecycle import SYSTEM
from corral.registry.registry import Registry
from corral.registry.schema import now, submissions
from corral.spec.settings.checks import JudgeSettings
from corral.spec.status import FINAL
from corral.spec.submission import Submission
from flows import actions
from flows.serve_judge import serve_judge
from tasks.runtime.launch import is_on_worker
from tasks.runtime.logs import log
from tasks.runtime.run import lifecycle_of

_STARTER = "another run to start the judge"
_ABANDONED = Failure(kind="transient", message="The run that was starting this judge has died.")


@contextmanager
def serving_guards(
    registry: Registry, snapshot: SettingsSnapshot, deadline: Deadline | None = None
) -> Iterator[dict[str, ServedGuard]]:
    """Keep the guards of the cluster's policy running, and yield them by model."""
    cluster, deadline, guards = snapshot.settings.name, deadline or Deadline(), {}
    try:
        with ExitStack() as uses:
            for model, judge in snapshot.settings.policy.family_friendly.served_judges.items():
                wanted = _as_submission(judge, snapshot)
                name = _name(cluster, wanted)
                use = f"using {name} {secrets.token_hex(8)}"
                uses.enter_context(registry.leases.hold(use, deadline, ""))
                with registry.leases.hold(name, deadline, _STARTER):
                    attempt = _running(registry, wanted, snapshot)
                uses.callback(registry.mark_used, attempt.owner)
                assert attempt.plan and attempt.endpoint
                engine = open_cluster(attempt.initial_settings.settings).client(attempt.endpoint)
                guards[model] = ServedGuard(
                    engine.http, attempt.endpoint.model, attempt.plan.weights.digest
                )
            yield guards
    finally:
        if guards and not is_on_worker() and not _is_awaited(registry, cluster):
            stop_idle_judges(registry, at_once_in=cluster)  # No schedule may be running to do it.


def stop_idle_judges(registry: Registry, at_once_in: str = "") -> None:
    """Deactivate the judges that nobody uses. Their weights stay, for the next start."""
    serving = submissions.c.is_judge, submissions.c.status == "deployed"
    for attempt in registry.current_attempts(*serving):
        cluster, name = attempt.cluster_name, _name(attempt.cluster_name, attempt.submission)
        with suppress(DeadlineError), registry.leases.hold(name, Deadline(1), _STARTER):
            is_in_use = registry.leases.is_any_held(f"using {name} ")
            if not is_in_use and (cluster == at_once_in or _has_been_idle(registry, attempt)):
                log.info("Stopping the judge %s, which is idle.", attempt.owner.submission_id)
                with suppress(CorralError):  # Someone else has just ended it.
                    actions.retire(registry, attempt.owner, "inactive", SYSTEM, "idle", queue=False)


def _running(registry: Registry, wanted: Submission, snapshot: SettingsSnapshot) -> Attempt:
    found = _find(registry, snapshot.settings.name, wanted)
    if found and found.status == "deployed":
        return found
    if found and found.status == "pending":
        actions.fail(registry, found.owner, _ABANDONED, queue=False)
    elif found and registry.record(found.owner.submission_id).cleanup_pending:
        actions.clean_up(registry, found.owner, queue=False)
    lifecycle = lifecycle_of(registry)
    if found := _find(registry, snapshot.settings.name, wanted):
        cluster = snapshot.with_store_of(found.initial_settings)
        owner = lifecycle.redeploy(found.owner.submission_id, cluster, SYSTEM).owner
    else:
        owner = lifecycle.submit(wanted, snapshot, SYSTEM, "needed as a judge", is_judge=True).owner
    log.info("Starting the judge %s as %s.", wanted.model_repo, owner.submission_id)
    serve_judge(owner.submission_id, owner.attempt, return_state=True)
    if (attempt := registry.attempt(owner.submission_id)).status != "deployed":
        cause = registry.record(owner.submission_id).error or _ABANDONED
        message = f"The judge {owner.submission_id} did not start. {cause.message}"
        raise PermanentError(message, cause.to_error().remedy, cause.details)
    return attempt


def _as_submission(judge: JudgeSettings, snapshot: SettingsSnapshot) -> Submission:
    """The formatter is never used. It spares the guard's template Preflight's test for chatting."""
    return Submission(
        model_repo=judge.model,
        developer_uid=SYSTEM,
        model_name="judge",
        gpus=judge.gpus if snapshot.settings.gpu.vendor != "none" else None,
        dedicated=True,
        formatter=DIALOGUE,
        generation_params={"max_input_tokens": 4096, "max_output_tokens": 64},
    )


def _find(registry: Registry, cluster: str, wanted: Submission) -> Attempt | None:
    unended = submissions.c.cluster == cluster, submissions.c.status.not_in(FINAL)
    for attempt in registry.current_attempts(submissions.c.is_judge, *unended):
        if _name(cluster, attempt.submission) == _name(cluster, wanted):
            return attempt
    return None


def _has_been_idle(registry: Registry, attempt: Attempt) -> bool:
    judges = attempt.policy.family_friendly.served_judges
    seconds = max((each.idle_seconds for each in judges.values()), default=0)
    used_at = registry.servers.get(attempt.server_id or "").used_at
    return not used_at or used_at <= now() - timedelta(seconds=seconds)


def _is_awaited(registry: Registry, cluster: str) -> bool:
    """By a model that is still on its way to an evaluation."""
    where = submissions.c.cluster == cluster, submissions.c.status == "pending"
    return bool(registry.current_attempts(*where))


def _name(cluster: str, judge: Submission) -> str:
    """Also that of the lease whose holder alone may start or stop it."""
    return f"judge {cluster} {judge.model_repo} {judge.model_revision} {judge.gpus}"
