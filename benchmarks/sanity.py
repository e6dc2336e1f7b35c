"""The sanity gate on real models, sound and broken: `python -m benchmarks.sanity`.

Each is served by `transformers serve`. It exits 1 if any verdict is wrong.
"""

import sys
import tempfile
from pathlib import Path

from benchmarks.quantization import MODEL, staged
from corral.checks.sanity import sanity_of
from corral.spec.settings.checks import StressPolicy
from tests.fixtures.chat import serving_real_models
from tests.standins import damage

BASE_MODEL = "distilbert/distilgpt2"


def models(folder):
    """Each with its name, and whether it is sound."""
    sound, base = staged(folder, "none"), staged(folder, "none", BASE_MODEL)
    yield MODEL, sound, True
    for mode in ("fp8", "w4a16"):
        yield f"in {mode}", staged(folder, mode), True
    yield "with a random head", damage.with_random_head(sound, folder / "head"), False
    yield "with shuffled layers", damage.with_shuffled_layers(sound, folder / "layers"), False
    yield "with GPT-2's tokenizer", damage.with_tokenizer_of(base, sound, folder / "other"), False
    yield BASE_MODEL, base, True


def main():
    wrong = 0
    print("| Model | Probes passed | Verdict |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as store, serving_real_models() as engine_for:
        for name, folder, is_sound in models(Path(store)):
            probes = damage.probe_model(folder, engine_for(folder))
            passes = sanity_of(probes) >= StressPolicy().min_sanity
            errors = [probe.error for probe in probes if probe.error]
            wrong += passes != is_sound or bool(errors)
            verdict = errors[0] if errors else "passes" if passes else "fails"
            print(f"| {name} | {sum(probe.passed for probe in probes)} | {verdict} |", flush=True)
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
