"""The ways to stage a model and to fetch it, and how one run of any of them is measured."""

import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from benchmarks.staging.rig import FILES, STORE_PORT, environment
from tests.programs import program

PEERS = ("rclone", "s5cmd")


def corral(model, bucket, folder, *options):
    store = ["--store", bucket.url, "--endpoint", bucket.endpoint]
    return [sys.executable, "-m", "corral_app", "stage", model.repo, *store, *options]


def rclone(model, bucket, folder):
    source = f":http,url='{FILES}':{model.repo}"
    target = f":s3,provider=Minio,env_auth,endpoint='{bucket.endpoint}':{bucket.name}"
    return [program("rclone", "rclone"), "copy", "--transfers=8", source, target]


def corral_fetch(model, target, *options):
    return [sys.executable, "-m", "corral_app", "fetch", model.uri, target, *options]


def s5cmd(model, target):
    endpoint = f"http://127.0.0.1:{STORE_PORT}"
    return [program("s5cmd", "s5cmd"), "--endpoint-url", endpoint, "cp", f"{model.uri}*", target]


def kserve_storage(model, target):
    download = "import sys, kserve_storage; kserve_storage.Storage.download(*sys.argv[1:])"
    return [sys.executable, "-c", download, model.uri, target]


class Run(NamedTuple):
    seconds: float
    peak_mib: float


def measure(command, model, bucket, folder):
    """The whole process, from start to exit. Fails unless the bucket then has the whole model."""
    started = time.perf_counter()
    peak_mib = _run(command, folder)
    seconds = time.perf_counter() - started
    objects = bucket.client.list_objects_v2(Bucket=bucket.name)["Contents"]
    stored = {Path(entry["Key"]).name: entry["Size"] for entry in objects}
    assert model.sizes.items() <= stored.items(), f"{command[0]} lost files"
    return Run(seconds, peak_mib)


def measure_fetch(fetcher, model, folder, *options):
    """To a new folder on disk. Fails unless that then has the whole model."""
    with tempfile.TemporaryDirectory() as target:
        started = time.perf_counter()
        peak_mib = _run(fetcher(model, f"{target}/", *options), folder)
        seconds = time.perf_counter() - started
        fetched = {path.name: path.stat().st_size for path in Path(target).iterdir()}
    assert model.sizes.items() <= fetched.items(), f"{fetcher.__name__} lost files"
    return Run(seconds, peak_mib)


def _run(command, folder):
    """The sum of each process's own peak, which is at least their peak together."""
    process = psutil.Popen(
        command,
        env=environment(folder),
        cwd=Path(__file__).parents[2],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    peaks_kib, ended = {}, threading.Event()

    def watch():
        while not ended.wait(0.1):
            with suppress(OSError, psutil.Error, IndexError):
                for member in [process, *process.children(recursive=True)]:
                    status = Path(f"/proc/{member.pid}/status").read_text()
                    peaks_kib[member.pid] = int(status.split("VmHWM:")[1].split()[0])

    watcher = threading.Thread(target=watch)
    watcher.start()
    output, _ = process.communicate()
    ended.set()
    watcher.join()
    assert process.returncode == 0, output.decode()
    return sum(peaks_kib.values()) / 1024
