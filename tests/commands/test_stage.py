"""`corral stage` as whole processes, which can be killed and can race."""

import json
import math
import os
import pty
import re
import resource
import subprocess
import threading
from contextlib import suppress

import psutil
import pytest

from corral.spec.weight_sets import MANIFEST_NAME
from tests.daemons import CORRAL
from tests.fixtures.staging import MIB, REPO, noise
from tests.programs import wait_until

pytestmark = pytest.mark.slow

FIRST, SECOND = "model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors"


@pytest.fixture
def files(hub):
    files = {
        "config.json": b"{}",
        "model.safetensors.index.json": json.dumps(
            {"weight_map": {"a": FIRST, "b": SECOND}}
        ).encode(),
        FIRST: noise(9 * MIB),
        SECOND: noise(20 * MIB),
    }
    hub.publish(REPO, files)
    return files


def arguments(stager, *more):
    store = stager.settings
    flags = ["--store", store.url, "--endpoint", store.endpoint, "--installation", "ours"]
    return ["stage", REPO, *flags, *more]


@pytest.fixture
def start():
    started = []

    def start(stager, *more):
        command = [*CORRAL, *arguments(stager, "--json", *more)]
        started.append(psutil.Popen(command, stdout=subprocess.PIPE, text=True))
        return started[-1]

    yield start
    for process in started:
        if process.poll() is None:
            process.kill()
        process.wait()
        process.stdout.close()


def stall_in_the_second_shard(hub, stager, start, *more):
    hub.faults.add("silence", on=f"file {SECOND} {16 * MIB}")
    process = start(stager, *more)
    wait_until(hub.silenced.is_set)
    wait_until(lambda: {FIRST, "unfinished"} <= set(stager.left_behind(stager.weights())))
    return process


def test_it_stores_only_what_serving_needs_and_imports_no_prefect(corral, hub, files, tmp_path):
    hub.publish(REPO, files | {"pytorch_model.bin": b"pickle", "README.md": b"hello"})
    environment = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}

    result = corral("stage", REPO, "--store", tmp_path / "s", "--json", env=environment)

    staged, size = json.loads(result.stdout), sum(map(len, files.values()))
    folder = tmp_path / "s/standalone/weights" / staged["digest"]
    assert staged["uri"] == f"{folder.as_uri()}/"
    assert staged["bytes_total"] == staged["bytes_from_source"] == size
    assert {path.name for path in folder.iterdir()} == {*files, MANIFEST_NAME}
    assert "Staged 29.0 MiB of 29.0 MiB (100%)" in result.stderr
    assert not re.search(r"\| +(prefect|torch|botocore)$", result.stderr, re.MULTILINE)


def test_a_terminal_shows_bytes_rate_and_time_left(hub, files, to_folder):
    hub.faults.add(429, on=f"file {SECOND} 0", headers={"Retry-After": "1"})  # Time for a rate.
    screen, terminal = pty.openpty()
    shown = b""
    environment = os.environ | {"TERM": "xterm"}
    with subprocess.Popen([*CORRAL, *arguments(to_folder)], stderr=terminal, env=environment):
        os.close(terminal)
        with os.fdopen(screen, "rb", buffering=0) as output, suppress(OSError):
            while chunk := output.read(4096):
                shown += chunk

    assert re.search(rb"of 29.0 MiB \(\d+%\) at [\d.]+ \w+/s, \d+ \w+ left", shown)


def test_after_sigkill_a_rerun_keeps_finished_files(corral, hub, files, stager, start):
    process = stall_in_the_second_shard(hub, stager, start)
    process.kill()
    process.wait()
    weights = stager.weights()
    assert MANIFEST_NAME not in stager.left_behind(weights)
    hub.served.clear()

    corral(*arguments(stager))

    assert (hub.served[FIRST], hub.served[SECOND]) == (0, 20 * MIB)
    assert stager.contents(weights) == files
    assert "unfinished" not in stager.left_behind(weights)


@pytest.mark.parametrize("processes", ["1", "2"])
def test_sigterm_aborts_the_unfinished_uploads(hub, files, to_bucket, start, processes):
    process = stall_in_the_second_shard(hub, to_bucket, start, "--processes", processes)

    process.terminate()

    assert process.wait() == 1
    assert not {"unfinished", MANIFEST_NAME} & set(to_bucket.left_behind(to_bucket.weights()))


def test_two_processes_on_one_set_both_succeed(hub, files, stager, start):
    both_are_reading = threading.Barrier(2, timeout=120)
    hub.faults.add("call", on=f"file {SECOND} 0", times=2, action=both_are_reading.wait)

    processes = [start(stager), start(stager)]

    results = [json.loads(process.communicate()[0]) for process in processes]
    assert [process.returncode for process in processes] == [0, 0]
    assert results[0]["uri"] == results[1]["uri"]
    assert min(result["bytes_from_source"] for result in results) >= 20 * MIB
    assert stager.contents(stager.weights()) == files
    assert "unfinished" not in stager.left_behind(stager.weights())


def test_files_spread_over_processes_with_their_warnings_and_progress(
    corral, hub, files, to_bucket
):
    hub.faults.add("flip", on=f"file {FIRST} 0")

    result = corral(*arguments(to_bucket, "--processes", "2"))

    assert f"{FIRST} arrived damaged" in result.stderr
    assert "(100%)" in result.stderr
    assert to_bucket.contents(to_bucket.weights()) == files


def test_another_process_reports_its_own_failure(corral, hub, files, to_folder):
    hub.faults.add("flip", on=f"file {FIRST} 0", times=math.inf)

    result = corral(*arguments(to_folder, "--processes", "2"), status=1)

    assert f"{FIRST} does not match its hash" in result.stderr
    assert MANIFEST_NAME not in to_folder.left_behind(to_folder.weights())


@pytest.mark.parametrize("victim", ["parent", "worker"])
def test_when_one_process_is_killed_the_other_ends_too(hub, files, to_folder, start, victim):
    hub.faults.add("silence", on=f"file {FIRST} 0")  # The smaller shard is the worker's.
    parent = start(to_folder, "--processes", "2")
    wait_until(hub.silenced.is_set)
    (worker,) = parent.children()

    {"parent": parent, "worker": worker}[victim].kill()

    output, _ = parent.communicate()
    with suppress(psutil.NoSuchProcess):
        wait_until(lambda: worker.status() == psutil.STATUS_ZOMBIE)
    assert victim == "parent" or "died with status -9" in output
    assert MANIFEST_NAME not in to_folder.left_behind(to_folder.weights())


def test_a_disk_that_fills_midway_fails_clearly_and_publishes_nothing(corral, files, to_folder):
    def allow_only_small_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (10 * MIB, 10 * MIB))

    result = corral(*arguments(to_folder), status=1, preexec_fn=allow_only_small_files)

    assert "is full" in result.stderr
    left = set(to_folder.left_behind(to_folder.weights()))
    assert not {SECOND, "unfinished", MANIFEST_NAME} & left


def test_planned_weights_that_are_stored_need_no_hub(corral, hub, files, to_folder):
    weights = to_folder.weights()
    to_folder.stage(weights)
    hub.remove(REPO)

    result = corral(*arguments(to_folder, "--digest", weights.digest, "--json"))

    assert json.loads(result.stdout)["bytes_from_source"] == 0


def test_other_weights_than_those_planned_are_not_staged(corral, files, to_folder):
    result = corral(*arguments(to_folder, "--digest", "0" * 64), status=1)

    assert "other files" in result.stderr


def test_every_problem_with_the_store_is_refused_at_once(corral):
    flags = ["--store", "s3://UPPER", "--endpoint", "minio:9000", "--buffer-mib", "1"]

    result = corral("stage", REPO, *flags, status=2)

    assert "3 problems" in result.stderr
