"""Live adapters of the real model on a real vLLM, on the CPU: `python -m benchmarks.adapters`.

The timed deploys go through `corral up` and its idle worker, with the adapters in folders. The
hundred are planned, staged and joined as a deploy does it, but are not checked. Each has random
weights, and so a greedy text of its own, which it must repeat under mixed traffic. Exits 1 if a
target is missed.
"""

import asyncio
import os
import random
import statistics
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path
from types import SimpleNamespace

from huggingface_hub import snapshot_download

from benchmarks.one_machine import tokens_a_second
from benchmarks.scaling.live import clients
from corral.preflight.planning import make_plan
from corral.sources.factory import Sources
from corral.weights.staging import stage
from tests.daemons import TOKEN, Up
from tests.programs import wait_until
from tests.rig import REAL, Rig
from tests.standins.adapters import lora, write_adapter
from tests.vllm import environment

ADAPTERS, CLIENTS, REQUESTS_EACH, ROUNDS = 100, 16, 12, 3
LAYERS, WIDTH = 30, 576
POLICY = {"stress": {"min_sanity": 0, "requests": 1}}


def random_adapter(folder, base, seed, alpha):
    tensors = {}
    for layer in range(LAYERS):
        module = f"model.layers.{layer}.self_attn.o_proj"
        tensors |= lora(module, 8, WIDTH, WIDTH, seed=(seed, layer))
    return write_adapter(folder / f"tuned-{seed}", base, tensors, r=8, lora_alpha=alpha)


def deploy(up, rig, *arguments):
    """Its record, once it is scored, and the seconds from its submission to its stress check."""
    options = "--cluster=test", "--no-wait", "--set=max_output_tokens=4"
    name = up.corral("deploy", *arguments, *options)["submission_id"]

    def scored():
        record = rig.registry.record(name)
        assert not record.error, record.error
        return record.evaluation_has_ended and record

    record = wait_until(scored, 1800, 1)
    time.sleep(4)  # For the worker to become idle.
    [checked_at] = (it.started_at for it in record.stages if it.name == "StressChecker")
    return record, (checked_at - record.timestamp).total_seconds()


def join(rig, folder, server):
    attempt = rig.registry.attempt(
        rig.submit(str(folder), local=dict(server.snapshot.settings.local))
    )
    settings = attempt.initial_settings.settings
    plan = make_plan(attempt.submission, settings, attempt.owner, served=[server.plan])
    rig.registry.save_plan(plan, stage(plan.weights, rig.weights(plan), Sources.of(settings)).uri)
    rig.registry.servers.join(attempt, plan)
    rig.lifecycle.mark_deployed(attempt.owner)
    return attempt.owner.submission_id


def stored_bytes(rig):
    return sum({(it := Path(path).stat()).st_ino: it.st_size for path in rig.stored()}.values())


def compare_servers(ready, plain):
    """The base's server, which has slots for adapters, and the merge's, which has none."""
    ways = [(each.endpoint, each.served_model_name) for each in (ready, plain)]
    rates = [[asyncio.run(tokens_a_second(*way, 8, 16)) for way in ways] for _ in range(ROUNDS + 1)]
    ours, its = map(statistics.median, zip(*rates[1:], strict=True))
    starts = [it.seconds for each in (ready, plain) for it in each.stages if "Deployer" in it.name]
    print(
        f"A base that is ready for adapters writes {ours:.1f} tokens a second, against {its:.1f}: "
        f"{ours / its:.2f} x. It starts in {starts[0]:.1f} s, against {starts[1]:.1f} s."
    )


def mixed_traffic(up, rig, names):
    gateway, greedy = SimpleNamespace(url=str(up.api.base_url).rstrip("/")), {"temperature": 0}
    greedy["max_tokens"] = 4

    async def one_by_one(ask):
        return {name: await ask(name, **greedy) for name in names}

    async def wander(ask):
        drawn = draw.choices(names, k=REQUESTS_EACH)
        return [(name, await ask(name, **greedy)) for name in drawn]

    [alone], draw = clients(gateway, one_by_one), random.Random(0)
    answers = [each for some in clients(gateway, *[wander] * CLIENTS) for each in some]
    failed = sum(not isinstance(text, str) for _, text in [*answers, *alone.items()])
    wrong = sum(text != alone[name] for name, text in answers)
    servers = len({rig.registry.attempt(name).server_id for name in names})
    print(
        f"{len(names)} adapters with {len(set(alone.values()))} different texts, on {servers} "
        f"server: of {len(answers)} mixed requests, {failed} failed and {wrong} were misdirected."
    )
    return (servers, failed, wrong) == (1, 0, 0)


def main():
    environment.build()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        base = folder / "base"
        snapshot_download(REAL, local_dir=base, allow_patterns=["*.json", "model.safetensors"])
        os.environ["CORRAL_HOME"] = str(home := folder / "home")
        home.mkdir()
        rig = stack.enter_context(closing(Rig(home, lambda fixture: None)))
        rig.changes = {"local": environment.ON_THIS_MACHINE, "policy": POLICY}
        (home / "api-token").write_text(TOKEN)
        (up := Up(home)).start()
        stack.callback(up.stop)
        up.corral("configure", rig.cluster_file())

        mild = [random_adapter(folder, base, ADAPTERS + n, alpha=8) for n in range(ROUNDS + 2)]
        first, _ = deploy(up, rig, mild.pop())
        server = rig.registry.servers.get(first.server_id)
        before, own = stored_bytes(rig), sum(it.stat().st_size for it in mild[0].iterdir())
        live = statistics.median(deploy(up, rig, each)[1] for each in mild[:ROUNDS])
        stored = (stored_bytes(rig) - before) / ROUNDS
        print(f"Stored for each adapter: {stored:,.0f} bytes, and its own files have {own:,}.")
        print(f"From a submission to its stress check: {live:.2f} s. The target is 3 s.")
        plain, merged = deploy(up, rig, mild[-1], "--merge")
        print(f"Merged, that takes {merged:.1f} s: {live / merged:.3f} x. The target is 0.2 x.")
        compare_servers(first.replace(served_model_name=server.served_model_name), plain)
        up.corral("teardown", plain.submission_id)

        wild = (random_adapter(folder, base, n, alpha=4096) for n in range(ADAPTERS))
        is_right = mixed_traffic(up, rig, [join(rig, each, server) for each in wild])
    return not (is_right and stored < 1.01 * own and live <= min(3, 0.2 * merged))


if __name__ == "__main__":
    sys.exit(main())
