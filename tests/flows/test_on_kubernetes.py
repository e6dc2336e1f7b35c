"""The whole pipeline on a `kserve` cluster, with three runs from production replayed."""

import json
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from corral.basics.documents import merged, read_document
from corral.spec.settings.checks import LOCAL_DEFAULTS
from tests.kubernetes_cluster import VLLM, script
from tests.programs import ROOT, wait_until
from tests.rig import REAL, TINY
from tests.standins.proxy import FaultProxy
from tests.standins.scorer import StandInScorer
from tests.standins.shapes import repository

pytestmark = pytest.mark.slow

ON_A_CPU = merged(LOCAL_DEFAULTS, {"stress": {"requests": 3}, "family_friendly": {"samples": 4}})


def stages_of(record):
    return {stage.name: stage.state for stage in record.stages}


def skipped_in(record):
    return [(stage.name, stage.message) for stage in record.stages if stage.state == "Skipped"]


def assert_nothing_is_left(rig):
    assert rig.leftovers() == []
    assert (rig.bucket.keys(), rig.bucket.unfinished_uploads()) == ([], [])


@pytest.mark.parametrize(
    ("vendor", "early"),
    [
        ("nvidia", True),
        pytest.param("nvidia", False, marks=pytest.mark.chaos),
        pytest.param("amd", True, marks=pytest.mark.chaos),
        pytest.param("amd", False, marks=pytest.mark.chaos),
    ],
)
def test_the_real_model_is_deployed_and_torn_down(
    kube, rig, prefect, corral, tmp_path, vendor, early
):
    kube.run_as_vllm(*VLLM, "--generate")
    submission = tmp_path / "submission.json"
    short = {"max_input_tokens": 256, "max_output_tokens": 12, "stopping_words": ["<|im_end|>"]}
    submission.write_text(json.dumps({"model_repo": REAL, "generation_params": short}))
    kserve = {"start_early": early}
    cluster = rig.cluster_file(gpu={"vendor": vendor}, kserve=kserve, policy=ON_A_CPU)

    deployed = corral("deploy", submission, "--cluster", cluster)

    record = rig.only_record()
    assert (record.status, record.model_num_parameters) == ("deployed", 134_515_008)
    assert record.stress.requests == 3
    assert record.family_friendly_score == rig.share_of_safe_replies(record.submission_id, 4)
    idle = "VLLMUploader" if vendor == "amd" else "VLLMUploaderAMD"
    assert [name for name, _ in skipped_in(record)] == [idle]
    assert ("starts during the upload" in deployed.stderr) == early
    assert "fetch: Fetched " in deployed.stderr
    assert f"{record.submission_id.replace('_', '-')}-uploader: " in deployed.stderr
    assert [pod.spec["nodeName"] for pod in kube.node.running()] == [vendor]
    assert kube.admin.list("jobs") == []

    assert rig.run("teardown", record.submission_id)["status"] == "torndown"
    assert_nothing_is_left(rig)


def test_an_amd_cluster_serves_the_checkpoint_that_is_meant_for_it(kube, rig):
    rig.hub.publish("acme/for-nvidia", repository())
    parameters = rig.plan(TINY).checkpoint.num_parameters
    assert parameters != rig.plan("acme/for-nvidia").checkpoint.num_parameters
    kserve = {"weights_loading": "fetch", "start_early": False}
    rig.changes = {"gpu": {"vendor": "amd"}, "kserve": kserve}

    record = rig.deploy_here({"model_repo": "acme/for-nvidia", "amd_model_repo": TINY})

    assert (record.status, record.model_num_parameters) == ("deployed", parameters)
    score = rig.share_of_safe_replies(record.submission_id, 2)
    assert (record.stress.requests, record.family_friendly_score) == (2, score)
    assert skipped_in(record) == [("VLLMUploader", "amd cluster")]
    lines = [line.message for line in rig.registry.journal.lines(record.submission_id)]
    assert any(f"{record.submission_id.replace('_', '-')}-uploader: " in line for line in lines)
    assert [pod.spec["nodeName"] for pod in kube.node.running()] == ["amd"]
    assert kube.admin.list("jobs") == []

    assert rig.run("teardown", record.submission_id)["status"] == "torndown"
    assert_nothing_is_left(rig)


def test_replay_of_the_service_that_vanished(kube, rig, monkeypatch):
    """There, the error on record was the 404 from deleting it, with the response's cookie."""
    # A pod that starts early could load, and be deleted, before the Deployer has begun to wait.
    monkeypatch.setattr(type(rig.cluster), "can_start_early", lambda *_: False)

    def delete_it_while_it_loads():
        wait_until(lambda: any(pod.logs["kserve-container"] for pod in kube.node.running()))
        kube.admin.delete("inferenceservices")

    kube.run_as_vllm(*script("time.sleep(1000)"))
    with ThreadPoolExecutor() as pool:
        deleting = pool.submit(delete_it_while_it_loads)
        record = rig.deploy_here()
        deleting.result()

    assert (record.status, record.cleanup_pending) == ("failed", False)
    assert record.error.stage == "VLLMDeployer"
    assert "was deleted while Corral waited" in record.error.message
    assert stages_of(record)["VLLMDeleter"] in ("Skipped", "Completed")
    assert stages_of(record)["VLLMModelDeleter"] == "Completed"
    assert_nothing_is_left(rig)


def test_replay_of_the_upload_that_failed_once(kube, rig, hub):
    """There, a reset and then a 403 on one part ran the whole Job again, download included."""
    downloaded = []

    def kill_the_uploader():
        wait_until(lambda: faults[-1].hits)
        downloaded.append(hub.served["model.safetensors"])
        kube.running("uploader")[0].signal(signal.SIGKILL)

    with closing(FaultProxy(kube.bucket.endpoint)) as proxy:
        weights = "^PUT .*model.safetensors"
        faults = [
            proxy.faults.add("reset", on=weights),
            proxy.faults.add(403, on=weights, code="SignatureDoesNotMatch"),
            # Those two no longer fail the Job, so it is killed too, with all but the manifest done.
            proxy.faults.add("silence", on="^PUT .*manifest"),
        ]
        with ThreadPoolExecutor() as pool:
            killing = pool.submit(kill_the_uploader)
            record = rig.deploy_here(store={"endpoint": proxy.url})
            killing.result()

    assert (record.status, record.error) == ("deployed", None)
    assert [fault.hits for fault in faults] == [1] * len(faults)
    assert sum("uploader" in name for name in kube.node.pods) == 2
    assert downloaded == [hub.served["model.safetensors"]]
    assert kube.admin.list("jobs") == []


def test_replay_of_the_clean_run(kube, rig):
    """A production submission: its own formatter, five stopping words and best of eight."""
    submission = read_document(ROOT / "examples" / "submission.json") | {"model_repo": TINY}
    with StandInScorer() as scorer:
        policy = {"stress": {"requests": 30}, "reward": {"url": scorer.url}}
        record = rig.deploy_here(submission, policy=policy)

    assert (record.status, record.ineligible_reason) == ("deployed", "max_output_tokens!=64")
    assert list(stages_of(record).items())[:7] == [
        ("Preflight", "Completed"),
        ("VLLMUploader", "Completed"),
        ("VLLMUploaderAMD", "Skipped"),
        ("VLLMTemplater", "Completed"),
        ("VLLMDeployer", "Completed"),
        ("StressChecker", "Completed"),
        ("OfflineFamilyFriendlyTriggerPipeline", "Completed"),
    ]
    assert (record.stress.requests, record.stress.failures, record.stress.best_of) == (30, 0, 8)
    key = f"{record.submission_id.replace('_', '-')}-manifest"
    artifacts = wait_until(
        lambda: rig.prefect.find("artifacts", artifacts={"key": {"any_": [key]}})
    )
    assert any("kind: InferenceService" in artifact["data"] for artifact in artifacts)


def test_an_uploader_that_exits_with_success_but_leaves_no_manifest_has_failed(kube, rig):
    kube.run_as_corral(*script("print('all done')"))
    record = rig.deploy_here(kserve={"start_early": False})
    assert (record.status, record.error.stage) == ("failed", "VLLMUploader")
    assert "has no manifest" in record.error.message
    assert kube.contents() == []
