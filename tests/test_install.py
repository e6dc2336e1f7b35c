"""Corral as its users get it: installed in a new environment, and run far from this checkout."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from tests.programs import ROOT, free_port, wait_until
from tests.rig import TINY

pytestmark = [pytest.mark.slow, pytest.mark.chaos, pytest.mark.timeout(3600)]


def run(*command, status=0, **options):
    result = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert result.returncode == status, result.stdout + result.stderr
    return result


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as it is now, committed in a repository of its own."""
    folder = tmp_path_factory.mktemp("repository")
    for name in run("git", "ls-files", "-co", "--exclude-standard", cwd=ROOT).stdout.splitlines():
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    identity = ("-c", "user.name=Corral tests", "-c", "user.email=tests@example.invalid")
    for arguments in (("init",), ("add", "."), ("commit", "--no-gpg-sign", "-m", "Snapshot")):
        run("git", *identity, *arguments, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    """Both sources share it, so that the dependencies are installed once."""
    folder = tmp_path_factory.mktemp("environment")
    run(sys.executable, "-m", "venv", folder)
    yield folder
    shutil.rmtree(folder)


@pytest.fixture(scope="module", params=["wheel", "git"])
def installed(request, repository, environment, tmp_path_factory):
    """The `corral` command of the base install, with no extra."""
    pip, source = environment / "bin" / "pip", f"git+{repository.as_uri()}"
    outside = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    if request.param == "wheel":
        wheels = tmp_path_factory.mktemp("wheels")
        run(pip, "wheel", "--no-deps", "--wheel-dir", wheels, repository, env=outside)
        [source] = wheels.iterdir()
    pins = ("--constraint", ROOT / "constraints.txt")
    run(pip, "install", "--no-compile", *pins, source, env=outside)
    yield environment / "bin" / "corral"
    run(pip, "uninstall", "--yes", "corral", env=outside)


@pytest.fixture
def corral(installed, tiny_hub, rig, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.setenv("PATH", os.defpath)
    Path("cluster.json").write_text(json.dumps(rig.document(name="quick")))
    return lambda *arguments, **options: run(installed, *arguments, **options)


def test_deploy_works_with_no_service_running(corral, rig):
    record = json.loads(corral("deploy", TINY, "--cluster=cluster.json", "--json").stdout)

    score = rig.share_of_safe_replies(record["submission_id"], 2)
    assert (record["status"], record["family_friendly_score"]) == ("deployed", score)
    assert corral("chat", record["submission_id"], "Hello").stdout.strip()


def test_up_serves_the_ui_and_its_worker_deploys_what_the_api_is_sent(corral, installed, rig):
    ui, api, log = free_port(), free_port(), Path("up.log")
    with log.open("w") as output:
        command = [installed, "up", f"--port={ui}", f"--api-port={api}"]
        environment = os.environ | {"CORRAL_API_TOKEN": "a-token-for-this-test"}
        up = subprocess.Popen(command, env=environment, stdout=output, stderr=output)
    try:
        wait_until(lambda: "Ctrl-C" in log.read_text() or up.poll() is not None, seconds=900)
        assert up.poll() is None, log.read_text()
        page = httpx.get(f"http://127.0.0.1:{ui}", follow_redirects=True, timeout=60)
        assert "<html" in page.text
        corral("configure", "cluster.json")
        httpx.post(
            f"http://127.0.0.1:{api}/models/submit",
            json={"model_repo": TINY, "cluster": "quick"},
            headers={"Authorization": "Bearer a-token-for-this-test"},
            timeout=300,
        ).raise_for_status()
        [record] = wait_until(lambda: rig.registry.records("deployed", "failed"), seconds=900)
        assert record.status == "deployed", record.error
    finally:
        up.terminate()
        up.wait(300)


def test_without_an_extra_the_message_names_it(corral, prefect, monkeypatch):
    assert "`local` extra" in corral("deploy", TINY, status=1).stderr
    staging = corral("stage", TINY, "--store=store", "--quantization=fp8", status=2)
    assert "`quantize` extra" in staging.stderr
    with monkeypatch.context() as patch:
        patch.setenv("CORRAL_DATABASE_URL", f"postgresql://corral@127.0.0.1:{free_port()}/corral")
        assert "`postgres` extra" in corral("list", status=1).stderr
