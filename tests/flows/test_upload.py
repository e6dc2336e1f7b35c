"""The uploader stages in the real flow, and `corral verify` on what they stored."""

import contextvars
from concurrent.futures import ThreadPoolExecutor

import pytest

pytestmark = pytest.mark.slow


def upload_message(record):
    return next(stage.message for stage in record.stages if stage.name == "VLLMUploader")


def test_a_bucket_is_served_through_the_cache_and_emptied_by_its_last_user(rig, minio, tiny_folder):
    from flows.teardown import teardown

    rig.changes = {"store": {"url": minio.url, "endpoint": minio.endpoint}}
    first, second = rig.deploy_here(), rig.deploy_here({"dedicated": True})

    assert (first.status, second.status) == ("deployed", "deployed")
    assert not upload_message(first).endswith(" 0 B from the Hub")
    assert upload_message(second).endswith(" 0 B from the Hub")
    (cached,) = (rig.home / "cache").rglob("model.safetensors")
    assert cached.read_bytes() == (tiny_folder / "model.safetensors").read_bytes()
    run = rig.runs_of(first.submission_id)["deploy"][0]
    artifacts = rig.prefect.find("artifacts", flow_runs={"id": {"any_": [run["id"]]}})
    assert [each["data"] for each in artifacts if each["type"] == "progress"] == [100]

    keys = minio.keys()
    teardown(first.submission_id)
    assert (minio.keys(), cached.exists()) == (keys, True)
    teardown(second.submission_id)
    assert minio.keys() == rig.leftovers() == []


def test_two_submissions_at_once_both_deploy_from_one_download(rig, prefect, tiny_hub):
    ids = [rig.submit({"dedicated": True}) for _ in range(2)]

    with ThreadPoolExecutor() as pool:
        runs = [
            pool.submit(contextvars.copy_context().run, rig.run_deploy_flow, each) for each in ids
        ]
    records = [run.result() for run in runs]

    assert [record.status for record in records] == ["deployed", "deployed"]
    known = [upload_message(record).endswith(" 0 B from the Hub") for record in records]
    assert sorted(known) == [False, True]


def test_verify_finds_damage_and_its_remedy_mends_it(rig):
    record = rig.deploy_here()
    checked = rig.run("verify", record.submission_id, "--full")
    assert (checked["uri"], checked["checked"]) == (record.weights_uri, "hash")
    (shard,) = (rig.home / "store").rglob("model.safetensors")
    shard.write_bytes(shard.read_bytes()[::-1])

    assert "Verified by size" in rig.shows("verify", record.submission_id).stdout
    damage = rig.shows("verify", record.submission_id, "--full", status=1).stderr

    assert "model.safetensors: content does not match its hash" in damage
    shard.unlink()
    rig.deploy_here()
    rig.shows("verify", record.submission_id, "--full")


def test_verify_refuses_a_submission_without_weights(rig):
    assert "has no weights" in rig.shows("verify", rig.submit(), status=2).stderr
