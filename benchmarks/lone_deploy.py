"""Corral's own time in one deploy, beside that of an earlier release.

    python -m benchmarks.lone_deploy [--release 8ff7621] [--rounds 7]

Each has its own Prefect server, idle worker and API, on SQLite, and they take turns. The time runs
from the request to `deployed`, less the upload, the engine's start and the stress check's requests.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from datetime import datetime
from pathlib import Path

import yaml

from benchmarks.fleet import NOT_OVERHEAD
from tests.daemons import CORRAL, Api, PrefectServer, Worker, register_deployments
from tests.fixtures.released import SECOND, unpack
from tests.programs import ROOT, wait_until
from tests.rig import stand_in_launch
from tests.standins.hub import StandInHub
from tests.standins.models import tiny_model

TARGET = 0.75
SETTLING_SECONDS = 4  # For the last run's process to end, and its worker to become idle.
CLUSTER = {
    "name": "lone",
    "local": {"template": stand_in_launch()},
    "policy": {"stress": {"requests": 3}, "family_friendly": {"samples": 4}},
}


def start(stack, tree, folder):
    """The API of a whole installation that runs the code in `tree`."""
    folder.mkdir()
    stack.callback((prefect := PrefectServer(folder)).stop)
    prefect.start()
    environment = {
        "CORRAL_HOME": str(folder / "home"),
        "PREFECT_API_URL": prefect.url,
        "PREFECT_HOME": str(folder),
        "PYTHONPATH": str(tree),
        "PYTHONSAFEPATH": "1",  # Or the working folder's code would come first.
    }

    def corral(*arguments):
        options = {"env": os.environ | environment, "check": True, "capture_output": True}
        subprocess.run([*CORRAL, *arguments], **options)

    (folder / "cluster.yaml").write_text(yaml.safe_dump(CLUSTER))
    corral("configure", folder / "cluster.yaml")
    register_deployments(environment)
    stack.callback(Worker(environment, subprocess.DEVNULL).kill)
    stack.callback((api := Api(environment)).kill)

    @stack.callback
    def stop_the_engines():
        if names := [each["submission_id"] for each in api.client.get("/models").json()]:
            corral("teardown", *names)

    return api


def deploy(api, repo):
    """The seconds before the first stage, and Corral's own after that."""
    name = api.submit(repo, CLUSTER["name"], repo)

    def scored():
        record = api.client.get(f"/models/{name}").raise_for_status().json()
        assert not record["error"], record["error"]
        return record["family_friendly_score"] is not None and record

    record = wait_until(scored, pause_seconds=2)
    time.sleep(SETTLING_SECONDS)
    stages = record["stages"]
    moments = record["timestamp"], stages[0]["started_at"], record["history"][-1]["at"]
    asked, began, deployed = (datetime.fromisoformat(each).timestamp() for each in moments)
    work = sum(each["seconds"] for each in stages if each["name"] in NOT_OVERHEAD)
    return began - asked, deployed - began - work


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--release", default=SECOND)
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    for name in list(os.environ):
        if name.startswith(("PREFECT_", "CORRAL_", "HF_", "PYTHONDONTWRITEBYTECODE")):
            del os.environ[name]
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        hub = stack.enter_context(closing(StandInHub()))
        os.environ.update(
            DO_NOT_TRACK="1", PREFECT_SERVER_ANALYTICS_ENABLED="false", HF_ENDPOINT=hub.url
        )
        (folder / "released").mkdir()
        trees = {options.release: unpack(options.release, folder / "released"), "today": ROOT}
        apis = {name: start(stack, tree, folder / name) for name, tree in trees.items()}
        times = {name: [] for name in apis}
        for number in range(options.rounds + 1):
            repo = f"lone/model-{number}"
            hub.publish(repo, tiny_model(folder / repo, seed=number))
            for name, api in apis.items():
                times[name].append(deploy(api, repo))
    totals = []
    for name, (_, *rounds) in times.items():  # The first warms the caches.
        waits, rests = zip(*rounds, strict=True)
        totals.append(statistics.median(map(sum, rounds)))
        print(
            f"{name}: median {totals[-1]:.2f} s; {statistics.median(waits):.2f} s to the first "
            f"stage, and {statistics.median(rests):.2f} s from there."
        )
    ratio = totals[1] / totals[0]
    print(f"Today takes {ratio:.2f} of the release's time. The target is {TARGET}.")
    sys.exit(ratio > TARGET)


if __name__ == "__main__":
    main()
