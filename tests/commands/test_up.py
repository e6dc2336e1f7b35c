"""One `corral up` serves this whole file, since it takes a while to start."""

import html
import os
import re
import socket
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from uuid import UUID

import httpx
import psutil
import pytest

from tests.daemons import CORRAL, Up
from tests.programs import ROOT, wait_until
from tests.rig import NEVER_READY, TINY, Rig, stand_in_launch
from tests.standins.hub import StandInHub
from tests.standins.json_server import JsonServer
from tests.standins.webhook import push_event

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def hub(tiny_folder):
    hub = StandInHub()
    hub.commits = {repo: hub.publish(repo, tiny_folder) for repo in (TINY, "acme/pushed")}
    yield hub
    hub.close()


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    with closing(Rig(tmp_path_factory.mktemp("up") / "home")) as rig:
        yield rig


@pytest.fixture(scope="module")
def shared_up(rig, hub):
    """Before it starts, a one-shot command has deployed a model, which no test ends."""
    up = Up(
        rig.home, {"HF_ENDPOINT": hub.url, "PREFECT_SERVER_SERVICES_DB_VACUUM_LOOP_SECONDS": "5"}
    )
    command = [*CORRAL, "deploy", TINY, "--dedicated", "--cluster", rig.cluster_file()]
    with ThreadPoolExecutor() as pool:
        options = {"env": up.environment, "capture_output": True, "text": True}
        one_shot = pool.submit(subprocess.run, command, **options)
        up.stranger_got = wait_until(lambda: one_shot.done() or ask_private_server(up))
    up.one_shot = one_shot.result()
    assert up.one_shot.returncode == 0, up.one_shot.stderr
    up.earlier = rig.only_record().submission_id
    start(up, rig)
    rig.run("configure", rig.cluster_file(name="stuck", local=NEVER_READY))
    yield up
    up.stop()


@pytest.fixture
def up(shared_up, rig):
    """Started again, if an earlier test has stopped it."""
    if shared_up.process.poll() is not None:
        shared_up.stop()
        start(shared_up, rig)
    return shared_up


def ask_private_server(up):
    """What the server that this file's command has started answers, with no password."""
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error, KeyError):
            its = process.environ()
            if its["CORRAL_HOME"] == str(up.folder):
                url = f"{its['PREFECT_SERVER_UI_API_URL']}/block_documents/filter"
                return httpx.post(url, timeout=300).status_code
    return None


def start(up, rig):
    up.start()
    # Routine runs would only compete with the tests for the CPU.
    for name in ("reconcile", "watch", "leaderboard", "auto-deactivate"):
        up.post(f"/deployments/{up.deployment(name)['id']}/pause_deployment")
    rig.environment = up.environment | {"PREFECT_API_URL": up.url}
    rig.environment["PREFECT_API_AUTH_STRING"] = up.password  # These forks have imported Prefect.


class Channel(JsonServer):
    def answer(self, call):
        call.send({})


@pytest.fixture
def channel():
    with Channel() as server:
        yield server


def notify_failures(up, url):
    """Follows the manual."""
    (kind,) = up.find("block_types", block_types={"slug": {"any_": ["custom-webhook"]}})
    schema = up.find("block_schemas", block_schemas={"block_type_id": {"any_": [kind["id"]]}})[0]
    data = {"name": "chat", "url": url, "json_data": {"text": "{{body}}"}}
    ids = {"block_type_id": kind["id"], "block_schema_id": schema["id"]}
    block = up.post("/block_documents/", {"name": "chat", "data": data, **ids})
    example = (ROOT / "examples/notify-failures.yaml").read_text()
    path = up.folder.parent / "automation.yaml"
    path.write_text(example.replace(str(UUID(int=0)), block["id"]))
    command = [sys.executable, "-m", "prefect", "automation", "create", "--from-file", path]
    signed_in = {"PREFECT_API_URL": up.url, "PREFECT_API_AUTH_STRING": up.password}
    subprocess.run(command, env=os.environ | signed_in, check=True)


def record_of(rig, repo, cluster, condition):
    def found():
        records = [each for each in rig.registry.records() if each.cluster == cluster]
        records = [each for each in records if each.model_repo == repo]
        return records and condition(records[-1]) and records[-1]

    return wait_until(found, seconds=600, pause_seconds=0.5)


def is_settled(record):
    assert not record.error, str(record.error)
    return record.family_friendly


def is_starting(record):
    return record.stages and (record.stages[-1].name, record.status) == ("VLLMDeployer", "pending")


def test_a_new_user_deploys_with_no_server_of_any_kind_running(up, rig):
    assert "Starting Prefect for this command" in up.one_shot.stderr
    assert "Flow run" not in up.one_shot.stderr
    assert "Traceback" not in up.one_shot.stderr
    assert rig.answers(up.earlier)


def test_a_one_shot_run_shows_in_the_history_and_commands_now_use_this_server(up, rig, corral):
    (run,) = up.runs_of(up.earlier)["deploy"]
    tasks = up.find("task_runs", flow_runs={"id": {"any_": [run["id"]]}})
    assert {task["state_name"] for task in tasks} == {"Completed", "Skipped"}
    lines = up.find("logs", logs={"flow_run_id": {"any_": [run["id"]]}})
    assert any("StressChecker completed" in line["message"] for line in lines)
    other = rig.deploy_on_paper()
    assert "Starting Prefect" not in corral("deactivate", other, env=up.environment).stderr
    assert up.runs_of(other)["deactivate"][0]["state_type"] == "COMPLETED"
    assert (up.folder / "api-token").stat().st_mode & 0o777 == 0o600


def test_an_operator_deploys_a_model_from_the_form(up, rig, page):
    def look(name):
        if folder := os.environ.get("CORRAL_TEST_SCREENSHOTS"):
            page.wait_for_timeout(5000)
            page.screenshot(path=Path(folder, f"{name}.png"))

    def block(slug):
        kind, name = {"slug": {"any_": [slug]}}, {"name": {"any_": ["local"]}}
        (found,) = up.find("block_documents", block_types=kind, block_documents=name)
        return found

    # From the one address, to a form that is filled in even across Prefect's sign-in.
    page.goto(re.search(r"Open (\S+)", up.log.read_text())[1] + f"/#/models/{up.earlier}")
    page.get_by_label("Your token").fill((up.folder / "api-token").read_text())
    page.keyboard.press("Enter")
    to_form, to_all = (
        page.get_by_role("link", name=name).get_attribute("href") for name in ("Tear", "Prefect")
    )
    page.goto(to_form)
    page.get_by_placeholder("admin:pass").fill(up.password)
    page.keyboard.press("Enter")
    assert page.get_by_role("textbox", name="submission_id").input_value() == up.earlier
    page.goto(to_all)
    page.get_by_role("link", name="teardown", exact=True).first.wait_for()

    policy = block("corral-policy")
    page.goto(f"{up.ui}/v2/blocks/block/{policy['id']}/edit")
    page.get_by_role("spinbutton", name="Requests (Optional)", exact=True).fill("3")
    page.get_by_role("spinbutton", name=re.compile("^Samples")).fill("4")
    page.get_by_role("button", name="Save").click()
    page.wait_for_url(f"**/blocks/block/{policy['id']}")
    links = {  # An edit drops those that it does not name.
        part: {"$ref": {"block_document_id": block(f"corral-{part}")["id"]}}
        for part in ("hub", "store", "policy")
    }
    stand_in = {"data": {"local": {"template": stand_in_launch()}, **links}}
    cluster_url = f"{up.url}/block_documents/{block('corral-cluster')['id']}"
    httpx.patch(cluster_url, json=stand_in, auth=up.auth, timeout=60).raise_for_status()

    page.goto(f"{up.ui}/v2/deployments/deployment/{up.deployment('deploy')['id']}/run")
    page.get_by_role("textbox", name="model_repo", exact=True).fill(TINY)
    page.get_by_role("tab", name="float").first.click()
    page.get_by_role("spinbutton").nth(1).fill("0.7")  # The first is for GPUs.
    look("form")
    with page.expect_response("**/create_flow_run") as submitted:
        page.get_by_role("button", name="Submit").click()
    assert submitted.value.ok
    page.goto("about:blank")  # An open UI polls, and takes CPU from the model.
    record = record_of(rig, TINY, "local", is_settled)
    name = record.submission_id
    assert (record.status, record.stress.requests) == ("deployed", 3)
    assert record.generation_params.model_dump(exclude_defaults=True) == {"temperature": 0.7}
    assert rig.registry.attempt(name).initial_settings.secrets == (), "the form saved its own masks"

    runs = up.runs_of(name)
    (deploy,), (evaluation,) = runs["deploy"], runs["family-friendly"]
    assert up.finish(evaluation["id"])["type"] == "COMPLETED"
    assert deploy["end_time"] < up.runs_of(name)["family-friendly"][0]["end_time"]
    page.goto(f"{up.ui}/v2/runs/flow-run/{deploy['id']}")
    page.get_by_role("tab", name="Task Runs").click()
    page.get_by_text("VLLMUploaderAMD").first.wait_for()
    page.get_by_text("Skipped", exact=True).first.wait_for()
    look("run")
    page.get_by_role("tab", name="Subflow Runs").click()
    page.get_by_text(f"family-friendly {name}").first.wait_for()
    page.get_by_role("tab", name="Artifacts").click()
    page.get_by_text(f"{name.replace('_', '-')}-report").first.click()
    page.get_by_role("cell", name="not amd cluster").first.wait_for()
    chart = page.get_by_role("img", name="Chart").first
    assert chart.evaluate("async image => { await image.decode(); return image.naturalWidth }")
    page.get_by_role("cell", name=record.endpoint, exact=True).wait_for()
    assert page.get_by_role("link", name=record.endpoint).count() == 0, "text became a link"
    page.get_by_role("cell", name="judge caught").first.wait_for()
    overflows = "table => table.scrollWidth > table.parentElement.clientWidth + 1"
    tables = page.get_by_role("table").all()
    look("record")
    assert [each.inner_text() for each in tables if each.evaluate(overflows)] == []
    page.get_by_role("heading", name="Stages").evaluate("heading => heading.scrollIntoView()")
    look("report")

    (models,) = up.find("artifacts", artifacts={"key": {"any_": ["models"]}})
    page.goto(f"{up.ui}/v2/artifacts/artifact/{models['id']}")
    page.get_by_role("cell", name=name, exact=True).wait_for()
    look("models")

    for address in (re.search(rf"{up.ui}\S+", up.log.read_text())[0], f"{up.ui}/v2/deployments"):
        page.goto(address)
        page.get_by_role("link", name="teardown", exact=True).first.wait_for()
    look("deployments")
    page.goto("about:blank")
    as_in_artifacts = name.replace("_", "-")
    assert up.finish(up.run("teardown", submission_id=as_in_artifacts))["type"] == "COMPLETED"
    assert rig.registry.record(name).status == "torndown"
    (models,) = up.find("artifacts", artifacts={"key": {"any_": ["models"]}})
    assert name not in html.unescape(models["data"])


def test_the_hub_s_webhook_leads_to_a_deployed_model(up, rig, hub):
    rig.run("configure", rig.cluster_file(name="pushed", policy={"watch": ["acme/pushed"]}))
    secret = {"X-Webhook-Secret": (up.folder / "webhook-secret").read_text().strip()}
    event = push_event("acme/pushed", hub.commits["acme/pushed"])
    reply = up.api.post("/webhooks/huggingface", json=event, headers=secret)
    record = record_of(rig, "acme/pushed", "pushed", is_settled)
    assert reply.json() == {"submission_ids": [record.submission_id]}
    assert record.status == "deployed"

    def announced(noun, name):
        about = {"resource": {"id": [f"corral.{noun}.{name}"]}}
        events = up.post("/events/filter", {"filter": about})["events"]
        return {each["event"].removeprefix(f"corral.{noun}.") for each in events}

    wait_until(lambda: announced("submission", record.submission_id) == {"pending", "deployed"})
    wait_until(lambda: announced("server", record.server_id) >= {"starting", "ready"})


def test_a_schedule_fires(up, rig):
    records = rig.registry.records()
    deployed = sum("deployed" in [change.status for change in each.history] for each in records)
    deployment = up.deployment("fleet-report")
    assert deployment["schedules"][0]["active"]
    path = f"/deployments/{deployment['id']}"
    up.post(f"{path}/schedules", [{"schedule": {"interval": 15}}])
    up.post(f"{path}/resume_deployment")  # Has the scheduler look at it now.
    reports = {"key": {"any_": ["fleet-report"]}}
    report = wait_until(lambda: up.find("artifacts", artifacts=reports), pause_seconds=1)[0]
    up.post(f"{path}/pause_deployment")
    (run,) = up.find("flow_runs", flow_runs={"id": {"any_": [report["flow_run_id"]]}})
    assert run["auto_scheduled"]
    assert f"| Success rate | {deployed / len(records):.1%} of {len(records)} " in report["data"]


def test_cancelling_cleans_up_on_a_queue_that_nothing_else_can_fill(up, rig, channel):
    before = set(rig.processes())
    notify_failures(up, channel.url)
    run_id = up.run("deploy", model_repo=TINY, cluster="stuck")
    name = record_of(rig, TINY, "stuck", is_starting).submission_id
    up.post(f"/flow_runs/{run_id}/set_state", {"state": {"type": "CANCELLING"}})
    record = record_of(rig, TINY, "stuck", lambda it: it.error and not it.cleanup_pending)
    assert (record.status, record.error.message) == ("failed", "The run was cancelled.")
    assert set(rig.processes()) == before
    assert up.finish(run_id)["type"] == "CANCELLED"
    assert record.error.stage is None
    assert [stage.state for stage in record.stages if stage.name == "VLLMDeployer"] == ["Cancelled"]
    reports = {"flow_run_id": {"any_": [run_id]}, "key": {"like_": "report"}}
    wait_until(lambda: "cleanup pending" not in str(up.find("artifacts", artifacts=reports)))
    (report,) = up.find("artifacts", artifacts=reports)
    assert "The run was cancelled" in report["data"]

    assert wait_until(lambda: channel.requests) == [
        {"text": f"{name} failed: The run was cancelled."}
    ]

    cleanup = up.runs_of(name)["cleanup"][0]
    assert (cleanup["work_queue_name"], cleanup["parent_task_run_id"]) == ("cleanup", None)
    queues = up.post("/work_pools/corral/queues/filter", {})
    limits = {queue["name"]: queue["concurrency_limit"] for queue in queues}
    assert (limits["cleanup"], limits["deploys"], limits["evaluations"]) == (None, 8, 4)


def test_a_refused_run_is_named_shows_no_traceback_and_keeps_its_cause_on_retry(up, rig):
    def run_and_log():
        (run,) = up.find("flow_runs", flow_runs={"id": {"any_": [run_id]}})
        lines = up.find("logs", logs={"flow_run_id": {"any_": [run_id]}})
        return run, "\n".join(line["message"] for line in lines)

    unnamed = up.run("deploy", model_repo="not a repository")
    run_id = up.run("deploy", model_repo="acme/missing")
    assert up.finish(run_id)["type"] == up.finish(unnamed)["type"] == "FAILED"
    (refused,) = up.find("flow_runs", flow_runs={"id": {"any_": [unnamed]}})
    assert refused["name"] == "deploy not a repository"
    cause = record_of(rig, "acme/missing", "local", lambda it: it.error).error

    retry = {"type": "SCHEDULED", "name": "AwaitingRetry"}
    up.post(f"/flow_runs/{run_id}/set_state", {"state": retry})
    assert cause.message in up.finish(run_id)["message"]
    assert record_of(rig, "acme/missing", "local", bool).error == cause
    wait_until(lambda: run_and_log()[1].count("Finished in state Failed") >= 2)
    assert "Traceback" not in run_and_log()[1]


def test_prefect_needs_its_password_which_is_in_one_private_file_and_nowhere_else(up, rig):
    assert up.stranger_got == 401
    for auth in (None, ("admin", "guess")):
        assert httpx.post(f"{up.url}/block_documents/filter", auth=auth).status_code == 401
    secret, file = up.auth[1].encode(), up.folder / "prefect-password"
    files = [up.log, *(each for each in up.folder.rglob("*") if each.is_file())]
    assert [each for each in files if secret in each.read_bytes()] == [file]
    assert [each.stat().st_mode & 0o077 for each in (file, up.folder / "prefect")] == [0, 0]
    parts = psutil.Process(up.process.pid).children()
    assert up.auth[1] not in repr([each.cmdline() for each in parts])
    assert up.auth[1] not in repr([each.environ() for each in rig.processes()])


def test_old_runs_are_pruned(up):
    flow = up.post("/flows/", {"name": "by-hand"})["id"]
    runs = {}
    for days in (31, 29):
        at = (datetime.now(UTC) - timedelta(days=days)).isoformat()
        runs[days] = up.post("/flow_runs/", {"flow_id": flow})["id"]
        with (
            closing(sqlite3.connect(up.folder / "prefect" / "prefect.db", timeout=60)) as database,
            database,
        ):
            ended = "UPDATE flow_run SET state_type = 'COMPLETED', end_time = ? WHERE id = ?"
            database.execute(ended, [at[:26].replace("T", " "), runs[days]])

    def left():
        return [run["id"] for run in up.find("flow_runs", flows={"id": {"any_": [flow]}})]

    wait_until(lambda: runs[31] not in left())
    assert left() == [runs[29]]


def test_a_second_up_is_refused(up, corral):
    assert up.ui in corral("up", status=2, env=up.environment).stderr


def test_ctrl_c_ends_what_is_half_done_and_leaves_deployed_models_serving(up, rig):
    serving = set(rig.processes())
    body = {"model_repo": TINY, "cluster": "stuck"}
    name = up.api.post("/models/submit", json=body).json()["submission_id"]
    record_of(rig, TINY, "stuck", is_starting)
    parts = set(psutil.Process(up.process.pid).children(recursive=True)) - serving
    assert up.interrupt() == 0
    assert "Traceback" not in up.log.read_text()
    record = rig.registry.record(name)
    assert (record.status, record.cleanup_pending) == ("failed", False)
    assert record.error.message == "The worker was stopped."
    assert set(rig.processes()) == serving != set()
    alive = psutil.wait_procs(parts, timeout=10)[1]
    assert [each.cmdline() for each in alive if each.status() != psutil.STATUS_ZOMBIE] == []


@pytest.mark.parametrize(("option", "other"), [("--port", "--api-port"), ("--api-port", "--port")])
def test_a_busy_port_is_named(corral, option, other):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        port = busy.getsockname()[1]
        refused = corral("up", option, port, other, 0, status=2)
    assert f"port {port}" in refused.stderr
    assert f"with {option}." in refused.stderr


def test_the_api_has_no_default_token(corral):
    assert "CORRAL_API_TOKEN is not set" in corral("api", status=2).stderr
