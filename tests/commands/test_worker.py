"""`corral worker` starts on a server whose blocks the release saved, and a browser edits them."""

import json
import re
import signal
import subprocess

import httpx
import psutil
import pytest
import yaml

from corral.basics.documents import merged
from corral.spec.settings.cluster import LOCAL
from tests.daemons import CORRAL
from tests.fixtures.released import run_command
from tests.programs import ROOT, wait_until

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("worker")]

CLUSTER = {
    "name": "old",
    "kind": "kserve",
    "namespace": "models",
    "gpu": {"vendor": "amd", "memory_gib": 192, "per_node": 8},
    "gpu_budget": 16,
    "kserve": {"store_secret": "", "tolerations": ["gpu"], "replicas": 2},
    "hub": {"endpoint": "http://hub.invalid"},
    "store": {"url": "s3://weights", "addressing": "path", "buffer_mib": 64},
    "policy": {
        "watch": ["acme/plain", {"model_repo": "acme/sized", "gpus": 2, "quantization": "fp8"}],
        "reward": {"default": "acme/reward"},
        "stress": {"concurrency": []},
        "family_friendly": {"minimum_score": 0.9},
        "arena": {"anchor": "anchor_v1", "retirement": {"pinned": ["pin_v1"], "idle_hours": 0}},
    },
}
SECRETS = {
    "hub": {"token": "the-hub-token"},
    "store": {"access_key_id": "the-key-id", "secret_access_key": "the-secret-key"},
    "policy": {"reward": {"default": "acme/reward", "api_key": "the-reward-key"}},
}


@pytest.fixture(scope="module")
def server(start_prefect):
    """A client of a Prefect server that has its UI, and that this process and its children use."""
    from prefect.settings import PREFECT_API_URL, temporary_settings

    prefect = start_prefect("ui")
    with (
        httpx.Client(base_url=prefect.url.removesuffix("/api"), timeout=300) as client,
        pytest.MonkeyPatch.context() as patch,
        temporary_settings({PREFECT_API_URL: prefect.url}),
    ):
        patch.setenv("PREFECT_API_URL", prefect.url)
        patch.setenv("CORRAL_HOME", str(prefect.folder / "home"))
        yield client
    prefect.stop()


@pytest.fixture(scope="module")
def before_start(server, released_tree, tmp_path_factory):
    """Every block as it was before today's Corral started. One of them is not valid."""
    file = tmp_path_factory.mktemp("cluster") / "old.json"
    file.write_text(json.dumps(CLUSTER))
    run_command(released_tree, "configure", file)
    for kind, secrets in SECRETS.items():
        path = f"/api/block_documents/{blocks(server)[kind, 'old']['id']}"
        server.patch(path, json={"data": secrets}).raise_for_status()
    ids = {
        key: blocks(server)["policy", "old"][key] for key in ("block_type_id", "block_schema_id")
    }
    spoilt = {"name": "spoilt", "data": {"retry_delay_seconds": -1, "novel": 1}, **ids}
    server.post("/api/block_documents/", json=spoilt).raise_for_status()
    return blocks(server)


@pytest.fixture(scope="module")
def worker(server, before_start):
    """A real `corral worker`, once it is asking for runs."""
    process = subprocess.Popen([*CORRAL, "worker"], stdout=subprocess.DEVNULL)

    def is_online():
        assert process.poll() is None
        answer = server.post("/api/work_pools/corral/workers/filter", json={})
        return answer.is_success and answer.json()

    wait_until(is_online, pause_seconds=0.5)
    yield process
    process.kill()
    process.wait()


def blocks(server):
    found = server.post("/api/block_documents/filter", json={"include_secrets": True}).json()
    return {
        (each["block_type"]["slug"].removeprefix("corral-"), each["name"]): each for each in found
    }


def save(page):
    page.get_by_role("button", name="Save").click()
    page.wait_for_url(re.compile(r"/blocks/block/[\w-]+$"))


def test_corral_worker_registers_the_deployments_runs_them_and_stops_at_ctrl_c(server, worker):
    deployments = {each["name"]: each for each in server.post("/api/deployments/filter").json()}
    listed = yaml.safe_load((ROOT / "prefect.yaml").read_text())["deployments"]
    assert deployments.keys() == {each["name"] for each in listed}
    path = f"/api/deployments/{deployments['fleet-report']['id']}/create_flow_run"
    run = server.post(path, json={}).raise_for_status().json()

    def ended():
        found = server.get(f"/api/flow_runs/{run['id']}").json()
        return found["end_time"] and found

    assert wait_until(ended, pause_seconds=0.5)["state_type"] == "COMPLETED"
    assert [tag.partition("-")[0] for tag in run["tags"]] == ["installation:corral"]
    parts = psutil.Process(worker.pid).children()
    worker.send_signal(signal.SIGINT)
    assert worker.wait(300) == 0
    assert parts and not psutil.wait_procs(parts, timeout=10)[1]


def test_starting_gives_old_blocks_the_new_form_and_changes_only_old_defaults(server, before_start):
    after = blocks(server)
    assert len(before_start) == 5
    formats = {hardware: ["default"] for hardware in ("nvidia", "amd", "local")}
    parts = {kind: {"version": 3} for kind in ("hub", "store", "policy")}
    parts["policy"]["preflight"] = {"formats": formats}
    parts["policy"]["family_friendly"] = {"judge": {"kind": "encoder"}}
    kserve = {"image": "", "weights_loading": "fetch"}
    migrated = parts | {"cluster": {"version": 3, "kserve": kserve, **parts}}
    for (kind, name), old in before_start.items():
        new = after[kind, name]
        assert new["data"] == merged(old["data"], migrated[kind] if name == "old" else {})
        assert new["block_document_references"] == old["block_document_references"]
        assert new["block_schema_id"] == after[kind, "local"]["block_schema_id"]
        assert new["block_schema_id"] != old["block_schema_id"]


def test_it_saves_the_built_in_local_for_operators_to_edit():
    from blocks.saved import saved_cluster

    assert saved_cluster("local") == LOCAL


def test_cancel_back_and_save_change_nothing_and_later_edits_apply(server, before_start, page):
    from blocks.saved import load_cluster

    settings = load_cluster("old")
    assert settings.policy.arena.retirement.pinned == ("pin_v1",)
    assert settings.hub.token.get_secret_value() == "the-hub-token"

    for kind in ("policy", "hub", "store", "cluster"):
        page.goto(f"{server.base_url}/v2/blocks/block/{before_start[kind, 'old']['id']}/edit")
        page.get_by_role("spinbutton", name="Version").wait_for()
        page.get_by_role("link", name="Cancel").click()
        page.get_by_role("button", name="Save").wait_for(state="detached")
        page.go_back()
        page.get_by_role("spinbutton", name="Version").wait_for()
        save(page)
        assert load_cluster("old") == settings, kind

    page.goto(f"{server.base_url}/v2/blocks/block/{before_start['hub', 'old']['id']}/edit")
    page.get_by_label(re.compile("^Token")).fill("the-next-token")
    save(page)
    assert load_cluster("old").hub.token.get_secret_value() == "the-next-token"


def test_a_cluster_can_be_made_in_the_ui_whose_form_tells_the_defaults(server, before_start, page):
    from blocks.saved import load_cluster
    from corral.spec.settings.cluster import ClusterSettings

    def create(kind, field, number, hint):
        page.goto(f"{server.base_url}/v2/blocks/catalog/corral-{kind}/create")
        page.get_by_role("textbox", name="Name", exact=True).fill("new")
        page.get_by_role("spinbutton", name=field).fill(number)
        page.get_by_text(hint).wait_for()
        save(page)

    create("policy", "Battle Quota", "7", hint="0 means never. Default: 5000.")
    create("cluster", "Gpu Budget", "3", hint="0 means no limit. Default: 0.")

    policy = {"arena": {"retirement": {"battle_quota": 7}}}
    assert load_cluster("new") == ClusterSettings(name="new", gpu_budget=3, policy=policy)
