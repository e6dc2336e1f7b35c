"""The server's pod starts beside the upload, and waits in `fetch`."""

import math
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.programs import wait_until

pytestmark = pytest.mark.slow


def test_the_pod_fetches_during_the_upload_and_its_deadline_begins_after_it(kube, rig):
    released = kube.hold_upload(rig.hub)
    deadline_seconds = 12
    rig.changes = {"policy": {"deadlines": {"deploy_seconds": deadline_seconds}}}

    def release_once_the_deadline_would_have_passed():
        began = wait_until(lambda: kube.admin.list("inferenceservices") and time.monotonic())
        wait_until(lambda: kube.has_fetched("config.json"))
        wait_until(lambda: time.monotonic() > began + deadline_seconds)
        engine_has_begun = any(pod.logs["kserve-container"] for pod in kube.node.running())
        released.set()
        return engine_has_begun

    with ThreadPoolExecutor() as pool:
        watching = pool.submit(release_once_the_deadline_would_have_passed)
        record = rig.deploy_here()

    assert (record.status, watching.result()) == ("deployed", False)
    assert [stage.name for stage in record.stages][:6] == [
        *("Preflight", "VLLMUploader", "VLLMUploaderAMD"),
        *("VLLMTemplater", "VLLMDeployer", "StressChecker"),
    ]
    server = rig.registry.servers.get(record.server_id)
    assert server.specification == rig.cluster.render_early(server.plan)


def test_a_failed_upload_ends_the_waiting_pod_and_is_the_cause(kube, rig):
    released = kube.hold_upload(rig.hub)

    def spoil_once_the_pod_waits():
        wait_until(lambda: kube.has_fetched("config.json"))
        rig.hub.faults.clear()
        rig.hub.faults.add(404, on="resolve model.safetensors", times=math.inf)
        kube.running("uploader")[0].signal(signal.SIGKILL)
        released.set()

    with ThreadPoolExecutor() as pool:
        spoiling = pool.submit(spoil_once_the_pod_waits)
        record = rig.deploy_here()
        spoiling.result()

    assert "status 404" in record.error.message
    assert (record.status, record.error.stage) == ("failed", "VLLMUploader")
    assert any(pod.logs["fetch"] for pod in kube.node.pods.values())
    assert rig.leftovers() == []


def test_a_server_that_cannot_start_ends_the_upload_and_is_the_cause(kube, rig):
    released = kube.hold_upload(rig.hub)
    record = rig.deploy_here(kserve={"nvidia_image": "vllm/typo:v1"})
    released.set()

    assert (record.status, record.error.stage) == ("failed", "VLLMDeployer")
    assert "vllm/typo:v1 cannot be pulled" in record.error.message
    assert rig.leftovers() == []


def test_a_service_that_is_deleted_ends_the_upload_and_is_the_cause(kube, rig):
    released = kube.hold_upload(rig.hub)

    def delete_once_the_pod_waits():
        wait_until(lambda: kube.has_fetched("config.json"))
        kube.admin.delete("inferenceservices")

    with ThreadPoolExecutor() as pool:
        deleting = pool.submit(delete_once_the_pod_waits)
        record = rig.deploy_here()
        deleting.result()
    released.set()

    assert (record.status, record.error.stage) == ("failed", "VLLMDeployer")
    assert "was deleted while Corral waited" in record.error.message
    assert rig.leftovers() == []


def test_ctrl_c_ends_both(kube, rig):
    released, deploy = kube.hold_upload(rig.hub), rig.start_deploy()
    wait_until(lambda: kube.running("fetch") and kube.running("uploader"))

    os.kill(deploy.process.pid, signal.SIGINT)

    assert deploy.finish(1)["status"] == "failed"
    released.set()
    assert rig.leftovers() == []


def test_with_the_budget_full_the_weights_are_staged_before_any_pod_is_made(kube, rig):
    rig.changes |= {"gpu_budget": 1, "share_servers": False}
    first = rig.deploy()
    second = rig.start_deploy()
    record = rig.wait_for_stage("GPUBudget")
    assert ("VLLMUploader", "Completed") in [(each.name, each.state) for each in record.stages]
    assert len(kube.admin.list("inferenceservices")) == 1

    rig.run("teardown", first)

    assert second.finish()["status"] == "deployed"
