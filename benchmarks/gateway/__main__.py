"""What a hop through the gateway costs, beside LiteLLM's proxy.

    python -m benchmarks.gateway [--seconds 3] [--without-litellm]

Both are one process in front of the same engine, which answers at once. Each request is a chat of
21 turns, all new. For a plain submission both pass it on. A formatted one is Corral's alone: it
writes the chat out with SmolLM2's template and counts its tokens, also where all but two turns have
been seen before, and where 61 turns must be truncated.

Latency is one client's median, less that of the same request straight to the engine. Throughput is
with 32 clients. Every reply is checked. The p99 is that of 8 clients, as the median of 5 rounds.
 The clients and the engine share the machine's cores.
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
from functools import cache
from pathlib import Path
from typing import NamedTuple

import aiohttp
import orjson
import uvloop

from benchmarks.gateway import proxies
from benchmarks.gateway.engine import SLOW, SLOW_WORDS, WORDS
from tests.standins.engine import REPLIES

CLIENTS, STREAMS, BYSTANDERS = 32, 1000, 8
MOST_DELAY, LEAST_RATE, MOST_MIB, MOST_SLOWDOWN = 0.07, 15, 500, 2
JSON = {"Content-Type": "application/json"}


class Chat(NamedTuple):
    route: str = "plain"
    turns: int = 21
    new_turns: int = 2000
    stream: bool = False
    wish: str = ""


COMPARED = {"plain": Chat(), "plain, streamed": Chat(stream=True)}
FORMATTED = {
    "formatted": Chat("formatted"),
    "formatted, seen": Chat("formatted", new_turns=2),
    "formatted, streamed": Chat("formatted", new_turns=2, stream=True),
    "formatted, truncated": Chat("formatted", turns=61, new_turns=2),
}
NUISANCES = {
    "2,000 messages, plain": Chat(turns=1999),
    "2,000 messages, formatted": Chat("formatted", turns=1999),
    "a slow template": Chat("slow-template"),
}

_numbers = itertools.count()


@cache
def body_of(chat):
    """Each @ becomes a number of its own for each request. Long chats have short turns."""
    lines, roles = itertools.cycle(REPLIES), itertools.cycle(("user", "assistant"))
    messages = [{"role": "system", "content": " ".join(REPLIES) + chat.wish}]
    for left in range(chat.turns, 0, -1):
        said = next(lines) if chat.turns > 100 else f"{next(lines)} {next(lines)}"
        messages.append({"role": next(roles), "content": said + " (@)" * (left <= chat.new_turns)})
    return json.dumps({"model": chat.route, "messages": messages, "stream": chat.stream}).encode()


async def ask(session, server, chat, expected=WORDS):
    """The seconds that it took."""
    body = body_of(chat).replace(b"@", b"%d" % next(_numbers))
    began_at = time.perf_counter()
    async with session.post(f"{server.url}/v1/chat/completions", data=body) as response:
        content = await response.read()
    seconds = time.perf_counter() - began_at
    if chat == NUISANCES["2,000 messages, plain"]:
        assert b"context_length_exceeded" in content, content
    else:
        assert response.ok and text_in(content, chat.stream) == "".join(expected).strip(), content
    return seconds


def text_in(content, stream):
    if not stream:
        return orjson.loads(content)["choices"][0]["message"]["content"].strip()
    *events, last = (line.removeprefix(b"data: ") for line in content.splitlines() if line)
    choices = [choice for event in events for choice in orjson.loads(event)["choices"]]
    return last == b"[DONE]" and "".join(it["delta"].get("content") or "" for it in choices).strip()


async def load(session, server, chat, clients, seconds):
    """The latencies in ms, the requests a second, and the server's CPU ms for each."""
    latencies, cpu_at_start, began_at = [], server.cpu_seconds(), time.monotonic()

    async def client():
        while time.monotonic() < began_at + seconds:
            latencies.append(await ask(session, server, chat))

    await asyncio.gather(*(client() for _ in range(clients)))
    rate = len(latencies) / (time.monotonic() - began_at)
    cpu_seconds = (server.cpu_seconds() - cpu_at_start) / len(latencies)
    return [each * 1000 for each in latencies], rate, cpu_seconds * 1000


async def slow_streams(session, server, engine):
    """How many were lost, the most that the engine had at once, and the peak memory."""
    streams = (
        ask(session, server, Chat(stream=True, wish=SLOW), SLOW_WORDS) for _ in range(STREAMS)
    )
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
    direct, _, _ = await load(session, engine, chat, 1, 0.3)
    through, _, _ = await load(session, server, chat, 1, seconds)
    _, rate, cpu_ms = await load(session, server, chat, CLIENTS, seconds)
    return statistics.median(through) - statistics.median(direct), rate, cpu_ms


async def slowdowns(session, server, others, seconds):
    """How many times its usual p99 a chat takes, while one more client sends each nuisance."""

    async def p99_beside(nuisance):
        loads = [load(session, server, others, BYSTANDERS, seconds / 3)]
        loads += [load(session, server, nuisance, 1, seconds / 3)] if nuisance else []
        (latencies, _, _), *_ = await asyncio.gather(*loads)
        return statistics.quantiles(latencies, n=100)[-1]

    for nuisance in NUISANCES.values():
        await ask(session, server, nuisance)
    rounds = [[await p99_beside(it) for it in (None, *NUISANCES.values())] for _ in range(5)]
    usual, *disturbed = map(statistics.median, zip(*rounds, strict=True))
    return {name: (usual, p99) for name, p99 in zip(NUISANCES, disturbed, strict=True)}


async def measure(engine, servers, seconds):
    """Prints the figures, and returns whether each target is met."""
    key, met = {"Authorization": f"Bearer {proxies.KEY}"}, {}
    connector = aiohttp.TCPConnector(limit=0, keepalive_timeout=2)  # LiteLLM closes after 5 s.
    async with aiohttp.ClientSession(headers=key | JSON, connector=connector) as session:
        print(
            "case                 proxy            added, median  requests a second  CPU a request"
        )
        for name, chat in (COMPARED | FORMATTED).items():
            figures = []
            for proxy in servers if name in COMPARED else ["Corral"]:
                figures.append(await hop(session, engine, servers[proxy], chat, seconds))
                print(
                    "{:20} {:16} {:10.2f} ms {:18.0f} {:11.2f} ms".format(name, proxy, *figures[-1])
                )
            if len(figures) == 2:
                delay, rate, _ = (ours / theirs for ours, theirs in zip(*figures, strict=True))
                met[f"{name}: latency {delay:.3f} x, at most {MOST_DELAY}"] = delay <= MOST_DELAY
                met[f"{name}: throughput {rate:.1f} x, at least {LEAST_RATE}"] = rate >= LEAST_RATE
        for others in (Chat(), Chat("formatted", new_turns=2)):
            for name, ms in (await slowdowns(session, servers["Corral"], others, seconds)).items():
                told = "{} chats' p99 beside {}: {:.1f} ms to {:.1f}".format(
                    others.route, name, *ms
                )
                met[f"{told}, at most {MOST_SLOWDOWN} x"] = ms[1] <= MOST_SLOWDOWN * ms[0]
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
        met = uvloop.run(measure(engine, servers, options.seconds))
    for target, is_met in met.items():
        print(f"{target}: {'met' if is_met else 'MISSED'}")
    return int(not all(met.values()))


if __name__ == "__main__":
    raise SystemExit(main())
