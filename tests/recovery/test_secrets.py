"""Marked secrets go in, peers throw them back in their errors, and none may come out."""

import threading
from contextlib import contextmanager, suppress

import psutil
import pytest

from corral.registry.schema import metadata
from tests.fixtures.minio import CREDENTIALS
from tests.programs import wait_until
from tests.rig import TINY

pytestmark = pytest.mark.slow

COOKIE, JUDGE_KEY, PASSWORD = "marked-cookie-value", "marked-judge-key", "marked-db-password"
STORE_KEY = CREDENTIALS["AWS_SECRET_ACCESS_KEY"]


@contextmanager
def watching_arguments():
    """The command lines of all that this test starts."""
    seen, done = set(), threading.Event()

    def watch():
        while not done.wait(0.05):
            for process in psutil.Process().children(recursive=True):
                with suppress(psutil.Error):
                    seen.add(" ".join(process.cmdline()))

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield seen
    finally:
        done.set()
        watcher.join()


def all_that_was_kept(rig, prefect_server):
    with rig.registry.database.reading() as connection:
        rows = [connection.execute(table.select()).all() for table in metadata.sorted_tables]
    run_ids = {"id": {"any_": [attempt.run_id for attempt in rig.registry.attempts()]}}
    children = {"parent_flow_run_id": run_ids["id"]}
    runs = [
        run["id"]
        for which in (run_ids, children)
        for run in prefect_server.find("flow_runs", flow_runs=which)
    ]
    manifests = [key for key in rig.stored() if key.endswith("manifest.json")]
    kept = {
        "the registry": [[tuple(row) for row in table] for table in rows],
        "the terminal": [command.output for command in rig.commands],
        "files": [path.read_text(errors="replace") for path in rig.home.rglob("*.log")] or ["none"],
        "manifests": [
            rig.bucket.client.get_object(Bucket=rig.bucket.name, Key=key)["Body"].read()
            for key in manifests
        ],
    }

    def has_every_task():  # The server records them in batches.
        tasks = prefect_server.find("task_runs", flow_runs={"id": {"any_": runs}})
        ended = {task["name"] for task in tasks if task["end_time"]}
        return "FamilyFriendlyScorer" in ended and all(task["end_time"] for task in tasks)

    wait_until(has_every_task)
    for run_id in runs:  # One at a time, since an answer holds at most 200 entries.
        which = {"id": {"any_": [run_id]}}
        for kind in ("flow_runs", "task_runs", "artifacts"):
            kept.setdefault(kind, []).extend(prefect_server.find(kind, flow_runs=which))
        logs = prefect_server.find("logs", logs={"flow_run_id": which["id"]})
        kept.setdefault("logs", []).extend(logs)
    if rig.kube:
        kinds = ("inferenceservices", "deployments", "pods", "events")
        kept["Kubernetes"] = [rig.kube.admin.list(kind) for kind in kinds]
        kept["pod logs"] = [dict(pod.logs) for pod in rig.kube.node.pods.values()]
    return kept


@pytest.mark.parametrize(
    "rig,source",
    [
        ("local-s3-postgresql", "blocks"),
        pytest.param("local-s3", "environment", marks=pytest.mark.chaos),
        pytest.param("kserve", "environment", marks=pytest.mark.chaos),
    ],
    indirect=["rig"],
)
@pytest.mark.usefixtures("prefect_history")
def test_no_secret_is_kept_or_shown_whatever_fails(
    rig, source, store_proxy, prefect, tiny_folder, monkeypatch
):
    hub, cookie = rig.hub, {"Set-Cookie": f"session={COOKIE}"}
    secrets = [hub.token, STORE_KEY, COOKIE, JUDGE_KEY, PASSWORD]
    hub.publish(TINY, tiny_folder, access="private")
    url = rig.database_url.replace("corral@", f"corral:{PASSWORD}@")
    rig.environment |= {"CORRAL_DATABASE_URL": url, "CORRAL_JUDGE_API_KEY": JUDGE_KEY}
    judge = {"kind": "moderation", "url": f"{hub.url}/no-judge-here"}
    rig.changes |= {"name": "secrets", "policy": {"family_friendly": {"judge": judge}}}
    if rig.kube:
        secrets += [rig.kube.token, "never-show-this"]
        api_faults = rig.kube.faults()
        body = {"metadata": {"name": "corral-hub"}, "stringData": {"HF_TOKEN": hub.token}}
        rig.kube.admin.create("secrets", body)
    if source == "blocks":
        keys = {"access_key_id": CREDENTIALS["AWS_ACCESS_KEY_ID"], "secret_access_key": STORE_KEY}
        rig.save_blocks(hub={"token": hub.token}, store=keys)
        for name in CREDENTIALS:
            monkeypatch.delenv(name)
    else:
        rig.environment["HF_TOKEN"] = hub.token
    cluster = "secrets" if source == "blocks" else rig.cluster_file()

    def deploy(stage, spoil):
        command = rig.start("deploy", TINY, "--cluster", cluster, hold=(stage, "begins"))
        command.wait_until_held()
        spoil()
        command.release()
        return command.finish(0, 1, 2)

    echo = f"Bearer {hub.token} with key {STORE_KEY}"
    denial = f"<Error><Code>AccessDenied</Code><Message>{echo}</Message></Error>".encode()
    headers = cookie | {"X-Error-Message": echo}
    spoilers = [
        ("Preflight", lambda: hub.faults.add(403, on="api", headers=headers)),
        ("VLLMUploader", lambda: store_proxy.faults.add(403, on="PUT .*/weights/", body=denial)),
    ]
    if rig.kube:
        message = f"token {rig.kube.token} is refused"
        spoilers += [("VLLMDeployer", lambda: api_faults.add(403, on="POST", message=message))]
    with watching_arguments() as arguments:
        for stage, spoil in spoilers:
            assert deploy(stage, spoil)["error"]["stage"] == stage
        unscored = deploy("Preflight", lambda: None)
        assert (unscored["status"], unscored["family_friendly_score"]) == ("deployed", None)
        rig.start("logs", unscored["submission_id"]).finish()
        rig.reconcile()

    kept = all_that_was_kept(rig, prefect) | {"arguments": arguments}
    assert any("stage" in line for line in arguments)
    assert [place for place, content in kept.items() if not content] == []
    leaks = [(place, each) for place in kept for each in secrets if each in repr(kept[place])]
    assert leaks == []
