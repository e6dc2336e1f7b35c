"""The whole pipeline on a `kserve` cluster, with three runs from production replayed."""

import json
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from corral.basics.documents import merged, read_document
from corral.spec.settings.checks import LOCAL_DEFAULTS
from tests.fixtures.pipeline import ROOT, TINY
from tests.kubernetes_cluster import VLLM, script
from tests.programs import wait_until
from tests.standins.proxy import FaultProxy
from tests.standins.scorer import StandInScorer

pytestmark = pytest.mark.slow

REAL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def on(kube, vendor="nvidia", **changes):
    """Cluster settings whose gates a busy CPU passes."""
    few = {"stress": {"requests": 3, "concurrency": []}, "family_friendly": {"samples": 4}}
    return merged(kube.document(vendor, policy=merged(LOCAL_DEFAULTS, few)), changes)


def stages_of(record):
    return {stage.name: stage.state for stage in record.stages}


def assert_nothing_is_left(kube):
    assert (kube.contents(), kube.node.running()) == ([], [])
    assert (kube.bucket.keys(), kube.bucket.unfinished_uploads()) == ([], [])


@pytest.mark.parametrize(
    ("vendor", "repos", "skipped"),
    [
        ("nvidia", {"model_repo": REAL_MODEL}, ("VLLMUploaderAMD", "not amd cluster")),
        (
            "amd",
            {"model_repo": "HuggingFaceTB/SmolLM2-360M-Instruct", "amd_model_repo": REAL_MODEL},
            ("VLLMUploader", "amd cluster"),
        ),
    ],
)
def test_the_real_model_is_deployed_and_torn_down(
    kube, prefect, corral, tmp_path, vendor, repos, skipped
):
    kube.run_as_vllm(*VLLM, "--generate")
    submission, cluster = tmp_path / "submission.json", tmp_path / "cluster.json"
    short = {"max_input_tokens": 256, "max_output_tokens": 12, "stopping_words": ["<|im_end|>"]}
    submission.write_text(json.dumps(repos | {"generation_params": short}))
    cluster.write_text(json.dumps(on(kube, vendor)))

    deployed = corral("deploy", submission, "--cluster", cluster, "--json")
    record = json.loads(deployed.stdout)
    assert (record["status"], record["model_num_parameters"]) == ("deployed", 134_515_008)
    assert record["stress"]["requests"] == 3
    assert 0 <= record["family_friendly_score"] <= 1
    assert [(s["name"], s["message"]) for s in record["stages"] if s["state"] == "Skipped"] == [
        skipped
    ]
    assert f"{record['submission_id'].replace('_', '-')}-uploader: " in deployed.stderr
    assert [pod.spec["nodeName"] for pod in kube.node.running()] == [vendor]
    assert kube.admin.list("jobs") == []

    torn_down = json.loads(corral("teardown", record["submission_id"], "--json").stdout)
    assert (torn_down["status"], torn_down["cleanup_pending"]) == ("torndown", False)
    assert_nothing_is_left(kube)


def test_replay_of_the_service_that_vanished(kube, pipeline):
    """There, the error on record was the 404 from deleting it, with the response's cookie."""

    def delete_it_while_it_loads():
        wait_until(lambda: any(pod.logs["kserve-container"] for pod in kube.node.running()))
        kube.admin.delete("inferenceservices")

    kube.run_as_vllm(*script("time.sleep(1000)"))
    with ThreadPoolExecutor() as pool:
        pool.submit(delete_it_while_it_loads)
        record = pipeline.deploy(**on(kube))

    assert (record.status, record.cleanup_pending) == ("failed", False)
    assert record.error.stage == "VLLMDeployer"
    assert "was deleted while Corral waited" in record.error.message
    assert stages_of(record)["VLLMDeleter"] in ("Skipped", "Completed")
    assert stages_of(record)["VLLMModelDeleter"] == "Completed"
    assert_nothing_is_left(kube)


def test_replay_of_the_upload_that_failed_once(kube, pipeline, hub):
    """There, a reset and then a 403 on one part ran the whole Job again, download included."""
    downloaded = []

    def kill_the_uploader():
        downloaded.append(hub.served["model.safetensors"])
        kube.node.running()[0].signal(signal.SIGKILL)

    with closing(FaultProxy(kube.bucket.endpoint)) as proxy:
        weights = "^PUT .*model.safetensors"
        faults = [
            proxy.faults.add("reset", on=weights),
            proxy.faults.add(403, on=weights, code="SignatureDoesNotMatch"),
            # Those two no longer fail the Job, so it is killed too, with all but the manifest done.
            proxy.faults.add("silence", on="^PUT .*manifest"),
        ]
        with ThreadPoolExecutor() as pool:
            pool.submit(lambda: wait_until(lambda: faults[-1].hits) and kill_the_uploader())
            record = pipeline.deploy(**on(kube, store={"endpoint": proxy.url}))

    assert (record.status, record.error) == ("deployed", None)
    assert [fault.hits for fault in faults] == [1] * len(faults)
    assert sum("uploader" in name for name in kube.node.pods) == 2
    assert downloaded == [hub.served["model.safetensors"]]
    assert kube.admin.list("jobs") == []


def test_replay_of_the_clean_run(kube, pipeline):
    """A production submission: its own formatter, five stopping words and best of eight."""
    submission = read_document(ROOT / "examples" / "submission.json") | {"model_repo": TINY}
    with StandInScorer() as scorer:
        policy = {"stress": {"requests": 30}, "reward": {"url": scorer.url}}
        record = pipeline.deploy(submission, **on(kube, policy=policy))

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
        lambda: pipeline.prefect.find("artifacts", artifacts={"key": {"any_": [key]}})
    )
    assert any("kind: InferenceService" in artifact["data"] for artifact in artifacts)


def test_an_uploader_that_exits_with_success_but_leaves_no_manifest_has_failed(kube, pipeline):
    kube.run_as_corral(*script("print('all done')"))
    record = pipeline.deploy(**on(kube))
    assert (record.status, record.error.stage) == ("failed", "VLLMUploader")
    assert "has no manifest" in record.error.message
    assert kube.contents() == []
