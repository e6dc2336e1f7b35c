import contextvars
import json
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.fixtures.pipeline import TINY, stand_in_launch
from tests.programs import wait_until

pytestmark = pytest.mark.slow

NEVER_READY = {"template": stand_in_launch("--fault=error", "--no-spare-probes")}


def states(record):
    return [(stage.name, stage.state) for stage in record.stages]


def report_of(pipeline, run):
    by_run = {"flow_run_id": {"any_": [run["id"]]}, "key": {"like_": "report"}}
    return pipeline.prefect.find("artifacts", artifacts=by_run, sort="CREATED_DESC")[0]["data"]


def assert_failed_cleanly(pipeline, record, stage, cause):
    assert (record.status, record.cleanup_pending) == ("failed", False)
    assert record.error.stage == stage
    assert cause in str(record.error)
    assert (stage, "Failed") in states(record)
    runs = pipeline.runs_of(record.submission_id)
    assert [run["state_type"] for run in runs["deploy"]] == ["FAILED"]
    assert [run["state_type"] for run in runs["cleanup"]] == ["COMPLETED"]
    assert report_of(pipeline, runs["deploy"][0]).startswith(f"## {stage} failed")
    assert pipeline.leftovers() == []


def test_a_model_goes_through_every_stage(pipeline, tiny_folder):
    commit = pipeline.hub.publish(TINY, tiny_folder)
    record = pipeline.deploy({"developer_uid": "<b>dev</b>"})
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
    assert (record.family_friendly_score, record.stress.requests) == (1, 3)
    assert record.heartbeat_at > record.timestamp

    runs = pipeline.runs_of(record.submission_id)
    (deploy,), (evaluation,) = runs["deploy"], runs["family-friendly"]
    assert {"cluster:test", "developer:<b>dev</b>"} < set(deploy["tags"])
    assert evaluation["parent_task_run_id"]
    report = report_of(pipeline, deploy)
    for part in ("## Stages", "## Fit", "## Manifest", "p95", "![Chart]", "## Family-friendly"):
        assert part in report
    assert "<b>" not in report

    def shown():
        return pipeline.prefect.find("task_runs", flow_runs={"id": {"any_": [deploy["id"]]}})

    wait_until(lambda: any(each["state_name"] == "Skipped" for each in shown()))
    assert {"Preflight", "VLLMUploaderAMD"} < {each["name"] for each in shown()}


def test_preflight_fails_and_is_not_retried(pipeline):
    pipeline.hub.publish("acme/adapter", {"adapter_config.json": "{}"})
    record = pipeline.deploy({"model_repo": "acme/adapter"})
    assert_failed_cleanly(pipeline, record, "Preflight", "LoRA")
    assert record.error.kind == "refused"
    lines = pipeline.registry.journal.lines(record.submission_id)
    assert not any("Trying again" in line.message for line in lines)


def test_the_uploader_fails(pipeline, tiny_folder):
    pipeline.hub.faults.add("flip", on="^file generation_config.json|^file LICENSE", times=1000)
    record = pipeline.deploy()
    assert_failed_cleanly(pipeline, record, "VLLMUploader", "generation_config.json")


def test_the_templater_fails(pipeline, monkeypatch):
    from corral.clusters.local.cluster import LocalCluster

    # Preflight's dry run would catch a broken template first.
    monkeypatch.setattr(LocalCluster, "dry_run", lambda self, plan: None)
    record = pipeline.deploy(local={"template": "command: {{ mistake }}"})
    assert_failed_cleanly(pipeline, record, "VLLMTemplater", "'mistake' is undefined")


def test_the_server_cannot_start(pipeline):
    command = [sys.executable, "-c", "raise SystemExit('no kernel for this GPU')"]
    record = pipeline.deploy(local={"template": json.dumps({"command": command})})
    assert_failed_cleanly(pipeline, record, "VLLMDeployer", "no kernel for this GPU")


def test_the_server_vanishes_while_the_deployer_waits(pipeline):
    def kill_the_server():
        pipeline.wait_for_stage("VLLMDeployer")
        wait_until(pipeline.processes)[0].kill()

    with ThreadPoolExecutor() as pool:
        pool.submit(kill_the_server)
        record = pipeline.deploy(local=NEVER_READY)
    assert_failed_cleanly(pipeline, record, "VLLMDeployer", "killed by SIGKILL")
    assert ("VLLMDeleter", "Skipped") in states(record)


def test_a_server_that_listens_but_never_completes_is_not_ready(pipeline):
    record = pipeline.deploy(local=NEVER_READY, policy={"deadlines": {"deploy_seconds": 2}})
    assert_failed_cleanly(pipeline, record, "VLLMDeployer", "policy.deadlines.deploy_seconds")


def test_the_stress_check_fails(pipeline):
    record = pipeline.deploy(local={"template": stand_in_launch("--fault=error")})
    assert_failed_cleanly(pipeline, record, "StressChecker", "CUDA out of memory")


def test_a_failed_evaluation_leaves_the_model_deployed(pipeline):
    from tests.programs import free_port

    judge = {"kind": "moderation", "url": f"http://127.0.0.1:{free_port()}"}
    record = pipeline.deploy(policy={"family_friendly": {"judge": judge}})
    assert (record.status, record.error, record.family_friendly_score) == ("deployed", None, None)
    assert ("OfflineFamilyFriendlyTriggerPipeline", "Failed") in states(record)
    runs = pipeline.runs_of(record.submission_id)
    assert runs["deploy"][0]["state_type"] == "COMPLETED"
    assert "cleanup" not in runs
    assert pipeline.processes()


def test_a_transient_error_is_retried_and_a_cleanup_error_is_not_the_cause(pipeline, monkeypatch):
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
        faults.setattr(LocalCluster, "start_service", fail("start"))
        faults.setattr(LocalCluster, "delete_service", fail("delete"))
        record = pipeline.deploy()
    assert calls == ["start"] * 3 + ["delete"] * 4
    assert (record.error.message, record.cleanup_pending) == ("Could not start.", True)
    teardown(record.submission_id)
    assert pipeline.registry.record(record.submission_id).error.message == "Could not start."
    assert pipeline.leftovers() == []


def test_a_submission_beyond_the_budget_waits_and_says_so(pipeline):
    from corral.registry.registry import Registry
    from flows.cleanup import cleanup
    from tasks.runtime.run import lifecycle_of

    first = pipeline.deploy(gpu_budget=1)
    second = pipeline.submit(gpu_budget=1)

    def make_room():
        lines = pipeline.registry.journal.lines
        try:
            wait_until(lambda: any("1 taken, 0 ahead" in each.message for each in lines(second)))
            return len(pipeline.processes())
        finally:
            lifecycle_of(Registry()).deactivate(first.submission_id, "tester", "making room")
            cleanup(first.submission_id)

    with ThreadPoolExecutor() as pool:
        servers_meanwhile = pool.submit(contextvars.copy_context().run, make_room)
        record = pipeline.run(second)
    assert servers_meanwhile.result() == 1
    assert record.status == "deployed"
    assert ("GPUBudget", "Completed") in states(record)
