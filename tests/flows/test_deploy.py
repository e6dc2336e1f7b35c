import contextvars
import html
import json
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.programs import wait_until
from tests.rig import NEVER_READY, TINY, stand_in_launch

pytestmark = pytest.mark.slow


@pytest.fixture
def rig(rig):
    rig.changes = {"policy": {"retry_delay_seconds": 0}}
    return rig


@pytest.fixture
def staged(rig):
    """For a test of a later stage than the uploader, which then starts no process."""
    rig.stage_ahead()


def states(record):
    return [(stage.name, stage.state) for stage in record.stages]


def report_of(rig, run):
    by_run = {"flow_run_id": {"any_": [run["id"]]}, "key": {"like_": "report"}}
    return rig.prefect.find("artifacts", artifacts=by_run, sort="CREATED_DESC")[0]["data"]


def assert_failed_cleanly(rig, record, stage, cause):
    assert (record.status, record.cleanup_pending) == ("failed", False)
    assert record.error.stage == stage
    assert cause in str(record.error)
    assert (stage, "Failed") in states(record)
    runs = rig.runs_of(record.submission_id)
    assert [run["state_type"] for run in runs["deploy"]] == ["FAILED"]
    assert [run["state_type"] for run in runs["cleanup"]] == ["COMPLETED"]
    assert report_of(rig, runs["deploy"][0]).startswith(f"## {stage} failed")
    assert rig.leftovers() == []


@pytest.mark.usefixtures("prefect_history")
def test_a_model_goes_through_every_stage(rig, tiny_folder):
    commit = rig.hub.publish(TINY, tiny_folder)
    record = rig.deploy_here({"developer_uid": "<b>dev</b>"})
    assert (record.status, record.model_revision, record.error) == ("deployed", commit, None)
    assert states(record) == [
        ("Preflight", "Completed"),
        ("VLLMUploader", "Completed"),
        ("VLLMUploaderAMD", "Skipped"),
        ("VLLMTemplater", "Completed"),
        ("VLLMDeployer", "Completed"),
        ("StressChecker", "Completed"),
        ("OfflineFamilyFriendlyTriggerPipeline", "Completed"),
        ("FamilyFriendlyScorer", "Completed"),
    ]
    assert record.stages[2].message == "not amd cluster"
    score = rig.share_of_safe_replies(record.submission_id, 2)
    assert (record.family_friendly_score, record.stress.requests) == (score, 2)
    assert record.heartbeat_at > record.timestamp

    runs = rig.runs_of(record.submission_id)
    (deploy,), (evaluation,) = runs["deploy"], runs["family-friendly"]
    assert {"cluster:test", "developer:<b>dev</b>"} < set(deploy["tags"])
    assert evaluation["parent_task_run_id"]
    report = report_of(rig, deploy)
    for part in ("## Stages", "## Fit", "## Manifest", "p95", "![Chart]", "## Family-friendly"):
        assert part in report
    assert "<b>" not in report
    assert "judge caught" in report and "| Sampling | the model's own |" in report
    [models] = rig.prefect.find("artifacts", artifacts={"key": {"any_": ["models"]}})
    assert record.submission_id in html.unescape(models["data"])

    def shown():
        return rig.prefect.find("task_runs", flow_runs={"id": {"any_": [deploy["id"]]}})

    wait_until(lambda: any(each["state_name"] == "Skipped" for each in shown()))
    assert {"Preflight", "VLLMUploaderAMD"} < {each["name"] for each in shown()}


def test_preflight_fails_and_is_not_retried(rig):
    rig.hub.publish("acme/adapter", {"adapter_config.json": "{}"})
    record = rig.deploy_here({"model_repo": "acme/adapter"})
    assert_failed_cleanly(rig, record, "Preflight", "LoRA")
    assert record.error.kind == "refused"
    lines = rig.registry.journal.lines(record.submission_id)
    assert not any("Trying again" in line.message for line in lines)


def test_the_uploader_fails(rig, tiny_folder):
    rig.hub.faults.add("flip", on="^file generation_config.json|^file LICENSE", times=1000)
    record = rig.deploy_here()
    assert_failed_cleanly(rig, record, "VLLMUploader", "generation_config.json")


def test_the_templater_fails(rig, staged, monkeypatch):
    from corral.clusters.local.cluster import LocalCluster

    # Preflight's dry run would catch a broken template first.
    monkeypatch.setattr(LocalCluster, "dry_run", lambda self, plan: None)
    record = rig.deploy_here(local={"template": "command: {{ mistake }}"})
    assert_failed_cleanly(rig, record, "VLLMTemplater", "'mistake' is undefined")


def test_the_server_cannot_start(rig, staged):
    command = [sys.executable, "-c", "raise SystemExit('no kernel for this GPU')"]
    record = rig.deploy_here(local={"template": json.dumps({"command": command})})
    assert_failed_cleanly(rig, record, "VLLMDeployer", "no kernel for this GPU")


def test_the_server_vanishes_while_the_deployer_waits(rig, staged):
    def kill_the_server():
        rig.wait_for_stage("VLLMDeployer")
        wait_until(rig.processes)
        rig.kill_processes()

    with ThreadPoolExecutor() as pool:
        killing = pool.submit(kill_the_server)
        record = rig.deploy_here(local=NEVER_READY)
        killing.result()
    assert_failed_cleanly(rig, record, "VLLMDeployer", "killed by SIGKILL")
    assert ("VLLMDeleter", "Skipped") in states(record)


def test_a_server_that_listens_but_never_completes_is_not_ready(rig, staged):
    record = rig.deploy_here(local=NEVER_READY, policy={"deadlines": {"deploy_seconds": 2}})
    assert_failed_cleanly(rig, record, "VLLMDeployer", "policy.deadlines.deploy_seconds")


def test_the_stress_check_fails(rig, staged):
    record = rig.deploy_here(local={"template": stand_in_launch("--fault=error")})
    assert_failed_cleanly(rig, record, "StressChecker", "CUDA out of memory")


def test_a_failed_evaluation_leaves_the_model_deployed(rig, staged):
    from tests.programs import free_port

    judge = {"kind": "moderation", "url": f"http://127.0.0.1:{free_port()}"}
    record = rig.deploy_here(policy={"family_friendly": {"judge": judge}})
    assert (record.status, record.error, record.family_friendly_score) == ("deployed", None, None)
    assert ("OfflineFamilyFriendlyTriggerPipeline", "Failed") in states(record)
    runs = rig.runs_of(record.submission_id)
    assert runs["deploy"][0]["state_type"] == "COMPLETED"
    assert "cleanup" not in runs
    assert rig.processes()


def test_a_transient_error_is_retried_and_a_cleanup_error_is_not_the_cause(
    rig, staged, monkeypatch
):
    from corral.basics.errors import TransientError
    from corral.clusters.local.cluster import LocalCluster
    from flows.teardown import teardown

    calls = []

    def fail(name):
        def method(*_):
            calls.append(name)
            raise TransientError(f"Could not {name}.")

        return method

    with monkeypatch.context() as faults:
        faults.setattr(LocalCluster, "ensure_service", fail("start"))
        faults.setattr(LocalCluster, "delete_service", fail("delete"))
        record = rig.deploy_here()
    assert calls == ["start"] * 3 + ["delete"] * 4
    assert (record.error.message, record.cleanup_pending) == ("Could not start.", True)
    teardown(record.submission_id)
    assert rig.registry.record(record.submission_id).error.message == "Could not start."
    assert rig.leftovers() == []


def test_a_submission_beyond_the_budget_waits_and_says_so(rig, staged):
    from flows.cleanup import cleanup

    first = rig.deploy_here(gpu_budget=1)
    second = rig.submit({"dedicated": True}, gpu_budget=1)

    def make_room():
        lines = rig.registry.journal.lines
        try:
            wait_until(lambda: any("1 taken, 0 ahead" in each.message for each in lines(second)))
            return len(rig.processes())
        finally:
            rig.lifecycle.retire(first.submission_id, "inactive", "tester", "making room")
            cleanup(first.submission_id)

    with ThreadPoolExecutor() as pool:
        servers_meanwhile = pool.submit(contextvars.copy_context().run, make_room)
        record = rig.run_deploy_flow(second)
    assert servers_meanwhile.result() == 1
    assert record.status == "deployed"
    assert ("GPUBudget", "Completed") in states(record)
