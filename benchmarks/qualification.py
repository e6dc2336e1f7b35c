"""Whether qualifying refuses worse models and passes the others. Exits 1 if a target is missed.

    python -m benchmarks.qualification simulated [--trials 500]
    python -m benchmarks.qualification real [CASE...]

simulated: the real exam, on two models that are right or wrong by chance. Each task is as easy for
           both, and `disagreement` is the share on which two equal ones differ.
real:      deploys SmolLM2-135M-Instruct on `local`, and then each case, and runs `corral qualify`.
           Each case takes minutes. The first asks both models, and is timed against the first
           deploy, which has the default policy. The cases get a shorter load test, and servers
           of their own.
"""

import argparse
import json
import math
import os
import random
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from functools import partial
from pathlib import Path
from unittest.mock import patch

from corral.qualification import exam
from corral.qualification.builtin import builtin_tasks
from corral.qualification.paired import compare
from corral.qualification.report import Measure
from corral.spec.settings.policy import Policy
from tests.daemons import CORRAL, PrefectServer
from tests.rig import REAL, Rig

MOST_REFUSED, MOST_DEPLOYS = 0.05, 2
SIMULATED = [(0.05, 0), (0.1, 0), (0.2, 0), (0.1, 0.02), (0.1, 0.04), (0.1, 0.08), (0.1, 0.15)]
SAFETY_DISAGREEMENT = 0.1
SHORT = {"name": "short", "kind": "local", "policy": {"stress": {"requests": 1}}}


def trial(number, disagreement, drop):
    """Its verdict, and whether it needed all the tasks."""
    chance = random.Random(number)

    def results(items, disagreement, drop=0):
        outcomes = (False, True), (True, False), (True, True)
        weights = disagreement / 2 + drop, disagreement / 2, 1 - disagreement - drop
        return chance.choices(outcomes, weights, k=items)

    skills = {name: results(len(its), disagreement, drop) for name, its in builtin_tasks().items()}
    safe = results(exam.MORE_CONVERSATIONS, SAFETY_DISAGREEMENT)

    def tasks(pair, share, margin):
        asked = {name: its[: round(len(its) * share)] for name, its in skills.items()}
        parts = (compare(name, its, margin) for name, its in asked.items())
        whole = compare(
            "tasks", [it for its in asked.values() for it in its], margin, may_widen=False
        )
        return [whole, *(each.model_copy(update={"role": "skill"}) for each in parts)]

    with patch.multiple(
        exam,
        measure_tasks=tasks,
        measure_loss=lambda pair: Measure(name="loss", role="loss"),
        measure_safety=lambda pair, cases, _, margin: compare("safety", safe[: len(cases)], margin),
    ):
        measures = EXAM.measures(None, None)
    return exam.decide(measures)[0], measures[0].items == sum(map(len, skills.values()))


EXAM = exam.Exam.of(Policy(family_friendly={"samples": exam.FEWEST_CONVERSATIONS}))


def simulate(trials):
    is_met = True
    print(
        "| Disagreement | Drop | Pass | Inconclusive | Fail | Needs all tasks |\n"
        + "|---" * 6
        + "|"
    )
    for disagreement, drop in SIMULATED:
        verdicts, longer = zip(*(trial(n, disagreement, drop) for n in range(trials)), strict=True)
        shares = [verdicts.count(each) / trials for each in ("pass", "inconclusive", "fail")]
        cells = (f"{each:.1%}" for each in (disagreement, drop, *shares, sum(longer) / trials))
        print(f"| {' | '.join(cells)} |", flush=True)
        is_met &= bool(drop) or 1 - shares[0] < MOST_REFUSED
    print(
        f"Equal models that do not pass, under {MOST_REFUSED:.0%}: {'met' if is_met else 'MISSED'}"
    )
    return is_met


def damaged(how, *arguments):
    def make(folder):
        from huggingface_hub import snapshot_download

        from tests.standins import damage

        sound = snapshot_download(REAL, allow_patterns=["*.json", "*.safetensors", "merges.txt"])
        return [getattr(damage, how)(sound, folder, *arguments)]

    return make


CASES = {  # What to deploy, and whether it should pass.
    "same": (lambda _: [REAL], True),
    "fp8": (lambda _: [REAL, "--quantization", "fp8"], True),
    "mlp": (damaged("with_scaled", "mlp.down_proj", range(18, 23), 0.3), False),
    "360m": (lambda _: [REAL.replace("135M", "360M")], True),
    "attention": (damaged("with_scaled", "self_attn.o_proj", range(20, 25), 0.3), False),
}


def run(home, prefect_url, *arguments):
    """Its JSON document, and how long it took."""
    variables = {"CORRAL_HOME": str(home), "PREFECT_API_URL": prefect_url}
    command, began_at = [*CORRAL, *map(str, arguments), "--json"], time.monotonic()
    ended = subprocess.run(command, env=os.environ | variables, stdout=subprocess.PIPE)
    return json.loads(ended.stdout), time.monotonic() - began_at


def change_in(measure):
    if not measure["interval"]:
        return measure["verdict"]
    return "{:+.1%} ({:+.1%} to {:+.1%})".format(measure["change"], *measure["interval"])


def try_cases(corral, folder, names):
    stable, deploy_seconds = corral("deploy", REAL)
    (folder / "short.yaml").write_text(json.dumps(SHORT))
    is_met, ratio = True, math.inf
    print(f"The deploy took {deploy_seconds:.0f} s.")
    print("| Case | Verdict | Seconds | Tasks | Loss | Why |\n" + "|---" * 6 + "|")
    for name in names:
        make, should_pass = CASES[name]
        record, _ = corral("deploy", *make(folder / name), "--cluster", folder / "short.yaml")
        if record.get("status") != "deployed":
            print(f"| {name} | does not deploy | | | | {record['error']['message']} |", flush=True)
            is_met = False
            continue
        pair = record["submission_id"], "--against", stable["submission_id"]
        found, seconds = corral("qualify", *pair)
        changes = (change_in(it) for it in found["measures"] if it["name"] in ("tasks", "loss"))
        cells = name, found["verdict"], f"{seconds:.0f}", *changes, found["reason"]
        print(f"| {' | '.join(cells)} |", flush=True)
        is_met &= (found["verdict"] == "pass") == should_pass
        if name == names[0]:
            ratio = seconds / deploy_seconds
        corral("teardown", record["submission_id"])
    print(f"The verdicts: {'met' if is_met else 'MISSED'}")
    print(f"The first case took {ratio:.2f} deploys, against a target of {MOST_DEPLOYS}.")
    return is_met and ratio <= MOST_DEPLOYS


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("part", nargs="?", choices=["simulated", "real"], default="simulated")
    parser.add_argument("cases", nargs="*", help=", ".join(CASES))
    parser.add_argument("--trials", type=int, default=500)
    options = parser.parse_args()
    if options.part == "simulated":
        return int(not simulate(options.trials))
    with tempfile.TemporaryDirectory() as folder, closing(Rig(Path(folder) / "home")) as rig:
        os.environ.update(DO_NOT_TRACK="1", PREFECT_SERVER_ANALYTICS_ENABLED="false")
        prefect = PrefectServer(Path(folder) / "prefect")
        prefect.start()
        try:
            corral = partial(run, rig.home, prefect.url)
            return int(not try_cases(corral, Path(folder), options.cases or list(CASES)))
        finally:
            prefect.stop()


if __name__ == "__main__":
    sys.exit(main())
