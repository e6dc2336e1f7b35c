"""Running the uploader Job to its end, and relaying its log."""

import logging
import re
from collections import Counter
from collections.abc import Callable

from corral.basics.clock import Deadline
from corral.basics.errors import CorralError, SupersededError, TransientError
from corral.clusters.kserve import diagnosis, objects
from corral.clusters.kserve.api import EVENT, JOB, Api, Object
from corral.clusters.kserve.objects import Patience, Waiting
from corral.spec.plan import Owner
from corral.weights.uploader import failure_in

# The stage's own deadline may be what ended the work. What this misses, cleanup removes.
_REMOVAL_SECONDS = 120

log = logging.getLogger(__name__)


def run_job(
    api: Api, owner: Owner, body: Object, on_line: Callable[[str], None], deadline: Deadline
) -> None:
    relay = LogRelay(api, lambda line: on_line(f"{body['metadata']['name']}: {line}"))
    try:
        job = objects.ensure(api, JOB, body, deadline)
        if failure := _follow(api, owner, job, relay, deadline):
            raise failure
    except BaseException:
        try:
            objects.remove(api, owner, "uploader", Deadline(_REMOVAL_SECONDS, clock=deadline.clock))
        except CorralError as error:  # It must not take the place of the first cause.
            log.warning("The uploader Job is not removed yet. %s", error.message)
        raise
    objects.remove(api, owner, "uploader", Deadline(_REMOVAL_SECONDS, clock=deadline.clock))


class LogRelay:
    """Passes on each line once. It asks again and again, because a followed log can stall."""

    def __init__(self, api: Api, on_line: Callable[[str], None]) -> None:
        self.lines: list[str] = []
        self._api = api
        self._on_line = on_line
        self._since: dict[str, str] = {}
        self._relayed: Counter[str] = Counter()
        self._has_warned = False

    def catch_up(self, pod: Object, deadline: Deadline) -> None:
        name = pod["metadata"]["name"]
        query = {"sinceTime": self._since[name]} if name in self._since else {}
        try:
            entries = self._api.log(name, deadline, container="uploader", timestamps="1", **query)
        except SupersededError:
            raise
        except CorralError as error:  # The Job's state never depends on its log.
            if not self._has_warned:
                log.warning("The uploader's log cannot be read. %s", error.message)
            self._has_warned = True
            return
        # `sinceTime` has whole seconds, so answers overlap. A line and its time identify it.
        answered: Counter[str] = Counter()
        for entry in entries:
            answered[entry] += 1
            stamp, _, line = entry.partition(" ")
            if stamp[:4].isdigit() and answered[entry] > self._relayed[entry]:
                self._relayed[entry] += 1
                self._since[name] = re.sub(r"\.\d+", "", stamp)
                self.lines.append(line.rstrip())
                self._on_line(line.rstrip())


def _follow(
    api: Api, owner: Owner, known: Object, relay: LogRelay, deadline: Deadline
) -> CorralError | None:
    name, patience = known["metadata"]["name"], Patience(deadline)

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
            return failure_in(relay.lines) or end.error(relay.lines)
        if pod is None:
            return Waiting(f"the Job {name} to get a pod{_latest_warning(api, job, deadline)}")
        problem = diagnosis.uploader_problem(pod)
        if patience.is_exhausted_by(problem) and problem:
            return problem.error(())
        return Waiting(f"the Job {name} to finish" if has_started else diagnosis.progress(pod))

    return objects.poll(api, look, deadline)


def _latest_warning(api: Api, job: Object, deadline: Deadline) -> str:
    """Only an event tells of a quota or a missing account that keeps a pod from existing."""
    selector = f"involvedObject.uid={job['metadata']['uid']},type=Warning"
    events = api.find(EVENT, deadline, fieldSelector=selector)
    return f" ({events[-1]['message'].split('is forbidden: ')[-1]})" if events else ""
