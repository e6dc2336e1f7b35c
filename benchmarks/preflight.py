"""How long `corral check` takes on a 72-shard model: `python -m benchmarks.preflight`.

A stand-in Hub on loopback serves headers in the shape of GLM-4.5, with no data behind them.
"""

import json
import os
import subprocess
import sys
import time
from contextlib import closing
from itertools import product

from tests.standins.hub import StandInHub
from tests.standins.shapes import GLM_45, repository


def main():
    print("| Cluster | Quantization | GPUs | Time | Read |\n|---|---|---|---|---|")
    with closing(StandInHub()) as hub:
        hub.publish("acme/glm", repository(GLM_45, shards=72))
        for cluster, mode in product(("h200", "mi300x"), ("none", "fp8", "w4a16")):
            command = [sys.executable, "-m", "corral_app", "check", "acme/glm", "--json"]
            command += ["--cluster", f"examples/cluster-{cluster}.yaml", "--quantization", mode]
            began, served_bytes = time.monotonic(), hub.bytes_served
            output = subprocess.check_output(command, env=os.environ | {"HF_ENDPOINT": hub.url})
            seconds, megabytes = time.monotonic() - began, (hub.bytes_served - served_bytes) / 1e6
            gpus = json.loads(output)["gpus"]
            print(f"| {cluster} | {mode} | {gpus} | {seconds:.1f} s | {megabytes:.1f} MB |")


if __name__ == "__main__":
    main()
