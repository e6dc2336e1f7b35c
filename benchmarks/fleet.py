"""Many submissions at once, and many records.

    python -m benchmarks.fleet [queue] [records] [--submissions 50] [--workers 3]

`queue` posts submissions to the real API, and Prefect workers deploy them to `local`. The
registry and Prefect are on PostgreSQL, and the weights go to MinIO. The Hub and the engine are
stand-ins and the weights are tiny, so what remains is the cost of Corral and Prefect.
`records` times the commands that read every record, and takes the memory of `GET /models`.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

import yaml

from benchmarks.fleet_records import measure_records
from tests.daemons import CORRAL, Api, PrefectServer, Worker, register_deployments
from tests.fixtures.minio import CREDENTIALS, MinioServer
from tests.fixtures.postgres import running_postgres
from tests.programs import wait_until
from tests.rig import Rig, stand_in_launch
from tests.standins.hub import StandInHub
from tests.standins.models import tiny_model

TARGET_SECONDS = 5
NOT_OVERHEAD = ("VLLMUploader", "VLLMDeployer", "StressChecker")
REPOSITORIES = 10


def measure_queue(stack, folder, prefect, submissions, workers):
    hub = stack.enter_context(closing(StandInHub()))
    for number in range(REPOSITORIES):
        hub.publish(f"fleet/model-{number}", tiny_model(folder / f"model-{number}", seed=number))
    (minio := MinioServer(folder / "minio")).start()
    stack.callback(minio.stop)
    os.environ.update(CREDENTIALS, HF_ENDPOINT=hub.url)
    configure(folder / "cluster.yaml", minio)
    register_deployments({})
    rig = Rig(folder / "home", database_url=os.environ["CORRAL_DATABASE_URL"])
    registry = stack.enter_context(closing(rig)).registry
    log = stack.enter_context((folder / "workers.log").open("w"))
    for _ in range(workers):
        stack.callback(Worker({}, log).kill)
    stack.callback((api := Api({})).kill)

    def deploy_at_once(numbers):
        def submit(number):
            return api.submit(f"fleet/model-{number % REPOSITORIES}", "fleet", str(number))

        with ThreadPoolExecutor(16) as pool:  # Each is sent twice, as by a client that retries.
            names = set(pool.map(submit, [*numbers, *numbers]))
        wait_until(lambda: is_quiet(registry), seconds=3600, pause_seconds=2)
        return [registry.record(name) for name in names]

    deploy_at_once([0])  # Until this is done, the workers may still be starting.
    report_overhead("Alone", deploy_at_once([1]))
    records = deploy_at_once(range(2, submissions + 2))
    report_overhead(f"{submissions} at once", records)
    began = min(record.timestamp for record in records)
    seconds = (max(record.history[-1].at for record in records) - began).total_seconds()
    print(f"All deployed in {seconds:.0f} s: {60 * submissions / seconds:.1f} a minute.")
    return audit(rig, prefect, submissions + 2)


def configure(path, minio):
    settings = {
        "name": "fleet",
        "share_servers": False,
        "local": {"template": stand_in_launch()},
        "store": {"url": "s3://fleet", "endpoint": minio.endpoint},
        "policy": {"stress": {"requests": 3}, "family_friendly": {"samples": 4}},
    }
    path.write_text(yaml.safe_dump(settings))
    subprocess.run([*CORRAL, "configure", path], check=True, capture_output=True)


def is_quiet(registry):
    live = registry.records("pending", "deployed")
    ended = [("FamilyFriendlyScorer", state) for state in ("Completed", "Failed")]
    return all(any((each.name, each.state) in ended for each in record.stages) for record in live)


def report_overhead(title, records):
    waits, overheads = [], []
    for record in records:
        started_at = record.stages[0].started_at
        work = sum(each.seconds or 0 for each in record.stages if each.name in NOT_OVERHEAD)
        waits.append((started_at - record.timestamp).total_seconds())
        overheads.append((record.history[-1].at - started_at).total_seconds() - work)
    print(
        f"{title}: median {statistics.median(waits):.1f} s from the request to the first stage, "
        f"then {statistics.median(overheads):.1f} s (at most {max(overheads):.1f} s) beyond "
        f"upload, engine start and requests. The target is {TARGET_SECONDS} s."
    )


def audit(rig, prefect, expected):
    records = rig.registry.records()
    runs = Counter(run["name"].split()[0] for run in prefect.find("flow_runs"))
    counts = {
        "records": len(records),
        "deployed": sum(record.status == "deployed" for record in records),
        "scored": sum(record.family_friendly_score is not None for record in records),
        "deploy runs": runs["deploy"],
        "evaluation runs": runs["family-friendly"],
        "model servers": len(rig.processes()),
    }
    print(f"Of {expected}: " + ", ".join(f"{count} {name}" for name, count in counts.items()))
    for failure in {str(record.error) for record in records if record.error}:
        print(failure)
    return set(counts.values()) == {expected}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", metavar="queue|records", default=["queue", "records"])
    parser.add_argument("--submissions", type=int, default=50)
    parser.add_argument("--workers", type=int, default=3)
    options, passed = parser.parse_args(), True
    for name in [name for name in os.environ if name.startswith(("PREFECT_", "AWS_", "HF_"))]:
        del os.environ[name]
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        postgres = stack.enter_context(running_postgres())
        os.environ.update(
            AWS_EC2_METADATA_DISABLED="true",
            DO_NOT_TRACK="1",
            OMP_NUM_THREADS="1",
            CORRAL_HOME=str(folder / "home"),
            CORRAL_DATABASE_URL=postgres.new_database(),
            PREFECT_HOME=str(folder),
            PREFECT_SERVER_ANALYTICS_ENABLED="false",
        )
        url = postgres.new_database().replace("postgresql", "postgresql+asyncpg", 1)
        (prefect := PrefectServer(folder, {"PREFECT_SERVER_DATABASE_CONNECTION_URL": url})).start()
        stack.callback(prefect.stop)
        os.environ["PREFECT_API_URL"] = prefect.url
        if "queue" in options.parts:
            with ExitStack() as fleet:
                passed = measure_queue(fleet, folder, prefect, options.submissions, options.workers)
        if "records" in options.parts:
            passed &= measure_records(folder / "home", postgres.new_database())
    sys.exit(not passed)


if __name__ == "__main__":
    main()
