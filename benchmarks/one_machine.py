"""The real model on a real vLLM, on the CPU: `python -m benchmarks.one_machine`.

Tokens a second are those of 16 streams of 64 tokens, through the gateway and straight to the
engine by turns, as medians. A reboot is the death of every process. The engine's own start is
that of its command run by hand, until its first reply. Exits 1 if a target is missed.
"""

import asyncio
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress

import aiohttp

from benchmarks.scaling.live import HELLO, installation
from corral.engines.launch import LaunchSpec
from corral.routing.service import RouteService
from tests.daemons import TOKEN, Up
from tests.programs import wait_until
from tests.vllm import environment

STREAMS, TOKENS, ROUNDS = 16, 64, 5


async def tokens_a_second(url, model, streams=STREAMS, tokens=TOKENS):
    async def stream():
        async with session.post(f"{base}/v1/chat/completions", json=body) as reply:
            assert b'"length"' in await reply.read(), reply.status

    socket = url.startswith("unix:") and aiohttp.UnixConnector(url.removeprefix("unix:"))
    base, key = "http://localhost" if socket else url, {"Authorization": f"Bearer {TOKEN}"}
    body = {"model": model, "messages": HELLO, "max_tokens": tokens, "temperature": 0}
    body |= {"stream": True, "ignore_eos": True}
    async with aiohttp.ClientSession(connector=socket or None, headers=key) as session:
        began_at = time.monotonic()
        await asyncio.gather(*(stream() for _ in range(streams)))
        return streams * tokens / (time.monotonic() - began_at)


def answers(url, model):
    with suppress(aiohttp.ClientError, AssertionError):
        return asyncio.run(tokens_a_second(url, model, 1, 2))
    return False


def own_start_seconds(launch, model):
    quiet = dict.fromkeys(("stdout", "stderr"), subprocess.DEVNULL)
    with tempfile.TemporaryDirectory() as folder:
        options = {"cwd": folder, "env": os.environ | launch.environment, "start_new_session": True}
        began_at = time.monotonic()
        with subprocess.Popen(launch.command, **options, **quiet) as engine:
            try:
                wait_until(lambda: answers(f"unix:{folder}/sock", model), 1800, 0.25)
                return time.monotonic() - began_at
            finally:
                os.killpg(engine.pid, signal.SIGKILL)


def main():
    environment.build()
    with installation(local=environment.ON_THIS_MACHINE) as fleet:
        rig, name = fleet.rig, fleet.launch()
        RouteService(rig.registry).promote(name, "story", "bench", "", now=True)
        server = fleet.server(name)
        ways = (server.address.url, server.address.model), (fleet.url, "story")
        rates = [[asyncio.run(tokens_a_second(*way)) for way in ways] for _ in range(ROUNDS + 1)]
        straight, through = map(statistics.median, zip(*rates[1:], strict=True))
        ratio = through / straight
        print(f"{through:.1f} tokens a second, and {straight:.1f} straight: {ratio:.3f} x of 0.95.")

        rig.kill_processes()
        own = own_start_seconds(LaunchSpec.parse(rig.cluster.render(server.plan)), ways[0][1])
        (rig.home / "api-token").write_text(TOKEN)
        up, began_at = Up(rig.home), time.monotonic()
        up.start()
        try:
            wait_until(lambda: answers(str(up.api.base_url).rstrip("/"), "story"), 1800, 0.25)
            seconds = time.monotonic() - began_at
        finally:
            up.stop()
        print(f"From `corral up` to a reply {seconds:.1f} s, and the engine alone {own:.1f} s.")
    return ratio < 0.95 or seconds > own + 15


if __name__ == "__main__":
    sys.exit(main())
