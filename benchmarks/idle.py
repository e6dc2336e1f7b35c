"""The CPU that `corral up` takes with nothing to do: `python -m benchmarks.idle`.

It is watched for ten minutes, once it has settled. The scheduled runs that fall in that time are
processes of their own, and are counted apart. Exits 1 if the target is missed.
"""

import argparse
import os
import sys
import tempfile
import time
from pathlib import Path

import psutil

from tests.daemons import Up

TARGET = 0.05
SETTLING_SECONDS = 30


def cpu_seconds(parts):
    times = {name: process.cpu_times() for name, process in parts.items()}
    runs = times["worker"].children_user + times["worker"].children_system
    return {name: each.user + each.system for name, each in times.items()}, runs


def measure(up, seconds):
    time.sleep(SETTLING_SECONDS)
    parts = {"API and gateway": (main := psutil.Process(up.process.pid))}
    for child in main.children():
        parts["worker" if "worker_host" in child.cmdline()[2] else "Prefect's server"] = child
    before, runs_before = cpu_seconds(parts)
    time.sleep(seconds)
    after, runs_after = cpu_seconds(parts)
    shares = {name: (after[name] - before[name]) / seconds for name in parts}
    print(", ".join(f"{name} {share:.1%}" for name, share in shares.items()))
    print(f"Together {sum(shares.values()):.1%} of a core, against a target of {TARGET:.0%}.")
    print(f"The scheduled runs took {(runs_after - runs_before) / seconds:.1%} more.")
    return sum(shares.values()) > TARGET


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seconds", type=float, default=600)
    seconds = parser.parse_args().seconds
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    with tempfile.TemporaryDirectory() as folder:
        (up := Up(Path(folder) / "home")).start()
        try:
            return measure(up, seconds)
        finally:
            up.stop()


if __name__ == "__main__":
    sys.exit(main())
