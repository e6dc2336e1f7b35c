"""Statuses that a real kubelet writes and the stand-in for one does not."""

import pytest

from corral.basics.clock import Deadline
from corral.basics.errors import PermanentError, TransientError
from corral.clusters.kserve.diagnosis import progress, server_problem, uploader_end
from corral.clusters.kserve.objects import GracePeriod
from tests.standins.clock import VirtualClock

CRASH = {"terminated": {"exitCode": 1, "reason": "Error"}}
OUT_OF_MEMORY = {"terminated": {"exitCode": 137, "reason": "OOMKilled"}}
BACK_OFF = {"waiting": {"reason": "CrashLoopBackOff"}}


def pod(state=None, last=None, restarts=0, **status):
    container = {"name": "kserve-container", "image": "vllm", "restartCount": restarts}
    containers = [container | {"state": state, "lastState": last or {}}] if state else []
    return {"metadata": {"name": "p"}, "status": {"containerStatuses": containers, **status}}


def pulling(reason, message):
    return pod({"waiting": {"reason": reason, "message": message}})


@pytest.mark.parametrize(
    ("status", "subject"),
    [
        (pod(), "pull its image"),
        (pod({"waiting": {"reason": "ContainerCreating"}}), "pull its image"),
        (pod(BACK_OFF, CRASH), "restart after a crash"),
        (pod({"running": {}}, OUT_OF_MEMORY, restarts=3), "load the model"),
        (pod(initContainerStatuses=[{"name": "i", "state": {"running": {}}}]), "fetch the weights"),
    ],
)
def test_a_pod_that_may_yet_come_up_is_waited_for(status, subject):
    assert server_problem(status) is None
    assert subject in progress(status)


def test_a_second_crash_counts_before_the_kubelet_backs_off():
    assert "keeps crashing" in server_problem(pod(CRASH, CRASH, restarts=1)).cause


def test_a_pod_lost_with_its_node_is_no_verdict_on_the_model():
    assert server_problem(pod(CRASH, CRASH, 1, phase="Failed", reason="Terminated")) is None


def test_eviction_for_disk_is_final_because_each_new_pod_would_meet_it():
    message = "The node was low on resource: ephemeral-storage."
    problem = server_problem(pod(phase="Failed", reason="Evicted", message=message))
    assert "ran out of disk" in problem.cause


@pytest.mark.parametrize(
    ("status", "seconds"),
    [
        (pulling("InvalidImageName", "couldn't parse image name"), 0),
        (pulling("ErrImagePull", "pull access denied, repository does not exist"), 0),
        (pulling("ErrImagePull", "429 Too Many Requests - toomanyrequests"), 300),
        (pulling("ImagePullBackOff", 'Back-off pulling image "vllm"'), 300),
        (pulling("CreateContainerConfigError", "failed to sync secret cache: timed out"), 300),
    ],
)
def test_trouble_that_may_pass_gets_five_minutes(status, seconds):
    clock = VirtualClock()
    patience, problem = GracePeriod(Deadline(3600, clock=clock)), server_problem(status)
    patience.is_exhausted_by(problem)
    clock.sleep(200)
    assert not patience.is_exhausted_by(None)
    while not patience.is_exhausted_by(problem):
        clock.sleep(10)
    assert clock.now == 200 + seconds


@pytest.mark.parametrize(
    ("reason", "status", "kind", "cause"),
    [
        ("BackoffLimitExceeded", pod(OUT_OF_MEMORY), PermanentError, "out of memory"),
        ("DeadlineExceeded", None, PermanentError, "out of time"),
        ("BackoffLimitExceeded", pod(message="Preempted."), TransientError, "(Preempted)"),
        ("BackoffLimitExceeded", None, TransientError, "pod was removed"),
    ],
)
def test_an_uploader_is_retried_only_if_another_run_could_end_better(reason, status, kind, cause):
    error = uploader_end(reason, status).error(())
    assert type(error) is kind
    assert cause in error.message
