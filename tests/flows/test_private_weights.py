"""A developer is served only what they could have fetched themselves."""

import pytest

from tests.clusters.local.test_cards import VLLM
from tests.rig import TINY
from tests.standins.adapters import write_adapter

pytestmark = pytest.mark.slow

PRIVATE = "acme/private"


@pytest.fixture
def deploy(api, rig, deployments, tiny_folder):
    """Submits over HTTP, and runs what was queued as a worker would."""
    from prefect import get_client
    from prefect.flow_engine import run_flow

    from flows.deploy_submitted import deploy_submitted

    rig.hub.publish(PRIVATE, tiny_folder, access="private")

    def deploy(headers, **fields):
        body = {"model_repo": PRIVATE, "cluster": rig.settings.name, **fields}
        reply = api.post("/models/submit", json=body, headers=headers).raise_for_status()
        attempt = rig.registry.attempt(reply.json()["submission_id"])
        with get_client(sync_client=True) as client:
            run = client.read_flow_run(attempt.run_id)
        run_flow(deploy_submitted, run, run.parameters, return_type="state")
        return rig.registry.record(attempt.owner.submission_id)

    return deploy


@pytest.mark.parametrize("rig", ["local", "kserve"], indirect=True)
@pytest.mark.usefixtures("prefect_history")
def test_a_hub_token_serves_one_submission_and_is_then_nowhere(api, rig, deploy, bearer):
    rig.save_blocks()
    token, al = rig.hub.token, bearer("al")

    record = deploy(al, hub_token=token)

    assert (record.status, record.error, record.visibility) == ("deployed", None, "private")
    name, prefect = record.submission_id, rig.prefect
    assert prefect.find("block_documents", block_documents={"is_anonymous": {"eq_": True}}) == []
    shown = [api.get(f"/models/{name}{part}").text for part in ("", "/logs")]
    assert token not in str([shown, rig.runs_of(name), prefect.find("logs")])
    assert not any(token.encode() in path.read_bytes() for path in rig.home.glob("registry.db*"))
    again = deploy(al)  # Its weights are stored, and its server runs.
    assert (again.status, again.error.stage) == ("failed", "Preflight")
    assert "`hub_token`" in api.get(f"/models/{again.submission_id}").json()["error"]["remedy"]


def test_the_cluster_s_hub_token_is_for_those_granted_it(api, rig, deploy, bearer, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", rig.hub.token)
    grants = [{"name": "al", "cluster_hub_token": True}]
    rig.save_blocks(hub={"token": rig.hub.token}, policy={"grants": grants})
    granted, bo = deploy(bearer("al")), bearer("bo")
    assert (granted.status, granted.visibility) == ("deployed", "private")
    assert deploy(bo).error.stage == "Preflight"
    assert deploy(bo, model_repo=TINY).visibility == "public"
    again = api.post(f"/models/{granted.submission_id}/resubmit", json={"developer_uid": "cy"})
    assert again.json()["visibility"] == "private"


def test_an_adapter_joins_only_a_base_that_its_developer_can_read(
    rig, deploy, bearer, tmp_path, monkeypatch
):
    rig.hub.publish("bo/tuned", write_adapter(tmp_path / "tuned", PRIVATE))
    with rig.at_short_path(monkeypatch):
        rig.save_blocks(local={"engine": "vllm", "template": "", "vllm_command": VLLM})
        allowed = deploy(bearer("al"), model_repo="bo/tuned", hub_token=rig.hub.token)
        refused = deploy(bearer("bo"), model_repo="bo/tuned")

    assert (allowed.status, allowed.adapter, allowed.visibility) == ("deployed", "live", "private")
    assert (refused.status, refused.error.stage) == ("failed", "Preflight")


def test_a_folder_is_for_those_granted_it(api, rig, deployments, bearer, tiny_folder):
    roots = {"source_roots": [str(tiny_folder)]}
    rig.save_blocks(policy=roots | {"grants": [{"name": "al", **roots}]})

    def status(headers, path="/models/submit"):
        body = {"model_repo": str(tiny_folder), "cluster": "test"}
        return api.post(path, json=body, headers=headers).status_code

    bo, own = bearer("bo"), rig.submit({"model_repo": TINY, "developer_uid": "bo"})
    assert [status(bearer("al")), status({}), status(bo)] == [202, 202, 422]
    assert status(bo, f"/models/{own}/resubmit") == 422
