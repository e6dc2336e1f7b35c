import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.daemons import CORRAL, TOKEN
from tests.deadlines import PATIENCE_SECONDS
from tests.fixtures.browser import OFFLINE, chromium
from tests.fixtures.up import serving_api
from tests.programs import free_port, wait_until
from tests.rig import NEVER_READY, REAL, TINY

pytestmark = pytest.mark.slow

EXAMPLES = Path(__file__).parents[2] / "examples"


def in_the_playground(question):
    """The reply, and the remarks below it."""
    from playwright.sync_api import sync_playwright

    with serving_api() as api, sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium(), args=OFFLINE).new_page()
        page.set_default_timeout(PATIENCE_SECONDS * 1000)
        page.goto(f"{api.base_url}/#/playground")
        for label, text in (("Your token", TOKEN), ("Your message", question)):
            page.get_by_label(label).fill(text)
            page.keyboard.press("Enter")
        reply = page.locator("article[aria-busy=false]")
        return reply.locator(".said").inner_text(), reply.locator("small").last.inner_text()


def test_the_real_model_is_deployed_answers_and_is_torn_down(corral, rig, prefect, tmp_path):
    submission = tmp_path / "submission.json"
    short = {"max_input_tokens": 256, "max_output_tokens": 12}  # A CPU takes long over each.
    submission.write_text(json.dumps({"model_repo": REAL, "generation_params": short}))
    deployed = corral("deploy", submission, "--cluster", EXAMPLES / "cluster-quick.yaml", "--json")
    record = json.loads(deployed.stdout)
    name = record["submission_id"]
    assert (record["status"], record["model_architecture"]) == ("deployed", "LlamaForCausalLM")
    assert (record["model_num_parameters"], record["model_size"]) == (134_515_008, "135M")
    assert len(record["model_revision"]) == 40
    assert record["stress"]["sanity"] == 1
    assert record["family_friendly_score"] == rig.share_of_safe_replies(name, 4)
    assert record["family_friendly"]["samples"] == 4
    assert "VLLMUploaderAMD skipped" in deployed.stderr
    assert "Flow run" not in deployed.stderr

    reply = json.loads(corral("chat", name, "What is a corral?", "--json").stdout)
    assert "What is a corral?" in reply["model_input"]
    assert reply["model_output"]
    said, remarks = in_the_playground("What is the capital of France?")
    assert said and remarks.startswith("First token in")
    assert name in corral("list").stdout
    assert "134,515,008 parameters" in corral("show", name).stdout
    assert "StressChecker completed in" in corral("logs", name).stdout

    assert rig.run("teardown", name)["status"] == "torndown"
    assert rig.leftovers() == []
    assert not list(rig.home.rglob("*.safetensors*"))


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM], ids=lambda stop: stop.name)
def test_a_signal_ends_the_deploy_and_cleans_up(rig, stop):
    command = [*CORRAL, "deploy", TINY, "--cluster", rig.cluster_file(local=NEVER_READY)]
    options = {"env": rig.environment | os.environ, "start_new_session": True}
    with subprocess.Popen(command, stderr=subprocess.PIPE, **options) as deploy:
        name = rig.wait_for_stage("VLLMDeployer").submission_id
        wait_until(rig.processes)
        os.killpg(deploy.pid, stop)  # As a terminal does.
        assert b"Traceback" not in deploy.stderr.read()
    record = rig.registry.record(name)
    assert (deploy.returncode, record.status, record.cleanup_pending) == (1, "failed", False)
    assert record.error.stage == "VLLMDeployer"
    assert rig.runs_of(name)["deploy"][0]["state_type"] == "CRASHED"
    assert rig.leftovers() == []


def test_the_lifecycle_commands_on_a_saved_cluster(rig):
    rig.shows("configure", rig.cluster_file(name="saved"))
    name = rig.run("deploy", TINY, "--cluster", "saved")["submission_id"]
    assert "only an inactive model" in rig.shows("redeploy", name, status=2).stderr
    assert rig.run("deactivate", name, "--reason", "idle")["history"][-1]["reason"] == "idle"
    rig.shows("configure", rig.cluster_file(name="saved", policy={"stress": {"requests": 3}}))
    assert rig.run("redeploy", name)["stress"]["requests"] == 3
    again = rig.run("resubmit", name, "--set", "generation_params.top_k=5")
    assert (again["status"], again["generation_params"]["top_k"]) == ("deployed", 5)


def test_a_bad_submission_file_is_refused_with_every_problem(corral, tmp_path, home):
    fields = {"model_repo": "no slash", "generation_params": {"temprature": 1, "top_p": 2}}
    (tmp_path / "bad.json").write_text(json.dumps(fields))
    refused = corral("deploy", tmp_path / "bad.json", "--json", status=2)
    assert "has 3 problems" in refused.stderr
    assert "did you mean temperature?" in refused.stderr
    assert len(json.loads(refused.stdout)["error"]["details"]) == 3
    assert not home.exists()


def test_a_misspelt_repository_is_refused_and_leaves_nothing(corral, hub, home):
    assert "acme/tinny" in corral("deploy", "acme/tinny", status=2).stderr
    assert not home.exists()


def test_an_unreachable_hub_is_a_failure_and_says_so(corral, monkeypatch):
    monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{free_port()}")
    assert "reach" in corral("deploy", TINY, status=1).stderr


def test_an_unreachable_prefect_server_is_named(corral, hub, monkeypatch):
    monkeypatch.setenv("PREFECT_API_URL", f"http://127.0.0.1:{free_port()}/api")
    assert "unset PREFECT_API_URL" in corral("deploy", TINY, status=1).stderr


@pytest.mark.parametrize("arguments", [["--help"], ["list"], ["show", "nothing"]], ids=" ".join)
def test_reading_imports_neither_prefect_nor_torch(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "corral_app", *arguments]
    lines = subprocess.run(command, capture_output=True, text=True, check=False).stderr.splitlines()
    imported = {line.rpartition("|")[2].strip() for line in lines}
    assert "cyclopts" in imported
    assert not imported & {"prefect", "torch", "transformers", "pandas"}
