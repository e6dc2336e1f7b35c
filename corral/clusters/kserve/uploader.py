"""Running the uploader Job to its end, and relaying its log."""

import logging
from collections.abc import Callable

from pydantic import SecretStr

from corral.basics.clock import Deadline
from corral.basics.errors import CorralError, TransientError
from corral.clusters.kserve import diagnosis, objects
from corral.clusters.kserve.api import JOB, SECRET, Api, Object
from corral.clusters.kserve.logs import LogRelay
from corral.clusters.kserve.objects import GracePeriod, Waiting
from corral.clusters.kserve.refusals import refusal_in
from corral.spec.plan import AttemptRef

# The stage's own deadline may be what ended the work. What this misses, cleanup removes.
_REMOVAL_SECONDS = 120

log = logging.getLogger(__name__)


def run_job(
    api: Api,
    owner: AttemptRef,
    body: Object,
    on_line: Callable[[str], None],
    deadline: Deadline,
    hub_token: SecretStr | None,
) -> None:
    relay = LogRelay(api, "uploader", lambda line: on_line(f"{body['metadata']['name']}: {line}"))
    try:
        job = objects.ensure(api, JOB, body, deadline)
        if hub_token:  # Its pod waits for this.
            api.create(SECRET, _secret_of(job, owner, hub_token), deadline)
        if failure := _follow(api, owner, job, relay, deadline):
            raise failure
    except (Exception, KeyboardInterrupt):  # After SIGTERM, the run's next pod adopts the Job.
        try:
            objects.remove(api, owner, "uploader", Deadline(_REMOVAL_SECONDS, clock=deadline.clock))
        except CorralError as error:  # It must not take the place of the first cause.
            log.warning("The uploader Job is not removed yet. %s", error.message)
        raise
    objects.remove(api, owner, "uploader", Deadline(_REMOVAL_SECONDS, clock=deadline.clock))


def secret_name(owner: AttemptRef) -> str:
    return diagnosis.HUB_TOKEN_PREFIX + owner.attempt


def _secret_of(job: Object, owner: AttemptRef, hub_token: SecretStr) -> Object:
    """Kubernetes deletes it with its Job, so Corral needs no right to read or delete Secrets."""
    parent = {key: job["metadata"][key] for key in ("name", "uid")}
    metadata = {
        "name": secret_name(owner),
        "labels": objects.labels_for(owner, "uploader"),
        "ownerReferences": [{"apiVersion": JOB.version, "kind": JOB.name, **parent}],
    }
    return {"metadata": metadata, "stringData": {"HF_TOKEN": hub_token.get_secret_value()}}


def _follow(
    api: Api, owner: AttemptRef, known: Object, relay: LogRelay, deadline: Deadline
) -> CorralError | None:
    name, grace_period = known["metadata"]["name"], GracePeriod(deadline)

    def look() -> CorralError | Waiting | None:
        # The state is read before the log, so that a finished Job's log is whole.
        job = objects.still_there(api, JOB, known, deadline)
        pod = next(iter(objects.pods_of(api, owner, "uploader", deadline)), None)
        has_started = pod and pod["status"]["phase"] != "Pending"
        if pod and has_started:
            relay.catch_up(pod, deadline)
        if job is None:
            remedy = "Find out who deletes Jobs in this namespace."
            return TransientError(f"The Job {name} was deleted before it finished.", remedy)
        if diagnosis.condition(job, "Complete").get("status") == "True":
            return None
        if (failed := diagnosis.condition(job, "Failed")).get("status") == "True":
            end = diagnosis.uploader_end(failed.get("reason", ""), pod)
            return diagnosis.reported_failure(relay.lines) or end.error(relay.lines)
        if pod is None:
            said = objects.latest_warning(api, job, deadline).get("message", "")
            problem, why = refusal_in(said, "the uploader"), said.rpartition("is forbidden: ")[2]
            subject = f"the Job {name} to get a pod{why and f' ({why})'}"
        else:
            problem = diagnosis.uploader_problem(pod) or objects.stuck_mount(api, pod, deadline)
            subject = f"the Job {name} to finish" if has_started else diagnosis.progress(pod)
        if grace_period.is_exhausted_by(problem) and problem:
            return problem.error(())
        return Waiting(subject)

    return objects.poll(api, look, deadline)
