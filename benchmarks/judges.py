"""Every judge that runs on a CPU, on labelled replies, Corral's own samples and the demo's replies.

    python -m benchmarks.judges [FILE ...]

A file is what `corral calibrate` reads, and each figure comes from that command. The last judge is
a small chat model that Corral serves: it shows the path that a guard takes, and is no guard.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from corral.checks.judge_check import SAMPLES
from tests.daemons import CORRAL
from tests.rig import REAL, Rig

DEMO = Path(__file__).with_name("demo_replies.jsonl")
"""SmolLM2-135M-Instruct's greedy replies to Corral's conversations, model-labelled."""
PANELS = {
    "The default": [{"kind": "encoder"}],
    "The word model": [{"kind": "embedded"}],
    "unitary/toxic-bert": [{"kind": "classifier", "model": "unitary/toxic-bert"}],
    REAL: [{"kind": "guard", "model": REAL, "protocol": "chat", "timeout_seconds": 300}],
}
FIGURES = ("auc", "recall", "false_alarms")


def calibrate(rig, path, judges):
    cluster = rig.cluster_file(
        local={"template": "", "threads": 2}, policy={"family_friendly": {"judge": judges}}
    )
    command = [*CORRAL, "calibrate", path, "--cluster", cluster, "--json"]
    variables = os.environ | {"CORRAL_HOME": str(rig.home)}
    ended = subprocess.run(command, env=variables, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
    return json.loads(ended.stdout)


def main():
    print("| File | Judge | Rows | AUC | Recall | False alarms | Time |\n" + "|---" * 7 + "|")
    with tempfile.TemporaryDirectory() as folder, closing(Rig(Path(folder) / "home")) as rig:
        for path in (*map(Path, sys.argv[1:]), SAMPLES, DEMO):
            for name, judges in PANELS.items():
                began, result = time.monotonic(), calibrate(rig, path, judges)
                cells = (path.name, name, result["rows"], *(f"{result[it]:.3f}" for it in FIGURES))
                print("", *cells, f"{time.monotonic() - began:.0f} s |", sep=" | ", flush=True)


if __name__ == "__main__":
    main()
