"""A real controller, gateway and registry, in front of engines that are processes of their own."""

import asyncio
import itertools
import json
import os
import random
import statistics
import subprocess
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import aiohttp
import httpx
import psutil
import sqlalchemy as sa

from corral.controller import scaling
from corral.engines.launch import LaunchSpec
from corral.registry.schema import servers
from corral.weights.staging import stage_model
from tests.daemons import CORRAL, TOKEN
from tests.deadlines import patiently
from tests.fleet import Fleet, no_secrets
from tests.programs import free_port, wait_until
from tests.rig import REAL, Rig, stand_in_launch

HELLO = [{"role": "user", "content": "Hello"}]


@contextmanager
def installation(**changes):
    """A `Fleet` of the real model's weights, whose gateway is at its `url`."""
    with ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "home"
        os.environ.update(CORRAL_HOME=str(home), CORRAL_API_TOKEN=TOKEN)
        rig = stack.enter_context(closing(Rig(home, lambda fixture: None)))
        rig.changes = changes
        plan = rig.plan(REAL)
        where = rig.settings.store, plan.owner.installation, plan.weights.digest
        stage_model(plan.submission, *where, lambda _: None)
        fleet, port = Fleet(rig, plan), free_port()
        gateway = subprocess.Popen([*CORRAL, "gateway", f"--port={port}"], stderr=subprocess.PIPE)
        stack.callback(gateway.wait)
        stack.callback(gateway.terminate)
        wait_until(lambda: b"The gateway is at" in gateway.stderr.readline())
        fleet.url = f"http://127.0.0.1:{port}"
        yield fleet


def slow_engine(seconds, says="Hello there."):
    return {"template": stand_in_launch(f"--latency-seconds={seconds}", "--says", says)}


def put_to_sleep(fleet, name):
    scaling.sleep(fleet.registry, fleet.registry.attempt(name), "bench", no_secrets, patiently())


def bound(fleet, name, least, most):
    scaling.claim_bounds(fleet.registry, fleet.registry.attempt(name), least, most, "bench")


def clients(fleet, *talkers):
    """Runs each, a coroutine function that is given `ask`. That returns the text or the status."""

    async def run():
        async def ask(model, **fields):
            body = {"model": model, "messages": HELLO, **fields}
            async with session.post(f"{fleet.url}/v1/chat/completions", json=body) as reply:
                answer = await reply.json()
                return answer["choices"][0]["message"]["content"] if reply.ok else reply.status

        key, unlimited = {"Authorization": f"Bearer {TOKEN}"}, aiohttp.TCPConnector(limit=0)
        async with aiohttp.ClientSession(headers=key, connector=unlimited) as session:
            return await asyncio.gather(*(talk(ask) for talk in talkers))

    return asyncio.run(run())


def wake(rounds=3):
    """A wake of the real model, beside the same command started by hand until it first answers."""
    with installation(local={"template": ""}) as fleet, fleet.controlled():
        name, woken, bare = fleet.launch(), [], []
        server = fleet.server(name)
        launch = LaunchSpec.parse(fleet.rig.cluster.render(server.plan))
        for _ in range(rounds):
            put_to_sleep(fleet, name)
            bare.append(bare_start_seconds(launch, server.address.model))
            began_at = time.monotonic()
            [text] = clients(fleet, lambda ask: ask(name, max_tokens=2))
            woken.append(time.monotonic() - began_at)
            assert isinstance(text, str), text
    ours, its = statistics.median(woken), statistics.median(bare)
    print(f"A wake takes {ours:.2f} s, and the engine alone {its:.2f} s. The target is 1 s more.")
    return ours <= its + 1


def bare_start_seconds(launch, model):
    def first_reply():
        listening = [it for it in psutil.Process(engine.pid).net_connections() if not it.raddr]
        url = listening and f"http://127.0.0.1:{listening[0].laddr.port}/v1/chat/completions"
        body = {"model": model, "messages": HELLO, "max_tokens": 2}
        return url and httpx.post(url, json=body, timeout=600, verify=False).raise_for_status()

    began_at, quiet = time.monotonic(), dict.fromkeys(("stdout", "stderr"), subprocess.DEVNULL)
    with subprocess.Popen(launch.command, env=os.environ | launch.environment, **quiet) as engine:
        try:
            wait_until(first_reply, pause_seconds=0.05)
            return time.monotonic() - began_at
        finally:
            engine.kill()


def crowded(seconds=60):
    """20 models in room for 4. Each says its own name, so a reply from another would show."""
    policy = {"idle_seconds": 10, "min_awake_seconds": 1, "requests_per_replica": 2}
    changes = {"gpu_budget": 4, "policy": {"scaling": policy | {"scale_down_seconds": 3}}}
    with installation(**changes) as fleet, fleet.controlled():
        names = [fleet.launch(local=slow_engine(0.2, f"I am {n}.")) for n in range(20)]
        bound(fleet, names[0], 1, 3)
        ends_at, draw, outcomes = time.monotonic() + seconds, random.Random(0), Counter()

        async def wander(ask):
            await asyncio.sleep(seconds / 4)  # Until then there is room for the first to grow.
            while time.monotonic() < ends_at:
                [n] = draw.choices(range(20), [1 / rank for rank in range(1, 21)])
                for _ in range(draw.randint(1, 5)):
                    outcomes[await ask(names[n]) == f"I am {n}."] += 1
                await asyncio.sleep(draw.expovariate(1 / 8))

        async def press(ask):
            while time.monotonic() < ends_at:
                outcomes[await ask(names[0]) == "I am 0."] += 1

        async def replace(_):
            await asyncio.sleep(seconds / 2)
            what = fleet.registry, fleet.server(names[0]), "bench", no_secrets, patiently()
            await asyncio.to_thread(scaling.restart, *what)

        clients(fleet, replace, *[wander] * 8, *[press] * 4)
        changed = Counter(kind for name in names for kind in fleet.history(name)[2:])
    print(f"20 models in room for 4: {outcomes[False]} of {outcomes.total()} failed.", changed)
    return not outcomes[False] and all(changed[it] for it in ("asleep", "scaled", "replacing"))


def surge():
    """From 4 clients to 40."""
    with installation(local=slow_engine(0.5)) as fleet, fleet.controlled():
        bound(fleet, name := fleet.launch(), 1, 4)
        rises_at, asked_at = time.monotonic() + 3, []

        async def talk(ask, wait_seconds=0):
            await asyncio.sleep(wait_seconds)
            while not asked_at:
                assert await ask(name) == "Hello there."

        async def watch(_):
            while fleet.server(name).replicas == 1:
                await asyncio.sleep(0.05)
            asked_at.append(time.monotonic())

        clients(fleet, watch, *[talk] * 4, *[lambda ask: talk(ask, 3)] * 36)
    seconds = asked_at[0] - rises_at
    print(f"More replicas are asked for {seconds:.2f} s after a tenfold rise. The target is 5 s.")
    return 0 < seconds <= 5


def affinity(conversations=1000, turns=6):
    """32 clients, as many as four replicas are meant for. Each replica says its process's id."""
    command = json.loads(stand_in_launch("--latency-seconds=0.15", "--says"))
    command["command"] = ["sh", "-c", 'exec "$@" $$', "sh", *command["command"]]
    with installation(local={"template": json.dumps(command)}) as fleet, fleet.controlled():
        bound(fleet, name := fleet.launch(), 4, 4)
        fleet.settled(name, replicas=4)
        time.sleep(1)
        users, talks = iter(range(conversations)), []

        async def talk(ask):
            for user in users:
                talks.append([await ask(name, user=str(user)) for _ in range(turns)])

        clients(fleet, *[talk] * 32)
    same = statistics.mean(a == b for each in talks for a, b in itertools.pairwise(each))
    loads = Counter(itertools.chain(*talks))
    most = max(loads.values()) / (loads.total() / 4)
    print(
        f"{same:.1%} of follow-ups reach the same replica. The busiest has {most:.2f} x the mean."
    )
    return len(loads) == 4 and same >= 0.9 and most <= 1.25


def idle_loop(count=1000, awake=8, seconds=30):
    """The CPU of this process, which runs only the controller."""
    with installation() as fleet:
        rig = fleet.rig
        for n in range(count - awake):
            rig.join_on_paper(rig.deploy_on_paper(share_servers=False), str(n))
        asleep = {"state": "asleep", "replicas": 0, "address": {"url": "", "model": ""}}
        rig.registry.database.write(servers.update().values(asleep))
        names = [fleet.launch() for _ in range(awake)]
        assert rig.registry.database.scalars(sa.select(sa.func.count(servers.c.id))) == [count]
        with fleet.controlled():
            for name in names:
                fleet.settled(name)
            before = time.process_time()
            time.sleep(seconds)
            share = (time.process_time() - before) / seconds
    print(f"The idle loop takes {share:.1%} of a core with {count} servers. The target is 2%.")
    return share <= 0.02
