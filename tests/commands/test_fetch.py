"""`corral fetch` as a whole process."""

import json
import signal
import subprocess

import pytest

from corral.spec.weight_sets import MANIFEST_NAME
from tests.daemons import CORRAL
from tests.fixtures.staging import MIB, REPO, model_files
from tests.programs import wait_until

pytestmark = pytest.mark.slow


@pytest.fixture
def arguments(hub, to_bucket, tmp_path):
    hub.publish(REPO, model_files(MIB))
    uri = to_bucket.stage(to_bucket.weights()).uri
    return "fetch", uri, tmp_path / "model", "--endpoint", to_bucket.settings.endpoint, "--json"


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGTERM], ids=lambda stop: stop.name)
def test_a_stopped_fetch_is_resumed_and_loads_no_prefect(
    corral, arguments, proxy, tmp_path, monkeypatch, stop
):
    folder, stall = tmp_path / "model", proxy.faults.add("silence", on="GET .*safetensors")
    process = subprocess.Popen([*CORRAL, *arguments], stdout=subprocess.DEVNULL)
    wait_until(lambda: stall.hits and (folder / "config.json").exists())
    process.send_signal(stop)
    assert process.wait(60)
    assert not {"model.safetensors", MANIFEST_NAME} & {path.name for path in folder.iterdir()}

    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    result = corral(*arguments)

    document = json.loads(result.stdout)
    assert (document["bytes_total"], document["bytes_fetched"]) == (MIB + 23, MIB)
    assert {path.name for path in folder.iterdir()} == {*model_files(MIB), MANIFEST_NAME}
    assert " botocore\n" in result.stderr
    assert " prefect\n" not in result.stderr


@pytest.mark.parametrize(
    ("words", "status", "said"),
    [
        (["gs://models/set", "out"], 2, "must be a folder or s3://"),
        (["store", "s3://models/set"], 2, "Name the set first"),
        (["", "out"], 2, "is empty"),
        (["store", "out", "--wait=-1"], 2, "--wait"),
        (["store", "out"], 1, "There are no weights"),
    ],
)
def test_a_mistake_is_named_and_leaves_nothing(corral, tmp_path, words, status, said):
    assert said in corral("fetch", *words, status=status, cwd=tmp_path).stderr
    assert not (tmp_path / "out").exists()
