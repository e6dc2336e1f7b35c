"""A rollout or a drain stops the pod that runs a deploy. The next one takes the deploy up."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from tests.daemons import CORRAL, register_deployments
from tests.kubernetes_cluster import DEFAULTS
from tests.programs import ROOT, wait_until

pytestmark = pytest.mark.slow


@pytest.fixture
def own_prefect(start_prefect, kube, rig, tiny_hub):
    """A server of this test's own, with no scheduler, since its workers take any run."""
    from prefect.settings import PREFECT_API_URL, temporary_settings

    server = start_prefect("bare")
    rig.environment = {"CORRAL_HOME": str(rig.home), "CORRAL_DATABASE_URL": rig.database_url}
    rig.environment["PREFECT_API_URL"] = server.url
    with temporary_settings({PREFECT_API_URL: server.url}):
        yield server
    server.stop()


@pytest.fixture
def start_worker(rig, own_prefect):
    workers = []

    def start():
        options = {"env": os.environ | rig.environment, "stdout": subprocess.DEVNULL}
        workers.append(subprocess.Popen([*CORRAL, "worker"], **options))
        wait_until(
            lambda: own_prefect.find(
                "deployments", deployments={"name": {"any_": ["fleet-report"]}}
            )
        )
        return workers[-1]

    yield start
    for worker in workers:
        worker.send_signal(signal.SIGINT)
        worker.wait(120)


def begin_deploy(kube, rig):
    """Until its Job and its server's pod are both at work. Setting the event lets it go on."""
    released = kube.hold_upload(rig.hub)
    rig.queue_deploy(rig.submit())
    wait_until(lambda: kube.has_fetched("config.json"))
    return released


def made(kube):
    found = (*kube.admin.list("jobs", "corral/role"), *kube.admin.list("inferenceservices"))
    return [each["metadata"]["uid"] for each in found]


def state_of(rig, prefect):
    run_id = rig.registry.attempts()[0].run_id
    return prefect.find("flow_runs", flow_runs={"id": {"any_": [run_id]}})[0]["state_name"]


def assert_taken_up(kube, rig, released, before):
    def has_adopted():
        names = [each.name for each in rig.only_record().stages]
        return names.count("VLLMDeployer") == names.count("VLLMUploader") == 2

    wait_until(has_adopted)
    assert made(kube) == before
    released.set()
    wait_until(lambda: rig.only_record().status != "pending")
    assert (rig.only_record().status, rig.only_record().error) == ("deployed", None)
    assert sum("corral/role" in pod.labels for pod in kube.node.pods.values()) == 2


def test_the_next_worker_adopts_the_job_and_the_service(kube, rig, own_prefect, start_worker):
    first = start_worker()
    released, before = begin_deploy(kube, rig), made(kube)

    first.terminate()

    assert first.wait(120) == 0
    assert state_of(rig, own_prefect) == "AwaitingRetry"
    assert rig.registry.worker(rig.registry.attempts()[0].owner) == "none"
    assert rig.reconcile() == []
    start_worker()
    assert_taken_up(kube, rig, released, before)


@pytest.mark.chaos
@pytest.mark.parametrize("how", ["Ctrl-C", "cancel"])
def test_ctrl_c_and_cancelling_still_clean_up(kube, rig, own_prefect, start_worker, how):
    worker = start_worker()
    released = begin_deploy(kube, rig)

    if how == "Ctrl-C":
        worker.send_signal(signal.SIGINT)
    else:
        path = f"flow_runs/{rig.registry.attempts()[0].run_id}/set_state"
        httpx.post(f"{own_prefect.url}/{path}", json={"state": {"type": "CANCELLING"}}, timeout=60)

    wait_until(
        lambda: rig.only_record().status == "failed" and not rig.only_record().cleanup_pending
    )
    released.set()
    assert rig.leftovers() == []


@pytest.mark.chaos
def test_the_kubernetes_work_pool_starts_and_an_evicted_run_is_taken_up(kube, rig, own_prefect):
    """As docs/kubernetes.md says, with Prefect's real worker under the rights that ops/ ships."""
    prefect, pool = str(Path(sys.executable).with_name("prefect")), ROOT / "ops" / "work-pool"
    create = [prefect, "work-pool", "create", "corral", "--type=kubernetes"]
    template = f"--base-job-template={pool / 'job-template.json'}"
    subprocess.run([*create, template], env=os.environ | rig.environment, check=True)
    register_deployments(rig.environment)
    secret = {
        "metadata": {"name": "corral"},
        "stringData": {**rig.environment, "CORRAL_API_TOKEN": "t" * 32},
    }
    kube.admin.create("secrets", secret)
    # What a pod's own account and the network would give it.
    inside = ["env", f"KUBECONFIG={kube.kubeconfig}", f"HF_ENDPOINT={rig.hub.url}"]
    inside += [
        f"PATH={Path(prefect).parent}:{os.environ['PATH']}",
        "PREFECT_WORKER_QUERY_SECONDS=1",
    ]
    kube.images[DEFAULTS.image] |= {"env": inside, "prefect": [*inside, "prefect"]}
    kube.control_plane.kubectl("apply", "--validate=strict", "--warnings-as-errors", "-k", pool)
    for unneeded in ("corral-api", "corral-gateway"):
        kube.admin.delete("deployments", unneeded)
    try:
        released, before = begin_deploy(kube, rig), made(kube)
        [run] = kube.running("prefect-job")
        assert rig.database_url not in json.dumps(run.spec)

        kube.admin.delete("pods", run.name)

        assert_taken_up(kube, rig, released, before)
    finally:
        for pod in kube.node.pods.values():  # Shown if the test fails.
            print(
                pod.name,
                *(line for runs in pod.logs.values() for run in runs for _, line in run),
                sep="\n",
            )
        kube.control_plane.kubectl("delete", "-n=models", "role,rolebinding", "corral-work-pool")
