"""Questions to the pinned vLLM's own code. `python -m tests.vllm.asking` renews Corral's lists."""

import json
import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

from tests.programs import ROOT
from tests.vllm import environment

SUPPORT_FILE = ROOT / "corral" / "engines" / "vllm" / "support.json"


@contextmanager
def asking_vllm():
    """Yields `ask(question, subject)`, where a question is a function of probe.py."""
    environment.build()
    variables = {
        "PYTHONPATH": str(environment.OFFICIAL),
        "VLLM_TARGET_DEVICE": "cpu",
        "VLLM_NO_USAGE_STATS": "1",
        "HF_HUB_OFFLINE": "1",
    }
    command = [environment.PYTHON, Path(__file__).with_name("probe.py")]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=os.environ | variables, **pipes) as probe:

        def ask(question, subject=None):
            print(json.dumps([question, subject]), file=probe.stdin, flush=True)
            line = next(line for line in probe.stdout if line.startswith("answer "))
            return json.loads(line.removeprefix("answer "))

        yield ask


if __name__ == "__main__":
    with asking_vllm() as ask:
        support = ask("list_support")
    if "error" in support:
        raise SystemExit(support["error"])
    SUPPORT_FILE.write_text(json.dumps(support, indent=1) + "\n")
