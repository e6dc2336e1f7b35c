"""What a pod's status means: wait, and why; or give up, with a cause and a remedy.

KServe's own status never shows a bad image or an unschedulable pod, so the pods are the source.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from corral.basics.errors import CorralError, PermanentError, TransientError
from corral.basics.remedies import FP8, Command, Remedy
from corral.basics.version import VERSION, wrong_image
from corral.clusters.kserve.api import Object
from corral.engines.vllm.logs import OUT_OF_GPU_MEMORY, excerpt
from corral.weights.uploader import failure_in

SERVER, FETCH = "kserve-container", "fetch"
SETTLING_SECONDS = 30  # For what is missing, and may be in the middle of being applied.
# One crash may be a hiccup of the GPU or the store. The kubelet restarts it within seconds.
_CRASHES_THAT_ARE_A_LOOP = 2
HUB_TOKEN_PREFIX = "corral-hub-token-"
_PATIENCE_SECONDS = 300
_PULL_REASONS = ("ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull")
_WILL_NOT_PASS = re.compile(
    r"not found|manifest unknown|denied|unauthorized|invalid|couldn't find key|Never", re.I
)
_MORE_MEMORY = Remedy("Raise policy.preflight.host_memory_per_gpu_gib, or submit with ", FP8, ".")
_REMEDIES_BY_LOG = {
    OUT_OF_GPU_MEMORY: Remedy(
        "The GPUs are too small: check gpu.memory_gib, or submit with more gpus or with ", FP8, "."
    ),
    r"/dev/kfd|No HIP GPUs": "Put the group that owns /dev/kfd in kserve.supplemental_groups.",
    r"unrecognized arguments": "Correct kserve.engine_arguments.",
}


@dataclass(frozen=True)
class Problem:
    cause: str
    remedy: str
    pod: str
    container: str = ""
    """The container whose last run's log says more, if any."""
    patience_seconds: float = 0
    """How long it may last before Corral gives up."""
    kind: type[CorralError] = PermanentError

    def error(self, log: Sequence[str]) -> CorralError:
        if self.container == FETCH and (own := reported_failure(log)):
            return self.kind(f"{self.cause} {own.message}", own.remedy, own.details)
        text = "\n".join(log)
        known = (remedy for sign, remedy in _REMEDIES_BY_LOG.items() if re.search(sign, text))
        remedy = next(known, self.remedy) if self.container == SERVER else self.remedy
        return self.kind(self.cause, remedy, excerpt(log))


def reported_failure(log: Sequence[str]) -> CorralError | None:
    """The error that `corral` printed in a pod. Only an older one does not know its arguments."""
    failure = failure_in(log)
    if failure and failure.message.startswith(("Unknown command", "Unknown option")):
        return wrong_image("an older Corral", VERSION)
    return failure


def server_problem(pod: Object) -> Problem | None:
    name, status = pod["metadata"]["name"], pod.get("status", {})
    if status.get("reason") == "Evicted" and re.search("(?i)ephemeral|EmptyDir", _said(status)):
        return Problem(
            f"The model server ran out of disk (pod {name}: {_said(status)}).",
            "Give the nodes more disk, or set kserve.weights_loading to streaming.",
            name,
        )
    if "not found" in (unscheduled := _said(condition(pod, "PodScheduled"))):
        return _lacking(name, unscheduled.split(" preemption:")[0].rstrip(". "))
    for container in _containers(pod) if is_live(pod) else ():
        if problem := _start_problem(name, container):
            return problem
        # A container that is up again may have recovered, whatever its past.
        if "running" in container["state"] or not (end := _last_end(container)):
            continue
        if end["exitCode"] == 0 and container["name"] != SERVER:
            continue
        if (crashes := container["restartCount"] + 1) >= _CRASHES_THAT_ARE_A_LOOP:
            return _crash_loop(name, container["name"], end, crashes)
    return None


def uploader_problem(pod: Object) -> Problem | None:
    """Why the uploader cannot start."""
    name = pod["metadata"]["name"]
    return next(filter(None, (_start_problem(name, each) for each in _containers(pod))), None)


def mount_problem(pod: Object, warning: Object) -> Problem | None:
    """A volume that cannot be mounted shows only in the pod's events."""
    is_missing = re.search("not found|non-existent", _said(warning))
    if warning.get("reason") == "FailedMount" and is_missing:
        return _lacking(pod["metadata"]["name"], _said(warning))
    return None


def has_begun(pod: Object, container: str = "") -> bool:
    """Whether this container, or else any, has ever run."""
    return any(
        "running" in each["state"] or _last_end(each)
        for each in _containers(pod)
        if container in ("", each["name"])
    )


def running_since(pod: Object) -> datetime | None:
    servers = (each for each in _containers(pod) if each["name"] == SERVER)
    started_at = next(servers, {}).get("state", {}).get("running", {}).get("startedAt")
    return datetime.fromisoformat(started_at) if started_at else None


def uploader_end(job_reason: str, pod: Object | None) -> Problem:
    """Why a Job failed, when the uploader itself did not get to say."""
    name, status = (pod["metadata"]["name"], pod.get("status", {})) if pod else ("", {})
    end = next(filter(None, map(_last_end, _containers(pod or {}))), {})
    if job_reason == "DeadlineExceeded":
        remedy = "Raise policy.deadlines.upload_seconds."
        return Problem("The uploader ran out of time.", remedy, name)
    if end.get("reason") == "OOMKilled":
        remedy = "Raise kserve.uploader_memory_gib."
        return Problem(f"The uploader ran out of memory (pod {name}, OOMKilled).", remedy, name)
    how = _said(status) or (end and f"exit status {end['exitCode']}") or "its pod was removed"
    remedy = "If it happens again, check kserve.image and the node."
    return Problem(f"The uploader stopped early ({how}).", remedy, name, kind=TransientError)


def is_ready(found: Object) -> bool:
    return condition(found, "Ready").get("status") == "True"


def is_live(pod: Object) -> bool:
    is_over = pod.get("status", {}).get("phase") in ("Succeeded", "Failed")
    return not is_over and "deletionTimestamp" not in pod["metadata"]


def progress(pod: Object) -> str:
    """What a pod that is not ready is doing, as words to follow "waiting for"."""
    name, scheduled = pod["metadata"]["name"], condition(pod, "PodScheduled")
    if scheduled.get("status") == "False":
        return f"a node for pod {name} ({_said(scheduled).split(' preemption:')[0].rstrip('. ')})"
    if any("running" in each["state"] for each in _containers(pod, "initContainerStatuses")):
        return f"pod {name} to fetch the weights"
    if any("running" in each["state"] for each in _containers(pod)):
        return f"pod {name} to load the model"
    if any(end["exitCode"] for end in filter(None, map(_last_end, _containers(pod)))):
        return f"pod {name} to restart after a crash"
    return f"pod {name} to pull its image and start"


def condition(found: Object, kind: str) -> Object:
    conditions = found.get("status", {}).get("conditions") or []
    return next((each for each in conditions if each["type"] == kind), {})


def _lacking(pod: str, said: str) -> Problem:
    remedy = "Create it, or correct its name in the cluster's kserve settings."
    return Problem(f"Pod {pod} cannot start: {said}.", remedy, pod, "", SETTLING_SECONDS)


def _start_problem(pod: str, container: Object) -> Problem | None:
    waiting = container["state"].get("waiting", {})
    reason, said = waiting.get("reason"), _said(waiting)
    # A registry may be slow or limit its rate, which the kubelet's own retries get past.
    # And a submission's own Hub token is made just after its Job.
    is_final = _WILL_NOT_PASS.search(f"{reason} {said}") and HUB_TOKEN_PREFIX not in said
    patience = 0 if is_final else _PATIENCE_SECONDS
    if reason in _PULL_REASONS:
        cause = f"The image {container['image']} cannot be pulled (pod {pod}: {said})."
        remedy = "Correct the image in the cluster's kserve settings, or add image_pull_secrets."
    elif reason in ("CreateContainerConfigError", "CreateContainerError"):
        cause = f"Pod {pod} cannot start: {said}."
        remedy = Remedy(
            "Run ", Command("doctor"), " with this cluster; it says how to create what is missing."
        )
    else:
        return None
    return Problem(cause, remedy, pod, patience_seconds=patience)


def _crash_loop(pod: str, container: str, end: Object, crashes: int) -> Problem:
    out_of_memory = end.get("reason") == "OOMKilled"
    how = "OOMKilled" if out_of_memory else f"exit status {end['exitCode']}"
    if container != SERVER:
        cause = f"The container {container} keeps failing"
        remedy: str = Remedy(
            "See its last lines, above, and run ", Command("doctor"), " with this cluster."
        )
    elif out_of_memory:
        cause, remedy = "The model server ran out of memory", _MORE_MEMORY
    else:
        cause = "The model server keeps crashing"
        remedy = "Check that this version of vLLM supports the model and its quantization."
    cause = f"{cause} (pod {pod}, {how}, {crashes} failed starts)."
    return Problem(cause, remedy, pod, container)


def _containers(pod: Object, *lists: str) -> list[Object]:
    lists = lists or ("initContainerStatuses", "containerStatuses")
    return [each for name in lists for each in pod.get("status", {}).get(name, [])]


def _last_end(container: Object) -> Object:
    ends = container["state"].get("terminated"), container.get("lastState", {}).get("terminated")
    return next(filter(None, ends), {})


def _said(status: Object) -> str:
    return " ".join(status.get("message", "").split()).rstrip(".")
