"""How likely a model finds a text: from its server, or else from its weights on this machine."""

import json
import math
import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Sequence
from pathlib import Path

from corral.basics.clock import Deadline
from corral.basics.json_bytes import Json
from corral.basics.loop import blocking
from corral.basics.redaction import redact, without_secrets
from corral.basics.values import Value
from corral.chat.responder import Responder
from corral.clusters.local.cards import main_memory
from corral.engines.engine import COMPLETIONS_PATH
from corral.engines.hardware_needs import PROCESS_BYTES
from corral.engines.transformers import scoring
from corral.qualification.task import Answer
from corral.registry.attempt import Attempt
from corral.weights.stored import StoredSet

_FIELDS = {"echo": True, "logprobs": 1, "max_tokens": 1, "temperature": 0}
_one_model_in_memory = threading.Lock()


class Passage(Value):
    """A text to score, with no chat template."""

    context: str
    text: str


def server_can_score(responder: Responder) -> bool:
    return not responder.engine.ignores(_FIELDS)


def score_on_server(responder: Responder, passage: Passage) -> Answer:
    documents: list[Json] = []

    async def keep(more: list[Json]) -> None:
        documents.extend(more)

    whole, count = passage.context + passage.text, responder.model.vocabulary.count_bare
    asked = {"prompt": whole, **_FIELDS}
    end = blocking(responder.relay.send(COMPLETIONS_PATH, asked, keep)).input_tokens
    # The first token of all has no probability, and a space goes with the word after it.
    start = max(1, end - count(whole) + count(passage.context.rstrip(" ")))
    if not (scored := documents[0]["choices"][0].get("logprobs")):
        return Answer(refusal="its server gave no log-probabilities")
    own, tops = scored["token_logprobs"][start:end], scored["top_logprobs"][start:end]
    return _scored(sum(own), own == [max(each.values()) for each in tops])


def score_from_weights(
    attempt: Attempt, passages: Sequence[Passage], deadline: Deadline
) -> list[Answer]:
    """For a model that `transformers serve` has. If that cannot be done, each answer says why."""
    assert attempt.plan
    local = (settings := attempt.initial_settings.settings).local
    if local.template:
        return [Answer(refusal="its server gives no log-probabilities")] * len(passages)
    request = {
        "folder": str(StoredSet.of(attempt.plan, settings).local_path),
        "dtype": local.dtype,
        "trust_remote_code": attempt.plan.checkpoint.needs_remote_code,
        "passages": [(each.context, each.text) for each in passages],
    }
    value_bytes = 4 if local.dtype == "float32" else 2
    needed_bytes = attempt.plan.checkpoint.num_parameters * value_bytes + PROCESS_BYTES
    with _one_model_in_memory, tempfile.TemporaryDirectory() as folder:
        if needed_bytes > main_memory(()).free_bytes(0):
            return [Answer(refusal="no memory is free for a second copy")] * len(passages)
        asked, scores, log = (Path(folder, name) for name in ("request", "scores", "log"))
        asked.write_text(json.dumps(request))
        if _run_scorer([asked, scores], local.threads, log, deadline):
            why = log.read_text(errors="replace").strip().rpartition("\n")[2]
            return [Answer(refusal=f"scoring failed: {redact(why)[:200]}")] * len(passages)
        return [_scored(*each) for each in json.loads(scores.read_text())]


def _run_scorer(arguments: list[Path], threads: int, log: Path, deadline: Deadline) -> int:
    own = {"OMP_NUM_THREADS": str(threads), "HF_HUB_OFFLINE": "1"}
    command, environment = [sys.executable, "-m", scoring.__name__], without_secrets(os.environ)
    with (
        log.open("wb") as output,
        subprocess.Popen(
            [*command, *arguments], env=environment | own, stdout=output, stderr=output
        ) as process,
    ):
        try:
            while process.poll() is None:
                deadline.sleep(0.1, "a model's weights to score some text")
        finally:
            process.kill()
    return process.returncode


def _scored(log_probability: float, is_likeliest: bool) -> Answer:
    if not math.isfinite(log_probability):
        return Answer(refusal="a log-probability was not a number")
    return Answer(log_probability=log_probability, is_likeliest=is_likeliest)
