"""How much latency the stress check's own client adds, with 64 requests in flight.

    python -m benchmarks.stress [--latency-seconds 0.5 2]

The server is a stand-in in another process that takes a fixed time, whatever its load. All that
is measured above that time counts as added, the stand-in's own overhead included. Replies are
64 tokens long, and best-of goes through a reward endpoint that answers at once.
"""

import argparse
import math
import multiprocessing
import time

from corral.basics.clock import Deadline
from corral.chat.formatted import FormattedResponder
from corral.chat.model import ServedModel
from corral.chat.prompter import Prompter
from corral.chat.reward import RemoteReward
from corral.chat.vocabulary import Vocabulary
from corral.checks.stress import REQUESTS_PER_CLIENT, LoadTest
from corral.checks.workload import Workload
from corral.engines.json_requests import Connection
from corral.engines.vllm.client import VllmClient
from corral.spec.settings.checks import StressPolicy
from corral.spec.settings.replies import GenerationParams, RewardPolicy
from corral.spec.submission import Submission
from tests.standins.engine import REPLIES, StandInEngine
from tests.standins.models import tiny_tokenizer
from tests.standins.scorer import StandInScorer

CLIENTS = 64
TARGET = 0.05


def serve(latency_seconds, pipe):
    words = " ".join(REPLIES).split()
    replies = [" ".join((words[start:] + words)[:64]) for start in range(8)]
    with (
        StandInEngine(replies=replies, latency_seconds=latency_seconds) as engine,
        StandInScorer() as scorer,
    ):
        pipe.send((engine.url, scorer.url))
        pipe.recv()


def measure(latency_seconds, best_of):
    # The tokenizer takes a token a byte, so this many make as long a text as 1,024 real ones.
    params = GenerationParams(best_of=best_of, max_input_tokens=4096)
    vocabulary = Vocabulary({"tokenizer.json": tiny_tokenizer().to_str().encode()})
    prompter = Prompter(Submission(model_repo="a/b", generation_params=params), vocabulary)
    prompts = Workload(prompter).prompts(CLIENTS * REQUESTS_PER_CLIENT)

    processes = multiprocessing.get_context("spawn")
    pipe, their_end = processes.Pipe()
    server = processes.Process(target=serve, args=(latency_seconds, their_end), daemon=True)
    server.start()
    engine_url, reward_url = pipe.recv()
    engine = VllmClient(Connection(engine_url), "model")
    reward = RemoteReward("reward", RewardPolicy(url=reward_url))
    with FormattedResponder(
        ServedModel(vocabulary, params, 8192), prompter, engine, 60, reward
    ) as responder:
        cpu_at_start = time.process_time()
        load_test = LoadTest(responder, StressPolicy(), Deadline(math.inf))
        level = load_test.measure_level(prompts, CLIENTS, latency_seconds)
        cpu_seconds = time.process_time() - cpu_at_start
    pipe.send("stop")
    server.join()
    return level, cpu_seconds / len(prompts)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--latency-seconds", type=float, nargs="+", default=[0.5, 1, 2])
    print(f"{CLIENTS} clients, {CLIENTS * REQUESTS_PER_CLIENT} requests a row")
    print("server  best_of  failed  median   added  p95      client CPU a request")
    missed = False
    for latency_seconds in parser.parse_args().latency_seconds:
        for best_of in (1, 8):
            level, cpu_seconds = measure(latency_seconds, best_of)
            added = level.p50_seconds / latency_seconds - 1
            missed |= added >= TARGET or level.failures > 0
            print(
                f"{latency_seconds:4g} s  {best_of:7}  {level.failures:6}  "
                f"{level.p50_seconds:.3f} s {added:6.1%}  {level.p95_seconds:.3f} s  "
                f"{cpu_seconds * 1000:.1f} ms"
            )
    print(f"Under {TARGET:.0%} added to the median: {'MISSED' if missed else 'met'}")
    return int(missed)


if __name__ == "__main__":
    raise SystemExit(main())
