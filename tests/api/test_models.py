import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.rig import TINY

pytestmark = pytest.mark.slow

SUBMISSION = json.loads((Path(__file__).parents[2] / "examples/submission.json").read_text())


def test_a_bad_payload_gets_every_problem_before_any_run_exists(api, rig, deployments):
    body = {"model_repo": "x", "cluster": "nowhere", "generation_params": {"top_p": 2, "topk": 1}}
    reply = api.post("/models/submit", json=body)
    assert reply.status_code == 422
    places = [problem.split(":")[0] for problem in reply.json()["error"]["details"]]
    assert places == ["cluster", "model_repo", "generation_params.top_p", "generation_params.topk"]
    json_type = {"Content-Type": "application/json"}
    for content in (
        b"{",
        b"[]",
        b"",
        b"\xff",
        b"[" * 990,  # More would be a 413.
        b'{"model_repo": "a/b", "gpus": NaN}',
    ):
        refused = api.post("/models/submit", content=content, headers=json_type)
        assert refused.status_code == 422, content[:20]
        assert refused.json()["error"]["details"]
    assert rig.registry.records() == []


def test_32_posts_with_one_key_make_one_submission_and_one_run(api, rig, deployments):
    def post(body=SUBMISSION):
        return api.post("/models/submit", json=body, headers={"Idempotency-Key": "once"})

    with ThreadPoolExecutor(32) as pool:
        replies = list(pool.map(lambda _: post(), range(32)))
    (record,) = rig.registry.records()
    answers = {(reply.status_code, reply.json()["submission_id"]) for reply in replies}
    assert answers == {(202, record.submission_id)}
    (run,) = rig.runs_of(record.submission_id)["deploy"]
    assert (run["state_type"], record.status, record.best_of) == ("SCHEDULED", "pending", 8)
    assert post({**SUBMISSION, "quantization": "fp8"}).status_code == 409


def test_a_submission_that_cannot_be_queued_is_not_left_pending(api, rig):
    reply = api.post("/models/submit", json={"model_repo": TINY})
    assert reply.status_code == 500
    assert "corral worker" in reply.json()["error"]["remedy"]
    (record,) = rig.registry.records()
    assert (record.status, record.cleanup_pending) == ("failed", False)


def test_a_model_s_life_through_the_api(api, rig, deployments):
    from prometheus_client.parser import text_string_to_metric_families

    from flows.cleanup import cleanup

    name = rig.deploy_here().submission_id
    path = f"/models/{name}"
    assert [each["submission_id"] for each in api.get("/models?status=deployed").json()] == [name]
    assert api.get("/models?status=failed").json() == []
    assert api.get("/models/nothing").status_code == 404
    said = {"chat_history": [{"sender": "user", "message": "Hello {there}"}]}
    reply = api.post(f"{path}/chat", json=said).json()
    assert "Hello {there}" in reply["model_input"]
    assert reply["model_output"]
    assert api.post(f"{path}/redeploy").status_code == 409

    families = text_string_to_metric_families(api.get("/metrics").text)
    samples = {(s.name, *sorted(s.labels.values())): s.value for f in families for s in f.samples}
    assert samples["corral_submissions", "deployed", "test"] == 1
    assert samples["corral_gpus_taken", "test"] == 1
    assert samples["corral_stage_seconds_count", "Completed", "Preflight"] == 1

    record = api.post(f"{path}/deactivate", json={"reason": "idle"}).json()
    assert (record["status"], record["cleanup_pending"]) == ("inactive", True)
    (queued,) = rig.runs_of(name)["cleanup"]
    cleanup(**queued["parameters"])
    assert api.post(f"{path}/chat", json=said).status_code == 409
    assert api.post(f"{path}/redeploy").json()["status"] == "pending"
    changes = {"generation_params": {"top_k": 7}, "keep_commit": True}
    again = api.post(f"{path}/resubmit", json=changes).json()
    kept = rig.registry.attempt(again["submission_id"]).submission.model_revision
    assert kept == record["model_revision"]
    assert (again["submission_id"][-3:], again["generation_params"]["top_k"]) == ("_v2", 7)
    assert api.post(f"{path}/teardown").status_code == 202
    assert api.get(path).json()["status"] == "torndown"
