"""Import and rate a million battles among 500 models, and a tenth of that, beside evalica.

    python -m benchmarks.arena [--postgres]

Each command is timed as a whole process, start-up included. Exits 1 if a target is missed.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

import evalica
import numpy as np
import pandas as pd
import psutil

from corral.arena.ratings import POINTS_PER_LOGIT, rate
from corral.arena.tally import Tally
from tests.daemons import CORRAL
from tests.fixtures.postgres import running_postgres
from tests.rig import Rig

REPEATS = 3
EVALICA = """
import sys, evalica, numpy, pandas
battles = pandas.read_csv(sys.argv[1])
sides = {"model_a": evalica.Winner.X, "model_b": evalica.Winner.Y, "tie": evalica.Winner.Draw}
fit = evalica.bradley_terry(battles["model_a"], battles["model_b"], battles["winner"].map(sides))
ratings = 400 * numpy.log10(fit.scores)
print((ratings - ratings.mean() + 1000).to_json())
"""
IMPORT = "`corral battles import`, which also rates"
RATE = "`corral leaderboard`"
RATE_FILE = "`corral leaderboard --battles`"
PEER_FILE = "pandas and evalica on the same file, no intervals"
FIT = "The fit alone, with intervals"
PEER_FIT = "evalica's fit alone, no intervals"


@dataclass(frozen=True)
class Run:
    seconds: float
    peak_mib: float | None = None
    output: object = None

    def __str__(self):
        return f"{self.seconds:.2f} s" + (f", {self.peak_mib:.0f} MiB" if self.peak_mib else "")


def draw_battles(models, count):
    random = np.random.default_rng(0)
    truth = random.normal(0, 100, len(models)) / POINTS_PER_LOGIT
    a = random.integers(len(models), size=count)
    b = (a + random.integers(1, len(models), size=count)) % len(models)
    winner = np.where(random.logistic(size=count) < truth[a] - truth[b], "model_a", "model_b")
    return pd.DataFrame(
        {
            "battle_id": [uuid.UUID(bytes=random.bytes(16)).hex for _ in range(count)],
            "model_a": np.array(models)[a],
            "model_b": np.array(models)[b],
            "winner": np.where(random.random(count) < 0.2, "tie", winner),
        }
    )


def run_process(command, environment):
    """Peak memory is sampled, since the kernel's own figure would count this parent's too."""
    with tempfile.TemporaryFile() as output:
        started, peak = time.perf_counter(), 0
        process = psutil.Popen(command, env=os.environ | environment, stdout=output)
        while process.poll() is None:
            peak = max(peak, process.memory_info().rss)
            time.sleep(0.005)
        seconds = time.perf_counter() - started
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, command)
        output.seek(0)
        return Run(seconds, peak / 2**20, json.load(output))


def run_here(work):
    started = time.perf_counter()
    work()
    return Run(time.perf_counter() - started)


def measure(folder, url, count, model_count):
    rig = Rig(folder, database_url=url)
    models = [rig.deploy_on_paper(f"acme/model-{n}") for n in range(model_count)]
    battles = draw_battles(models, count)
    battles.to_csv(path := folder / "battles.csv", index=False)
    environment = {"CORRAL_HOME": str(folder), "CORRAL_DATABASE_URL": url}

    def corral(*arguments):
        return run_process([*CORRAL, *arguments, "--json"], environment)

    runs = {IMPORT: corral("battles", "import", path)}
    assert runs[IMPORT].output["imported"] == count
    ours = battles.assign(winner=battles["winner"].str.removeprefix("model_"))
    sides = {"a": evalica.Winner.X, "b": evalica.Winner.Y, "tie": evalica.Winner.Draw}
    theirs = ours["model_a"].tolist(), ours["model_b"].tolist(), ours["winner"].map(sides).tolist()
    steps = {
        RATE: lambda: corral("leaderboard"),
        RATE_FILE: lambda: corral("leaderboard", "--battles", path),
        PEER_FILE: lambda: run_process([sys.executable, "-c", EVALICA, path], {}),
        FIT: lambda: run_here(lambda: rate(Tally.of_battles(ours))),
        PEER_FIT: lambda: run_here(lambda: evalica.bradley_terry(*theirs)),
    }
    rounds = [{name: step() for name, step in steps.items()} for _ in range(REPEATS)]
    for name in steps:
        median = statistics.median_high(each[name].seconds for each in rounds)
        runs[name] = next(each[name] for each in rounds if each[name].seconds == median)
    return runs


def targets(tenth, full):
    peer = full[PEER_FILE].output
    gap = max(
        abs(row["celo_rating"] - peer[row["submission_id"]]) for row in full[RATE_FILE].output
    )
    growth = max(
        full[name].seconds / tenth[name].seconds for name in (IMPORT, RATE, RATE_FILE, FIT)
    )
    rating = full[RATE], full[RATE_FILE]
    return {
        "Imports in under 60 s": full[IMPORT].seconds < 60,
        "Rates in under 5 s": all(run.seconds < 5 for run in rating),
        "Rates in under 1 GiB": all(run.peak_mib < 1024 for run in rating),
        "No slower than evalica, as a process": all(
            run.seconds <= full[PEER_FILE].seconds for run in rating
        ),
        "No slower than evalica, the fit alone": full[FIT].seconds <= full[PEER_FIT].seconds,
        f"Ten times the battles take at most ten times as long ({growth:.1f})": growth <= 10,
        f"Within 0.1 point of evalica ({gap:.5f})": gap < 0.1,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--battles", type=int, default=1_000_000)
    parser.add_argument("--models", type=int, default=500)
    parser.add_argument("--postgres", action="store_true", help="instead of SQLite")
    options = parser.parse_args()
    sizes, results = (options.battles // 10, options.battles), []
    with running_postgres() if options.postgres else nullcontext() as postgres:
        for size in sizes:
            with tempfile.TemporaryDirectory() as folder:
                url = postgres.new_database() if postgres else f"sqlite:///{folder}/registry.db"
                results.append(measure(Path(folder), url, size, options.models))
    tenth, full = results
    print(f"| | {sizes[0]:,} battles | {sizes[1]:,} battles |\n|---|---|---|")
    print(*(f"| {name} | {tenth[name]} | {full[name]} |" for name in full), "", sep="\n")
    verdicts = targets(tenth, full)
    print(*(f"{'met' if met else 'MISSED'}: {name}" for name, met in verdicts.items()), sep="\n")
    return 0 if all(verdicts.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
