"""A home that a released Corral wrote, with a model still running, under today's commands."""

import sqlite3
import sys
from contextlib import closing

import httpx
import pytest

from tests.fixtures.released import FIRST, SECOND, commands_of, run_command
from tests.rig import TINY
from tests.standins.engine import REPLIES
from tests.standins.models import tiny_model

pytestmark = pytest.mark.slow

NAME = "upgraded"
RUNNING, RESTING = "acme-running_29394_v1", "acme-resting_48843_v1"
CLUSTER = {
    "name": NAME,
    "gpu_budget": 3,
    "policy": {
        "stress": {"requests": 2, "warmup_requests": 0},
        "family_friendly": {"samples": 2},
        "reconcile": {"grace_seconds": 0},
        "arena": {
            "anchor": RESTING,
            # Both models are due to go at once, and only the pin and the anchor keep them.
            "retirement": {
                "pinned": [RUNNING],
                "idle_hours": 1e-9,
                "retention_days": 1e-9,
                "keep_deployed": 0,
            },
        },
    },
}


@pytest.fixture
def blocks(prefect):
    """Lists the addresses of the cluster's blocks. The server is shared, so they go afterwards."""

    def blocks():
        found = prefect.find("block_documents", block_documents={"name": {"any_": [NAME]}})
        return {
            each["block_type"]["slug"]: f"{prefect.url}/block_documents/{each['id']}"
            for each in found
        }

    yield blocks
    for url in blocks().values():
        httpx.delete(url).raise_for_status()


def cut_to(old, new):
    """`new` without the fields, at any depth, that `old` did not have."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {key: cut_to(old[key], value) for key, value in new.items() if key in old}
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return list(map(cut_to, old, new))
    return new


@pytest.mark.parametrize(("release", "revision"), [(FIRST, "0002"), (SECOND, "0007")])
def test_a_home_of_a_release_is_whole_after_an_upgrade(
    release, revision, tree_of, rig, blocks, tmp_path
):
    from blocks.saved import load_cluster

    home, hub, processes = rig.home, rig.hub, rig.running
    new = rig.run
    repos = {RUNNING: "acme/running", RESTING: "acme/resting"}

    def weights():
        return sorted(home.rglob("*.safetensors"))

    with commands_of(tree_of(release)) as old:
        configured = old("configure", rig.cluster_file(**CLUSTER))
        httpx.patch(blocks()["corral-hub"], json={"data": {"token": hub.token}}).raise_for_status()
        for seed, (name, repo) in enumerate(repos.items()):
            hub.publish(repo, tiny_model(tmp_path / repo, seed=seed), access="private")
            assert old("deploy", repo, "--cluster", NAME)["submission_id"] == name
        old("deactivate", RESTING)
        records, logs = old("list"), {name: old("logs", name) for name in repos}
    stored = weights()
    assert [record["status"] for record in records] == ["deployed", "inactive"]
    assert len(stored) == 2
    assert all(logs.values())
    with closing(sqlite3.connect(home / "registry.db")) as registry:
        assert registry.execute("SELECT * FROM alembic_version").fetchall() == [(revision,)]
    for repo in repos.values():
        hub.remove(repo)

    assert cut_to(records, new("list")) == records
    [server] = processes()
    assert cut_to(logs, {name: new("logs", name) for name in repos}) == logs
    saved = load_cluster(NAME)
    assert saved.hub.token.get_secret_value() == hub.token
    configured["hub"]["token"] = str(saved.hub.token)  # Its mask: it was entered afterwards.
    configured["kserve"] |= {"image": "", "weights_loading": "fetch"}
    formats = configured["policy"]["preflight"]["formats"]
    formats |= {hardware: ["default"] for hardware in formats}
    configured["policy"]["reward"]["default"] = ""
    configured["policy"]["family_friendly"]["judge"]["kind"] = "encoder"
    assert cut_to(configured, saved.model_dump(mode="json")) == configured

    report = new("reconcile")
    done = [(each["action"], each["outcome"]) for each in report["actions"]]
    assert (done, report["problems"]) == ([("evaluate", "done")], []), "the default judge is new"
    [listed] = new("servers")
    assert (listed["submission_ids"], listed["health"]["state"]) == ([RUNNING], "healthy")
    assert listed["state"] == "ready"
    verdicts = new("auto-deactivate", "--dry-run")
    spared = {each["submission_id"]: each["spared"] for each in verdicts}
    assert spared == {RUNNING: "it is pinned", RESTING: "it is the anchor"}
    assert new("chat", RUNNING, "Hello")["model_output"] in REPLIES
    assert (processes(), weights()) == ([server], stored)
    for name in repos:
        assert new("verify", name, "--full")["checked"] == "hash"

    assert new("redeploy", RESTING)["status"] == "deployed"
    assert (len(processes()), weights()) == (2, stored)

    for name in repos:
        assert new("teardown", name)["status"] == "torndown"
    assert processes() == []
    assert [path for path in (home / "store").rglob("*") if path.is_file()] == []


@pytest.mark.chaos
@pytest.mark.parametrize(("release", "loading"), [(FIRST, "streaming"), (SECOND, "fetch")])
def test_a_service_of_a_release_goes_on_serving_and_is_adopted(
    release, loading, tree_of, kube, rig, tiny_hub, prefect
):
    tree, new = tree_of(release), rig.run
    old_corral = "env", f"PYTHONPATH={tree}", sys.executable, "-P", "-m", "corral_app"
    kube.images["corral:0.1.0"] = {"corral": old_corral}
    cluster = rig.cluster_file(kserve={"weights_loading": loading})
    name = run_command(tree, "deploy", TINY, "--cluster", cluster)["submission_id"]
    [pod] = kube.node.running()

    report = new("reconcile")
    assert (report["actions"], report["problems"]) == ([], [])
    [server] = new("servers")
    assert (server["submission_ids"], server["state"]) == ([name], "ready")
    assert server["health"]["state"] == "healthy"
    assert new("chat", name, "Hello")["model_output"] in REPLIES
    assert kube.node.running() == [pod]

    assert new("deactivate", name)["status"] == "inactive"
    assert kube.node.running() == []
    assert new("redeploy", name)["status"] == "deployed"
    assert new("teardown", name)["status"] == "torndown"
    assert (rig.leftovers(), rig.bucket.keys()) == ([], [])
