"""What Corral depends on is killed or restarted in the middle of a deploy."""

import threading
from contextlib import ExitStack

import httpx
import psutil
import pytest

from tests.daemons import Api, PrefectServer, Worker, register_deployments
from tests.programs import wait_until
from tests.rig import TINY

pytestmark = [pytest.mark.slow, pytest.mark.chaos]

on_both = pytest.mark.parametrize("rig", ["local-s3", "kserve"], indirect=True)
NO_GRACE = {"policy": {"reconcile": {"grace_seconds": 0}}}


@pytest.fixture(scope="module")
def server_with_workers(tmp_path_factory):
    """Not the shared server: a worker would take the runs that other tests have queued."""
    server = PrefectServer(tmp_path_factory.mktemp("workers"))
    server.start()
    register_deployments({"PREFECT_API_URL": server.url})
    queue = f"{server.url}/work_pools/corral/queues/deploys"
    httpx.patch(queue, json={"concurrency_limit": 1}, timeout=60).raise_for_status()
    yield server
    server.stop()


@pytest.fixture
def server(server_with_workers, rig):
    rig.environment["PREFECT_API_URL"] = server_with_workers.url
    yield server_with_workers
    server_with_workers.forget_clusters()
    for run in server_with_workers.find("flow_runs"):
        httpx.delete(f"{server_with_workers.url}/flow_runs/{run['id']}", timeout=60)


@pytest.fixture
def launch(rig, server):
    with ExitStack() as stack:

        def launch(kind):
            daemon = kind(rig.environment)
            stack.callback(daemon.kill)
            return daemon

        yield launch


@pytest.fixture
def upload(store_proxy):
    """Holds the first write of weights: `begun` is set then, and it waits for `go_on`."""

    class Upload:
        begun, go_on = threading.Event(), threading.Event()

    def hold():
        Upload.begun.set()
        Upload.go_on.wait(600)

    store_proxy.faults.add("call", on=r"PUT .*safetensors", action=hold)
    yield Upload
    Upload.go_on.set()


def submit(rig, api, key):
    if not rig.registry.records():
        rig.run("configure", rig.cluster_file())
    return api.submit(TINY, rig.settings.name, key)


def wait_until_scored(rig, name):
    def is_scored():
        record = rig.registry.record(name)
        assert record.status in ("pending", "deployed"), record.error
        return record.family_friendly_score

    wait_until(is_scored, seconds=600)
    assert rig.answers(name)


@on_both
def test_a_worker_that_dies_with_its_runs_fails_none_once_reconcile_has_run(
    rig, upload, server, launch
):
    api, worker = launch(Api), launch(Worker)
    first, second = submit(rig, api, "first"), submit(rig, api, "second")
    wait_until(upload.begun.is_set)
    worker.kill()
    launch(Worker)
    run = httpx.get(f"{server.url}/flow_runs/{rig.registry.attempt(first).run_id}", timeout=60)
    assert run.json()["state_type"] == "RUNNING"

    [scheduled] = server.find("deployments", deployments={"name": {"any_": ["reconcile"]}})
    httpx.post(f"{server.url}/deployments/{scheduled['id']}/create_flow_run", json={}, timeout=60)

    wait_until(lambda: rig.registry.attempt(first).run_id != run.json()["id"])
    upload.go_on.set()

    for name in (second, first):
        wait_until_scored(rig, name)
    rig.run("teardown", first, second)
    assert rig.leftovers() == []


@on_both
def test_a_run_that_is_killed_under_a_living_worker_is_taken_up_at_once(rig, upload, launch):
    api, worker = launch(Api), launch(Worker)
    name = submit(rig, api, "once")
    wait_until(upload.begun.is_set)
    killed = rig.registry.attempt(name).run_id

    for run in psutil.Process(worker.process.pid).children():
        run.kill()
    wait_until(lambda: rig.registry.attempt(name).run_id != killed)
    upload.go_on.set()

    wait_until_scored(rig, name)
    assert [change.status for change in rig.only_record().history] == ["pending", "deployed"]


@on_both
def test_a_run_outlives_its_worker_and_the_api_that_queued_it(rig, upload, launch):
    rig.changes |= NO_GRACE
    api, worker = launch(Api), launch(Worker)
    name = submit(rig, api, "once")
    wait_until(upload.begun.is_set)
    worker.kill(with_its_runs=False)
    api.kill()
    api.start()

    assert submit(rig, api, "once") == name
    assert rig.reconcile() == []

    upload.go_on.set()
    launch(Worker)
    wait_until_scored(rig, name)
    assert rig.only_record().submission_id == name


@on_both
def test_a_run_outlives_a_restart_of_the_prefect_server_and_reconcile_spares_it(
    rig, upload, server
):
    rig.changes |= NO_GRACE
    deploy = rig.start_deploy(hold=("StressChecker", "begins"))
    wait_until(upload.begun.is_set)
    server.stop()
    upload.go_on.set()
    wait_until(lambda: any(key.endswith("manifest.json") for key in rig.stored()))
    server.start()
    deploy.wait_until_held()

    assert rig.reconcile() == []

    deploy.release()
    assert rig.answers(deploy.finish()["submission_id"])


@on_both
def test_a_prefect_outage_that_outlasts_the_run_leaves_a_model_or_nothing(rig, server):
    rig.changes |= NO_GRACE
    rig.environment["PREFECT_CLIENT_MAX_RETRIES"] = "0"
    deploy = rig.start_deploy(hold=("VLLMDeployer", "ends")).wait_until_held()
    server.stop()
    try:
        deploy.release()
        deploy.finish(0, 1)
    finally:
        server.start()
    del rig.environment["PREFECT_CLIENT_MAX_RETRIES"]

    rig.reconcile()

    record = rig.only_record()
    assert not any("Unexpected" in stage.message for stage in record.stages)
    if record.status == "deployed":
        wait_until_scored(rig, record.submission_id)
    else:
        assert (record.status, rig.leftovers()) == ("failed", [])
        assert "Prefect" in record.error.message
    assert [run for run in server.find("flow_runs") if run["state_type"] == "RUNNING"] == []


@on_both
def test_an_upload_outlives_a_restart_of_the_store(rig, upload, store_proxy, minio_server):
    deploy = rig.start_deploy()
    wait_until(upload.begun.is_set)
    minio_server.stop()
    try:
        seen = len(store_proxy.requests)
        upload.go_on.set()
        wait_until(lambda: len(store_proxy.requests) > seen)
    finally:
        minio_server.start()

    name = deploy.finish()["submission_id"]

    assert rig.answers(name)
    rig.run("teardown", name)
    assert rig.leftovers() == []


@pytest.mark.parametrize("rig", ["kserve"], indirect=True)
@pytest.mark.parametrize("stage", ["VLLMUploader", "VLLMDeployer"])
def test_a_deploy_outlives_a_restart_of_the_kubernetes_api_server(rig, stage, control_plane):
    rig.changes = NO_GRACE
    deploy = rig.start_deploy(hold=(stage, "begins")).wait_until_held()
    with rig.kube.frozen():
        deploy.release()
        wait_until(rig.running)
        control_plane.stop_api_server()
    try:
        assert rig.reconcile(status=1) == []
    finally:
        control_plane.start_api_server()

    assert rig.answers(deploy.finish()["submission_id"])
