"""Deploys a real model on `local`, and then variants of it. Exits 1 if a target is missed.

A variant is timed from the start of its first stage to the start of its stress check.
"""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import closing
from datetime import datetime
from pathlib import Path

from tests.daemons import CORRAL, PrefectServer
from tests.rig import REAL, Rig

TARGET_SECONDS = 2
TEMPERATURES = (0.6, 0.7, 0.8)
SHORT = {
    "stress": {"requests": 1, "warmup_requests": 0, "min_sanity": 0, "max_failure_rate": 0.99},
    "family_friendly": {"samples": 1},
}


def seconds_to_stress_check(record):
    began = {each["name"]: datetime.fromisoformat(each["started_at"]) for each in record["stages"]}
    return (began["StressChecker"] - began["Preflight"]).total_seconds()


def measure(rig, prefect_url):
    def corral(*arguments):
        variables = {"CORRAL_HOME": str(rig.home), "PREFECT_API_URL": prefect_url}
        command = [*CORRAL, *map(str, arguments), "--json"]
        ended = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
        assert ended.returncode == 0, ended.stderr
        return json.loads(ended.stdout)

    def held():
        return {path: Path(path).stat().st_mtime_ns for path in rig.stored()}, rig.running()

    submission = rig.home.parent / "submission.json"
    params = {"max_input_tokens": 256, "max_output_tokens": 12}
    submission.write_text(json.dumps({"model_repo": REAL, "generation_params": params}))
    cluster = rig.cluster_file(local={"template": ""}, policy=SHORT)
    first = corral("deploy", submission, "--cluster", cluster)
    print(f"the first reaches its stress check in {seconds_to_stress_check(first):.1f} s")
    before, slowest = held(), 0
    for temperature in TEMPERATURES:
        change = f"generation_params.temperature={temperature}"
        seconds = seconds_to_stress_check(
            corral("resubmit", first["submission_id"], "--set", change)
        )
        print(f"a variant does in {seconds:.2f} s, against a target of {TARGET_SECONDS}")
        slowest = max(slowest, seconds)
    is_unchanged = held() == before and len(corral("servers")) == 1
    print(f"the same files, processes and one server: {is_unchanged}")
    return int(slowest > TARGET_SECONDS or not is_unchanged)


def main():
    with tempfile.TemporaryDirectory() as folder, closing(Rig(Path(folder) / "home")) as rig:
        os.environ.update(DO_NOT_TRACK="1", PREFECT_SERVER_ANALYTICS_ENABLED="false")
        prefect = PrefectServer(Path(folder) / "prefect")
        prefect.start()
        try:
            return measure(rig, prefect.url)
        finally:
            prefect.stop()


if __name__ == "__main__":
    sys.exit(main())
