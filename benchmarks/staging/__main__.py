"""Measures `corral stage` and `corral fetch` beside their peers. Exits 1 if a target is missed.

Needs Linux with iproute2 and user namespaces, 11 GiB free in /dev/shm, and 41 GiB in TMPDIR.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from benchmarks.staging.movers import (
    PEERS,
    corral,
    corral_fetch,
    kserve_storage,
    measure,
    measure_fetch,
    rclone,
    s5cmd,
)
from benchmarks.staging.rig import MIB, capped_links, empty_bucket, running_hub
from tests.programs import program

SIZE = 2048 * MIB
LINK_BYTES_PER_SECOND = 100_000_000
FLOOR_SECONDS = SIZE / LINK_BYTES_PER_SECOND
MOVERS = {"corral": corral, "rclone": rclone}

FETCHERS = {"corral": corral_fetch, "s5cmd": s5cmd, "kserve-storage": kserve_storage}


class Bench:
    def __init__(self, hub, folder, runs):
        self.hub, self.folder, self.runs = hub, folder, runs
        self.missed = False
        self.sharded = hub.publish("bench/sharded", 8, SIZE)
        self.sixteen = hub.publish("bench/sixteen", 16, SIZE)
        self.models = {"8 shards": self.sharded, "one file": hub.publish("bench/single", 1, SIZE)}

    def warm_up(self):
        """A program's first run also reads it from disk, and compiles Corral's modules."""
        small = self.hub.publish("bench/small", 2, 32 * MIB)
        for mover in MOVERS.values():
            self._once(mover, small, self.folder)
        with self._staged(small, self.folder):
            for fetcher in FETCHERS.values():
                measure_fetch(fetcher, small, self.folder)

    def fetch(self):
        with self._staged(self.sixteen, self.folder):
            once = partial(measure_fetch, model=self.sixteen, folder=self.folder)
            seconds = self._race("fetch, 16 shards", FETCHERS, once, self.runs)
        for peer, at_most in (("s5cmd", 1.3), ("kserve-storage", 0.75)):
            self._judge(f"corral / {peer}", seconds["corral"] / seconds[peer], at_most)

    def overlap(self):
        model, folder = self.sixteen, self.folder
        with (
            capped_links(LINK_BYTES_PER_SECOND),
            empty_bucket(folder) as bucket,
            ThreadPoolExecutor() as pool,
        ):
            fetching = pool.submit(measure_fetch, corral_fetch, model, folder, "--wait=120")
            staged = measure(corral(model, bucket, folder), model, bucket, folder)
            seconds = fetching.result().seconds
        print("capped, stage with fetch --wait, 16 shards")
        print(f"  staged in {staged.seconds:.2f} s, and fetched by {seconds:.2f} s")
        self._judge("both / (size / rate)", seconds / FLOOR_SECONDS, at_most=1.25)

    def capped(self):
        with capped_links(LINK_BYTES_PER_SECOND):
            for shape, model in self.models.items():
                once = partial(self._once, model=model, folder=self.folder)
                seconds = self._race(f"capped, {shape}", MOVERS, once, runs=1)
                self._judge("corral / (size / rate)", seconds["corral"] / FLOOR_SECONDS, 1.10)

    def uncapped(self):
        for shape, model in self.models.items():
            once = partial(self._once, model=model, folder=self.folder)
            seconds = self._race(f"uncapped, {shape}", MOVERS, once, self.runs)
            self._judge("corral / rclone", seconds["corral"] / seconds["rclone"], at_most=0.80)

    def memory(self):
        print("peak memory, all processes")
        large = self.hub.publish("bench/large", 8, 10 * SIZE, sparse=True)
        for size, model in (("2 GiB", self.sharded), ("20 GiB", large)):
            with (
                tempfile.TemporaryDirectory() as on_disk,
                self._staged(model, Path(on_disk)) as staged,
            ):
                fetched = measure_fetch(corral_fetch, model, self.folder)
            self._judge(f"MiB to stage {size}", staged.peak_mib, at_most=256)
            self._judge(f"MiB to fetch {size}", fetched.peak_mib, at_most=256)
        # The most processes that the default buffer leads to, on a machine with the cores.
        spread_mib = self._once(corral, self.sharded, self.folder, "--processes=2").peak_mib
        self._judge("MiB to stage in two processes", spread_mib, at_most=512)

    def known(self):
        with empty_bucket(self.folder) as bucket:
            command = corral(self.sharded, bucket, self.folder)
            measure(command, self.sharded, bucket, self.folder)
            sent_before = self.hub.weights_bytes_sent()
            runs = [measure(command, self.sharded, bucket, self.folder) for _ in range(self.runs)]
        print("known weights")
        self._judge("seconds, slowest run", max(run.seconds for run in runs), at_most=2)
        self._judge("bytes of weights sent", self.hub.weights_bytes_sent() - sent_before, at_most=0)

    @contextmanager
    def _staged(self, model, folder):
        with empty_bucket(folder) as bucket:
            yield measure(corral(model, bucket, folder), model, bucket, folder)

    def _race(self, title, movers, once, runs):
        """The movers take turns, so that a change in the machine's speed affects them alike."""
        print(title)
        rounds = [{name: once(mover) for name, mover in movers.items()} for _ in range(runs)]
        medians = {}
        for name in movers:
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
    cases = ["fetch", "overlap", "capped", "uncapped", "memory", "known"]
    parser = argparse.ArgumentParser(prog="python -m benchmarks.staging", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=cases, default=cases)
    parser.add_argument("--runs", type=int, default=5, help="for the cases with no cap")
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
