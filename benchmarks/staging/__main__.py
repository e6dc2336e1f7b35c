"""Measures `corral stage` beside its peers, and exits 1 if it misses a target.

Needs Linux with iproute2 and user namespaces, 9 GiB free in /dev/shm, and 21 GiB in TMPDIR.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.staging.movers import PEERS, corral, curl_then_s5cmd, measure, rclone
from benchmarks.staging.rig import MIB, capped_links, empty_bucket, running_hub
from tests.programs import program

SIZE = 2048 * MIB
LINK_BYTES_PER_SECOND = 100_000_000
MOVERS = {"corral": corral, "rclone": rclone, "curl, then s5cmd": curl_then_s5cmd}


class Bench:
    def __init__(self, hub, folder, runs):
        self.hub, self.folder, self.runs = hub, folder, runs
        self.missed = False
        self.sharded = hub.publish("bench/sharded", 8, SIZE)
        self.models = {"8 shards": self.sharded, "one file": hub.publish("bench/single", 1, SIZE)}

    def warm_up(self):
        """A program's first run also reads it from disk, and compiles Corral's modules."""
        for mover in MOVERS.values():
            self._once(mover, self.sharded, self.folder)

    def capped(self):
        with capped_links(LINK_BYTES_PER_SECOND):
            for shape, model in self.models.items():
                seconds = self._race(f"capped, {shape}", model, runs=1)
                floor = model.size / LINK_BYTES_PER_SECOND
                self._judge("corral / (size / rate)", seconds["corral"] / floor, at_most=1.10)

    def uncapped(self):
        for shape, model in self.models.items():
            seconds = self._race(f"uncapped, {shape}", model, self.runs)
            self._judge("corral / rclone", seconds["corral"] / seconds["rclone"], at_most=0.85)

    def memory(self):
        large = self.hub.publish("bench/large", 8, 10 * SIZE, sparse=True)
        small_mib = self._once(corral, self.sharded, self.folder).peak_mib
        with tempfile.TemporaryDirectory() as on_disk:
            large_mib = self._once(corral, large, Path(on_disk)).peak_mib
        # The most processes that the default buffer leads to, on a machine with the cores.
        spread_mib = self._once(corral, self.sharded, self.folder, "--processes=3").peak_mib
        print("peak memory, all processes")
        self._judge("MiB for 2 GiB", small_mib, at_most=512)
        self._judge("MiB for 20 GiB", large_mib, at_most=512)
        self._judge("20 GiB / 2 GiB", large_mib / small_mib, at_most=1.10)
        self._judge("MiB for 2 GiB in three processes", spread_mib, at_most=512)

    def known(self):
        with empty_bucket(self.folder) as bucket:
            commands = corral(self.sharded, bucket, self.folder)
            measure(commands, self.sharded, bucket, self.folder)
            sent_before = self.hub.weights_bytes_sent()
            runs = [measure(commands, self.sharded, bucket, self.folder) for _ in range(self.runs)]
        print("known weights")
        self._judge("seconds, slowest run", max(run.seconds for run in runs), at_most=2)
        self._judge("bytes of weights sent", self.hub.weights_bytes_sent() - sent_before, at_most=0)

    def _race(self, title, model, runs):
        """The movers take turns, so that a change in the machine's speed affects them alike."""
        print(title)
        rounds = [
            {name: self._once(mover, model, self.folder) for name, mover in MOVERS.items()}
            for _ in range(runs)
        ]
        medians = {}
        for name in MOVERS:
            seconds = [each[name].seconds for each in rounds]
            peak_mib = max(each[name].peak_mib for each in rounds)
            medians[name] = statistics.median(seconds)
            spread = f"{min(seconds):.1f} to {max(seconds):.1f}, n={runs}"
            print(f"  {name:<34}{medians[name]:7.2f} s  ({spread})  {peak_mib:.0f} MiB")
        return medians

    def _once(self, mover, model, folder, *options):
        with empty_bucket(folder) as bucket:
            return measure(mover(model, bucket, folder, *options), model, bucket, folder)

    def _judge(self, what, value, at_most):
        self.missed |= value > at_most
        verdict = "MISSED" if value > at_most else "met"
        print(f"  {what:<34}{value:7.2f}    target {at_most:g}: {verdict}")


def main():
    cases = ["capped", "uncapped", "memory", "known"]
    parser = argparse.ArgumentParser(prog="python -m benchmarks.staging", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=cases, default=cases)
    parser.add_argument("--runs", type=int, default=5, help="for the uncapped and known cases")
    parser.add_argument("--isolated", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if not options.isolated:
        return _start_again_in_a_network_of_our_own()
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder, running_hub(Path(folder)) as hub:
        bench = Bench(hub, Path(folder), options.runs)
        bench.warm_up()
        for case in options.only:
            getattr(bench, case)()
    return int(bench.missed)


def _start_again_in_a_network_of_our_own():
    os.environ["PATH"] += ":/usr/sbin:/sbin"
    if missing := [name for name in ("unshare", "ip", "tc") if not shutil.which(name)]:
        return f"This needs {', '.join(missing)}: install util-linux and iproute2."
    for name in (*PEERS, "nginx"):
        program(name, name)
    program("minio", "minio-server")
    again = [sys.executable, "-u", "-m", "benchmarks.staging", "--isolated", *sys.argv[1:]]
    return subprocess.call(["unshare", "--net", "--map-root-user", *again])


if __name__ == "__main__":
    sys.exit(main())
