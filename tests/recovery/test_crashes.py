"""SIGKILL in every stage, on both back ends. One `reconcile` must put everything right."""

import math
import signal

import pytest

from tests.fixtures.sources import files_in
from tests.programs import wait_until
from tests.rig import TINY
from tests.standins.adapters import write_adapter

pytestmark = pytest.mark.slow

TRIGGER, SCORER = "OfflineFamilyFriendlyTriggerPipeline", "FamilyFriendlyScorer"


def matrix(names, cases, sample=()):
    """Each case on each back end. All but the `sample` are left to `make test-chaos`."""
    rows = [(rig, *case) for rig in ("local", "kserve") for case in cases]
    rows = [pytest.param(*row, marks=() if row in sample else pytest.mark.chaos) for row in rows]
    return pytest.mark.parametrize(f"rig,{names}", rows, indirect=["rig"])


def kill_deploy(rig, stage, moment):
    if moment != "works":
        return rig.start_deploy(hold=(stage, moment)).wait_until_held().kill()
    deploy = rig.start_deploy(hold=(stage, "begins", "ends")).wait_until_held()
    rig.hub.faults.add("silence", on=r"file .*safetensors")
    deploy.release()
    wait_until(rig.hub.silenced.is_set if stage == "VLLMUploader" else rig.running)
    return deploy.kill()


def assert_no_run_is_left_running(rig, prefect_server):
    run_ids = [each.run_id for each in rig.registry.attempts()]
    runs = prefect_server.find("flow_runs", flow_runs={"id": {"any_": run_ids}})
    assert runs
    assert {run["state_type"] for run in runs} <= {"CRASHED", "COMPLETED", "FAILED"}


@matrix(
    "stage,moment",
    [
        ("Preflight", "begins"),
        ("Preflight", "ends"),
        ("VLLMUploader", "works"),
        ("VLLMUploader", "ends"),
        ("VLLMUploaderAMD", "ends"),
        ("VLLMTemplater", "ends"),
        ("VLLMDeployer", "works"),
        ("VLLMDeployer", "ends"),
        ("StressChecker", "ends"),
    ],
    sample=[("local", "VLLMUploader", "works"), ("kserve", "VLLMDeployer", "ends")],
)
def test_a_killed_deploy_fails_with_its_cause_and_leaves_nothing(
    rig, stage, moment, prefect_server
):
    kill_deploy(rig, stage, moment)
    assert rig.only_record().status == "pending"

    assert rig.reconcile() == [("fail", "done"), ("crash_run", "done")]

    record = rig.only_record()
    assert (record.status, record.error.stage) == ("failed", stage)
    assert "died" in record.error.message
    assert rig.leftovers() == []
    assert_no_run_is_left_running(rig, prefect_server)
    assert rig.reconcile() == []


@pytest.mark.chaos
@pytest.mark.parametrize(
    ("stage", "moment"),
    [
        ("VLLMUploader", "works"),
        ("VLLMUploader", "ends"),
        ("VLLMTemplater", "ends"),
        ("VLLMDeployer", "begins"),
        ("VLLMDeployer", "ends"),
    ],
)
def test_a_deploy_killed_while_its_server_starts_early_leaves_nothing(kube, rig, stage, moment):
    rig.changes = {"kserve": {"start_early": True}}
    if moment == "works":
        released, deploy = kube.hold_upload(rig.hub), rig.start_deploy()
        wait_until(lambda: kube.has_fetched("config.json"))
        deploy.kill()
        released.set()
    else:
        kill_deploy(rig, stage, moment)

    assert rig.reconcile() == [("fail", "done"), ("crash_run", "done")]

    record = rig.only_record()
    crashed = [each.name for each in record.stages if each.state == "Crashed"]
    assert (record.status, record.error.stage, crashed) == ("failed", stage, [stage])
    assert rig.leftovers() == []
    assert rig.reconcile() == []


@pytest.mark.chaos
def test_a_killed_fetch_resumes_and_the_deploy_goes_on(kube, rig):
    released, deploy = kube.hold_upload(rig.hub), rig.start_deploy()
    wait_until(lambda: kube.has_fetched("config.json"))
    kube.running("fetch")[0].signal(signal.SIGKILL)
    released.set()

    assert deploy.finish()["status"] == "deployed"
    assert "fetch: Kept " in deploy.stderr


@pytest.mark.chaos
@pytest.mark.parametrize("uploader", ["lives", "dies"])
@pytest.mark.parametrize("rig", ["local-s3", "kserve"], indirect=True)
def test_a_deploy_killed_while_it_merges_a_folder_leaves_only_that_folder(
    rig, store_proxy, tmp_path, uploader
):
    adapter = write_adapter(tmp_path / "adapter", TINY)
    before = files_in(adapter)
    stuck = store_proxy.faults.add("silence", on="^PUT .*safetensors", times=math.inf)
    deploy = rig.start_deploy(adapter)
    wait_until(lambda: stuck.hits)
    deploy.kill()
    assert any((rig.home / "scratch").rglob("*.safetensors"))
    if uploader == "dies":
        rig.kill_processes()

    assert rig.reconcile() == [("fail", "done"), ("crash_run", "done")]

    record = rig.only_record()
    assert (record.status, record.error.stage) == ("failed", "VLLMUploader")
    assert rig.leftovers() == []
    assert files_in(adapter) == before


@matrix(
    "stage,moment",
    [(TRIGGER, "begins"), (SCORER, "begins"), (SCORER, "ends")],
    sample=[("local", SCORER, "begins")],
)
def test_a_model_whose_evaluation_is_killed_goes_on_serving_and_is_scored(
    rig, stage, moment, prefect_server
):
    kill_deploy(rig, stage, moment)

    assert ("evaluate", "done") in rig.reconcile()

    record = rig.only_record()
    assert rig.answers(record.submission_id)
    assert record.family_friendly_score == rig.share_of_safe_replies(record.submission_id, 2)
    assert "Running" not in [each.state for each in record.stages]
    assert_no_run_is_left_running(rig, prefect_server)
    assert rig.reconcile() == []


@matrix("stage,moment", [("GPUBudget", "begins")])
def test_a_deploy_killed_in_line_for_gpus_spares_the_model_that_shares_its_weights(
    rig, stage, moment
):
    rig.changes = {"gpu_budget": 1, "share_servers": False}
    first = rig.deploy()
    weights = rig.stored()
    kill_deploy(rig, stage, moment)

    rig.reconcile()

    assert [each.status for each in rig.registry.records()] == ["deployed", "failed"]
    assert rig.answers(first)
    assert rig.stored() == weights
    rig.run("teardown", first)
    assert rig.leftovers() == []


@matrix(
    "stage,moment",
    [("VLLMDeleter", "begins"), ("VLLMDeleter", "ends"), ("VLLMModelDeleter", "ends")],
    sample=[("local", "VLLMDeleter", "begins")],
)
def test_a_killed_teardown_is_finished(rig, stage, moment):
    rig.start("teardown", rig.deploy(), hold=(stage, moment)).wait_until_held().kill()
    assert rig.leftovers()

    assert ("clean_up", "done") in rig.reconcile()

    assert rig.only_record().status == "torndown"
    assert rig.leftovers() == []


@pytest.mark.chaos
@pytest.mark.parametrize("rig", ["local-s3", "kserve"], indirect=True)
def test_a_teardown_killed_when_half_the_weights_are_deleted_is_finished(rig, store_proxy):
    name, teardown = rig.deploy(), []
    store_proxy.faults.add("call", on=r"delete", action=lambda: teardown[0].kill())
    teardown.append(rig.start("teardown", name))
    teardown[0].process.join()
    wait_until(lambda: not any(key.endswith("manifest.json") for key in rig.stored()))
    assert rig.stored()

    assert ("clean_up", "done") in rig.reconcile()

    assert rig.leftovers() == []


@matrix("stage,moment", [("VLLMDeleter", "begins")])
def test_the_killed_cleanup_of_a_failed_deploy_is_finished_and_the_first_cause_stays(
    rig, stage, moment
):
    rig.changes = {"policy": {"stress": {"max_p95_seconds": 1e-6}}}
    kill_deploy(rig, stage, moment)

    assert ("clean_up", "done") in rig.reconcile()

    record = rig.only_record()
    assert (record.status, record.error.stage) == ("failed", "StressChecker")
    assert rig.leftovers() == []


@matrix("stage,moment", [("Preflight", "begins"), ("VLLMDeployer", "ends")])
def test_a_killed_deactivation_and_a_killed_redeploy_both_keep_the_weights(rig, stage, moment):
    name = rig.deploy()
    weights = rig.stored()
    rig.start("deactivate", name, hold=("VLLMDeleter", "begins")).wait_until_held().kill()
    rig.reconcile()
    assert (rig.running(), rig.stored()) == ([], weights)
    rig.start("redeploy", name, hold=(stage, moment)).wait_until_held().kill()

    rig.reconcile()

    record = rig.only_record()
    assert (record.status, record.error.stage, record.cleanup_pending) == ("inactive", stage, False)
    assert (rig.running(), rig.stored()) == ([], weights)
    rig.hub.remove(TINY)
    rig.run("redeploy", name)
    assert rig.answers(name)
