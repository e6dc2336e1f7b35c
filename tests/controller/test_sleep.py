"""Servers sleep, and requests wake them. The engines are stand-ins, in processes of their own."""

import asyncio
import json
import sys
from concurrent.futures import ThreadPoolExecutor

import aiohttp
import openai
import pytest

from corral.controller import scaling
from corral.registry.budget import gpus_taken
from tests.daemons import TOKEN
from tests.deadlines import patiently
from tests.fixtures.gateway import HELLO, text_of
from tests.fleet import no_secrets
from tests.programs import wait_until
from tests.rig import stand_in_launch

pytestmark = pytest.mark.slow


def says(reply, *arguments):
    return {"local": {"template": stand_in_launch("--says", reply, *arguments)}}


def put_to_sleep(fleet, name):
    scaling.sleep(fleet.registry, fleet.registry.attempt(name), "tester", no_secrets, patiently())


def held(rig):
    counts = rig.registry.gateways.in_flight().items()
    return sum(count for target, count in counts if target.replica is None)


async def ask_at_once(app, model, count):
    async def ask():
        async with session.post(url, json={"model": model, "messages": HELLO}) as reply:
            return reply.status

    url, key = f"{app.http.base_url}/v1/chat/completions", {"Authorization": f"Bearer {TOKEN}"}
    async with aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0), headers=key
    ) as session:
        return await asyncio.gather(*(ask() for _ in range(count)))


def test_an_idle_server_sleeps_and_a_crowd_wakes_it_once(rig, fleet, app, route_service):
    rig.changes = {"policy": {"scaling": {"idle_seconds": 1}, "gateway": {"max_in_flight": 64}}}
    idle, routed = fleet.launch(), fleet.launch()
    route_service.give(routed)

    with fleet.controlled():
        fleet.settled(idle, "asleep")
        assert (fleet.engines(idle), rig.registry.record(idle).status) == ([], "deployed")
        with rig.registry.database.reading() as connection:
            assert gpus_taken(connection) == {"test": 1}
    assert rig.reconcile() == [("evaluate", "done")] * 2  # Which wakes it, with no controller.
    put_to_sleep(fleet, idle)

    with ThreadPoolExecutor() as threads:
        crowd = threads.submit(asyncio.run, ask_at_once(app, idle, 100))
        wait_until(lambda: held(rig) == 100)
        assert app.metric("held_requests") == 100
        states = {each.id: each.state for each in app.client.models.list()}
        assert states == {idle: "asleep", routed: "ready", "story": "ready"}
        with fleet.controlled():
            assert crowd.result() == [200] * 100
            assert fleet.history(routed) == ["starting", "ready"]
            scaling.claim_bounds(rig.registry, rig.registry.attempt(routed), 0, None, "tester")
            fleet.settled(routed, "asleep")
    woken = ["asleep", "wanted", "starting", "ready"]
    assert fleet.history(idle)[:10] == ["starting", "ready", *woken, *woken]
    assert route_service.routes()["story"].stable == routed


def test_held_requests_are_bounded_and_one_whose_client_has_left_is_dropped(rig, app, enter):
    limits = {"max_held_requests": 1, "wake_timeout_seconds": 2}
    name, engine = enter("Awake.", policy={"scaling": limits})
    rig.registry.replicas.sleep(rig.registry.record(name).server_id, "tester asked")
    wait_until(lambda: app.http.get(f"/v1/models/{name}").json().get("state") == "asleep")

    with pytest.raises(openai.APITimeoutError):
        app.text(name, timeout=0.7)
    wait_until(lambda: not app.metric("held_requests"))
    with ThreadPoolExecutor() as threads:
        first = threads.submit(app.text, name)
        wait_until(lambda: app.metric("held_requests"))
        with pytest.raises(openai.InternalServerError, match="already wait for it") as crowded:
            app.text(name)
        assert "still waking after 2 s" in first.exception().message
    for error in (crowded.value, first.exception()):
        assert (error.status_code, int(error.response.headers["Retry-After"]) > 0) == (503, True)
    assert engine.requests == []


def test_a_busy_server_ends_its_replies_before_it_makes_room(rig, fleet, app):
    rig.changes = {"gpu_budget": 1, "policy": {"scaling": {"min_awake_seconds": 0}}}
    with fleet.controlled():
        quick = fleet.launch(**says("Quick."))
        slow = fleet.launch(**says("One two three.", "--latency-seconds=1.5"))
        assert fleet.server(quick).state == "asleep"  # A deploy makes room too.

        stream = app.ask(slow, stream=True)
        with ThreadPoolExecutor() as threads:
            waking = threads.submit(app.text, quick)
            assert text_of(stream) == "One two three."
            assert waking.result() == "Quick."
        assert (len(fleet.engines(quick)), fleet.engines(slow)) == (1, [])


def test_a_wake_that_fails_says_why_falls_back_and_is_not_repeated(
    rig, fleet, app, route_service, tmp_path
):
    launch = json.loads(stand_in_launch())
    guard = f'test ! -e {tmp_path / "broken"} || exit 3; exec "$@"'
    launch["command"] = ["sh", "-c", guard, sys.executable, *launch["command"]]
    rig.changes = {"policy": {"retry_delay_seconds": 200}}
    old, new = fleet.launch(**says("Old.")), fleet.launch(local={"template": json.dumps(launch)})
    route_service.give(old)
    route_service.give(new)
    scaling.claim_bounds(rig.registry, rig.registry.attempt(new), 0, None, "tester")

    with fleet.controlled():
        put_to_sleep(fleet, new)
        (tmp_path / "broken").touch()
        assert app.headers("story")["X-Corral-Fallback-From"] == new
        for _ in range(3):
            with pytest.raises(openai.InternalServerError, match="exited with status 3") as failed:
                app.text(new)
            assert 100 < int(failed.value.response.headers["Retry-After"]) <= 200
        assert fleet.history(new)[2:] == ["asleep", "wanted", "starting", "failed", "asleep"]
        assert not fleet.settled(new, "asleep").slots

    assert "status 3" in rig.run("wake", new, status=1)["error"]["message"]
    (tmp_path / "broken").unlink()
    assert rig.run("wake", new)["state"] == "ready"
    assert route_service.routes()["story"].stable == new


def test_commands_wake_what_they_need_with_nothing_else_running(rig, fleet, route_service):
    old, new = fleet.launch(), fleet.launch()
    route_service.give(old)
    assert "--min 0" in rig.run("sleep", old, status=2)["error"]["remedy"]
    route_service.give(new)

    assert rig.run("sleep", old)["state"] == "asleep"
    assert rig.run("show", old)["server_state"] == "asleep"
    for command in (("chat", old, "Hello"), ("stress", old), ("rollback", "story")):
        put_to_sleep(fleet, old)
        rig.run(*command)
        assert (fleet.server(old).state, len(fleet.engines(old))) == ("ready", 1)
    history = rig.run("history", old)
    assert [it["kind"] for it in history].count("asleep") == 3
    assert rig.run("history", fleet.server(old).server_id) == history

    put_to_sleep(fleet, new)
    rig.run("promote", new, "--to", "story", "--now")
    assert fleet.server(new).state == "ready"

    put_to_sleep(fleet, old)
    rig.run("unroute", "story")
    for name in (old, new):
        rig.run("teardown", name)
    assert rig.leftovers() == []
