"""What one caller's refused requests cost the others.

    python -m benchmarks.refusals [--seconds 1] [--only PATTERN]

Eight clients chat through a real `corral api`, with an engine that answers at once. Their p99 is
measured alone, and then while a developer with no limit of their own sends one kind of bad request
on several connections, each up to five times a second. Both are medians of five rounds. The API's
CPU time is measured with nobody chatting. Every status is checked. Exits 1 if the target is missed.
"""

import argparse
import asyncio
import json
import os
import re
import statistics
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import aiohttp
import psutil
import uvloop

from benchmarks.gateway import proxies
from tests.daemons import Api, PrefectServer
from tests.rig import Rig
from tests.standins.models import tiny_model

BYSTANDERS, ROUNDS, MOST_SLOWDOWN = 8, 5, 2
CHAT, SUBMIT = "/v1/chat/completions", "/models/submit"
HELLO = {"model": "story", "messages": [{"role": "user", "content": "Hello"}]}


class Bad(NamedTuple):
    status: int
    path: str
    body: object = None
    connections: int = 4
    has_token: bool = True


def bad_requests(own):
    def keys(count):
        return {f"model_rep{number}": 0 for number in range(count)}

    tool = {"type": "function", "function": {"name": "f", "parameters": {"a": [{}] * 24_000}}}
    late = [*HELLO["messages"] * 1999, {"role": "user", "content": 7}]
    return {
        "a stop of 500,000 integers": Bad(413, CHAT, HELLO | {"stop": [0] * 500_000}),
        "a stop of 49,000 integers": Bad(400, CHAT, HELLO | {"stop": [0] * 49_000}),
        "340,000 empty messages": Bad(413, CHAT, HELLO | {"messages": [{}] * 340_000}),
        "2,000 messages, the last wrong": Bad(400, CHAT, HELLO | {"messages": late}),
        "a huge tool for an unknown model": Bad(404, CHAT, HELLO | {"model": "x", "tools": [tool]}),
        "199,000 wrong token ids": Bad(400, "/v1/completions", {"prompt": [-1] * 199_000}),
        "1 MiB with no token": Bad(401, CHAT, {"stop": [0] * 500_000}, has_token=False),
        "a battle of 1,300 empty turns": Bad(422, "/battles", {"chat_history": [{}] * 1300}),
        "a battle with one model": Bad(409, "/battles", {}),
        "a vote on no battle": Bad(404, "/battles/none/vote", {"winner": "a"}),
        "a chat with 9,000 unknown keys": Bad(422, f"/models/{own}/chat", keys(9000)),
        "a submit with 990 unknown keys": Bad(422, SUBMIT, keys(990)),
        "a submit to an unknown cluster": Bad(422, SUBMIT, {"model_repo": "a/b", "cluster": "x"}),
        "50 submits over quota": Bad(429, SUBMIT, {"model_repo": "a/b", "cluster": "test"}, 50),
        "a query of 900 wrong values": Bad(422, "/models?" + "status=x&" * 900),
        "a redeploy of a deployed model": Bad(409, f"/models/{own}/redeploy", {}),
        "an unknown submission": Bad(404, "/models/none_00000_v1"),
    }


def start(stack, folder):
    """The API, an app's token, a developer's who is at their quota, and that one's model."""
    os.environ.update(CORRAL_HOME=str(folder / "home"), PREFECT_HOME=str(folder))
    os.environ["PREFECT_SERVER_ANALYTICS_ENABLED"] = "false"
    (prefect := PrefectServer(folder)).start()
    stack.callback(prefect.stop)
    os.environ["PREFECT_API_URL"] = prefect.url
    engine = stack.enter_context(proxies.engine())
    rig = Rig(folder / "home", need=lambda fixture: None)
    rig.changes = {"policy": {"quotas": [{"name": "dana", "max_per_day": 1}]}}
    rig.save_blocks()
    rig.adopt_policy()
    model = {"model_repo": str(tiny_model(folder / "model")), "developer_uid": "dana"}
    own = proxies.deploy_on(rig, engine.url, model, "story")
    app, developer = (
        rig.registry.tokens.create(name, role, "benchmark").token
        for name, role in (("shop", "app"), ("dana", "developer"))
    )
    stack.callback((api := Api(rig.environment)).kill)
    server = proxies.Server(str(api.client.base_url), psutil.Process(api.process.pid))
    return server, app, developer, own


async def p99_ms(session, seconds):
    latencies, ends_at = [], time.monotonic() + seconds

    async def chat():
        while (began_at := time.monotonic()) < ends_at:
            async with session.post(CHAT, json=HELLO) as response:
                assert b'"choices"' in await response.read(), response.status
            latencies.append(1000 * (time.monotonic() - began_at))

    await asyncio.gather(*(chat() for _ in range(BYSTANDERS)))
    return statistics.quantiles(latencies, n=100, method="inclusive")[-1]


async def pester(session, token, bad, body, seconds):
    """How many were refused."""
    statuses, ends_at = [], time.monotonic() + seconds
    method = "GET" if bad.body is None else "POST"
    headers = {"Authorization": f"Bearer {token * bad.has_token}".strip()}

    async def send():
        while (began_at := time.monotonic()) < ends_at:
            async with session.request(method, bad.path, data=body, headers=headers) as response:
                content = await response.read()
            assert response.status in (bad.status, 429), (bad.path[:50], content[:500])
            statuses.append(response.status)
            await asyncio.sleep(began_at + 0.2 - time.monotonic())

    await asyncio.gather(*(send() for _ in range(bad.connections)))
    assert bad.status in statuses
    return len(statuses)


async def measure(server, app, developer, cases, seconds):
    headers, missed = {"Authorization": f"Bearer {app}", "Content-Type": "application/json"}, 0
    async with aiohttp.ClientSession(server.url, headers=headers) as session:
        await p99_ms(session, seconds)
        print("| Refused | CPU each | Of a core | Others' p99 |\n|---|---|---|---|")
        for name, bad in cases.items():
            text = json.dumps(bad.body, separators=(",", ":"))
            asked = session, developer, bad, None if bad.body is None else text.encode()
            await pester(*asked, 0.1)
            cpu_at_start, began_at = server.cpu_seconds(), time.monotonic()
            count = await pester(*asked, 2 * seconds)
            cpu = server.cpu_seconds() - cpu_at_start
            share, rounds = cpu / (time.monotonic() - began_at), []
            for _ in range(ROUNDS):
                alone = await p99_ms(session, seconds)
                beside, _ = await asyncio.gather(p99_ms(session, seconds), pester(*asked, seconds))
                rounds.append((alone, beside))
            alone, beside = map(statistics.median, zip(*rounds, strict=True))
            missed += (is_missed := beside > MOST_SLOWDOWN * alone)
            print(
                f"| {name} | {1000 * cpu / count:.1f} ms | {share:.0%} | {alone:.1f} to "
                f"{beside:.1f} ms, {beside / alone:.1f} x{', MISSED' * is_missed} |",
                flush=True,
            )
    return int(missed > 0)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seconds", type=float, default=1, help="of each measurement")
    parser.add_argument("--only", default="", help="the requests whose name matches this")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        *setting, own = start(stack, Path(folder))
        cases = {
            name: bad for name, bad in bad_requests(own).items() if re.search(options.only, name)
        }
        return uvloop.run(measure(*setting, cases, options.seconds))


if __name__ == "__main__":
    sys.exit(main())
