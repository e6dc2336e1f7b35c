"""The three ways to move a model, and how one run of any of them is measured."""

import shutil
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from benchmarks.staging.rig import FILES, environment
from tests.programs import program

PEERS = ("rclone", "s5cmd", "curl")


def corral(model, bucket, folder, *options):
    store = ["--store", bucket.url, "--endpoint", bucket.endpoint]
    return [[sys.executable, "-m", "corral_app", "stage", model.repo, *store, *options]]


def rclone(model, bucket, folder):
    source = f":http,url='{FILES}':{model.repo}"
    target = f":s3,provider=Minio,env_auth,endpoint='{bucket.endpoint}':{bucket.name}"
    return [[program("rclone", "rclone"), "copy", "--transfers=8", source, target]]


def curl_then_s5cmd(model, bucket, folder):
    urls = [f"{FILES}/{model.repo}/{name}" for name in model.sizes]
    download = [
        "--fail",
        "--parallel",
        "--parallel-immediate",
        "--create-dirs",
        "--remote-name-all",
    ]
    upload = ["--endpoint-url", bucket.endpoint, "cp", f"{folder}/download/*", f"{bucket.url}/"]
    return [
        [program("curl", "curl"), *download, "--output-dir", folder / "download", *urls],
        [program("s5cmd", "s5cmd"), *upload],
    ]


class Run(NamedTuple):
    seconds: float
    peak_mib: float


def measure(commands, model, bucket, folder):
    """Whole processes, from start to exit. Fails unless the bucket then has the whole model."""
    started = time.perf_counter()
    peak_mib = max(_run(command, folder) for command in commands)
    seconds = time.perf_counter() - started
    shutil.rmtree(folder / "download", ignore_errors=True)
    objects = bucket.client.list_objects_v2(Bucket=bucket.name)["Contents"]
    stored = {Path(entry["Key"]).name: entry["Size"] for entry in objects}
    assert model.sizes.items() <= stored.items(), f"{commands[0][0]} lost files"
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
