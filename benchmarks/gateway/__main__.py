"""What a hop through the gateway costs, beside LiteLLM's proxy.

    python -m benchmarks.gateway [--seconds 3] [--without-litellm]

Both are one process in front of the same engine, which answers at once. Each request is a chat of
21 turns whose last two are new, as in a conversation that goes on. Corral formats it with SmolLM2's
chat template and counts its tokens; LiteLLM only passes it on. Two harder cases are Corral's alone:
a chat of 61 turns, which it truncates, and one of which it has seen no turn before.

Latency is one client's median, less that of the same request straight to the engine. Throughput is
with 32 clients. Every reply is checked. The clients and the engine share the machine's cores.
"""

import argparse
import asyncio
import itertools
import json
import resource
import statistics
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import aiohttp

from benchmarks.gateway import proxies
from benchmarks.gateway.engine import SLOW, SLOW_WORDS, WORDS
from tests.standins.engine import REPLIES

CLIENTS, STREAMS = 32, 1000
MOST_DELAY, LEAST_RATE, MOST_MIB = 0.25, 6, 500


class Chat(NamedTuple):
    turns: int = 21
    new_turns: int = 2
    stream: bool = False


COMPARED = {"whole": Chat(), "streamed": Chat(stream=True)}
HARDER = {"truncated": Chat(turns=61), "all new": Chat(new_turns=21)}

_numbers = itertools.count()


async def ask(session, server, chat, wish="", expected=WORDS):
    """The seconds that it took."""
    lines, roles = itertools.cycle(REPLIES), itertools.cycle(("user", "assistant"))
    marks = [""] * (chat.turns - chat.new_turns)
    marks += [f" ({next(_numbers)})" for _ in range(chat.new_turns)]
    messages = [
        {"role": "system", "content": " ".join(REPLIES) + wish},
        *({"role": next(roles), "content": f"{next(lines)} {next(lines)}{it}"} for it in marks),
    ]
    stream = chat.stream
    body = {"model": proxies.ROUTE, "messages": messages, "stream": stream}
    began_at = time.perf_counter()
    async with session.post(f"{server.url}/v1/chat/completions", json=body) as response:
        content = await response.text()
    seconds = time.perf_counter() - began_at
    assert response.status == 200 and text_in(content, stream) == "".join(expected).strip(), content
    return seconds


def text_in(content, stream):
    if not stream:
        return json.loads(content)["choices"][0]["message"]["content"].strip()
    *events, last = (line.removeprefix("data: ") for line in content.splitlines() if line)
    choices = [choice for event in events for choice in json.loads(event)["choices"]]
    return last == "[DONE]" and "".join(it["delta"].get("content") or "" for it in choices).strip()


async def load(session, server, chat, clients, seconds):
    """The median latency in ms, the requests a second, and the server's CPU ms for each."""
    latencies, cpu_at_start, began_at = [], server.cpu_seconds(), time.monotonic()

    async def client():
        while time.monotonic() < began_at + seconds:
            latencies.append(await ask(session, server, chat))

    await asyncio.gather(*(client() for _ in range(clients)))
    rate = len(latencies) / (time.monotonic() - began_at)
    cpu_seconds = (server.cpu_seconds() - cpu_at_start) / len(latencies)
    return statistics.median(latencies) * 1000, rate, cpu_seconds * 1000


async def slow_streams(session, server, engine):
    """How many were lost, the most that the engine had at once, and the peak memory."""
    streams = (ask(session, server, Chat(stream=True), SLOW, SLOW_WORDS) for _ in range(STREAMS))
    all_ended, peak_mib = asyncio.gather(*streams, return_exceptions=True), 0
    while not all_ended.done():
        peak_mib = max(peak_mib, server.memory_mib())
        await asyncio.wait([all_ended], timeout=0.5)
    async with session.get(f"{engine.url}/most-open") as response:
        at_once = await response.json()
    return sum(isinstance(each, Exception) for each in all_ended.result()), at_once, peak_mib


async def hop(session, engine, server, chat, seconds):
    """The added median latency, the requests a second, and the CPU that each takes."""
    for _ in range(10):
        await ask(session, server, chat)
    direct_ms, _, _ = await load(session, engine, chat, 1, 0.3)
    median_ms, _, _ = await load(session, server, chat, 1, seconds)
    _, rate, cpu_ms = await load(session, server, chat, CLIENTS, seconds)
    return median_ms - direct_ms, rate, cpu_ms


async def measure(engine, servers, seconds):
    """Prints the figures, and returns whether each target is met."""
    key, met = {"Authorization": f"Bearer {proxies.KEY}"}, {}
    connector = aiohttp.TCPConnector(limit=0, keepalive_timeout=2)  # LiteLLM closes after 5 s.
    async with aiohttp.ClientSession(headers=key, connector=connector) as session:
        print("case       proxy            added, median  requests a second  CPU a request")
        for name, chat in (COMPARED | HARDER).items():
            figures = []
            for proxy in servers if name in COMPARED else ["Corral"]:
                figures.append(await hop(session, engine, servers[proxy], chat, seconds))
                print(
                    "{:10} {:16} {:10.1f} ms {:18.0f} {:11.1f} ms".format(name, proxy, *figures[-1])
                )
            if len(figures) == 2:
                delay, rate, _ = (ours / theirs for ours, theirs in zip(*figures, strict=True))
                met[f"{name}: latency {delay:.2f} x, at most {MOST_DELAY}"] = delay <= MOST_DELAY
                met[f"{name}: throughput {rate:.1f} x, at least {LEAST_RATE}"] = rate >= LEAST_RATE
        lost, at_once, mib = await slow_streams(session, servers["Corral"], engine)
    outcome = f"{STREAMS:,} slow streams: {at_once:,} at once, {lost} lost, {mib:.0f} MiB"
    return met | {outcome: (lost, at_once) == (0, STREAMS) and mib < MOST_MIB}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seconds", type=float, default=3, help="of each measurement")
    parser.add_argument("--without-litellm", action="store_true")
    options = parser.parse_args()
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        engine = stack.enter_context(proxies.engine())
        servers = {"Corral": stack.enter_context(proxies.corral(folder, engine.url, STREAMS))}
        if not options.without_litellm:
            peer = stack.enter_context(proxies.litellm(folder, engine.url))
            servers[f"LiteLLM {proxies.litellm_version()}"] = peer
        met = asyncio.run(measure(engine, servers, options.seconds))
    for target, is_met in met.items():
        print(f"{target}: {'met' if is_met else 'MISSED'}")
    return int(not all(met.values()))


if __name__ == "__main__":
    raise SystemExit(main())
