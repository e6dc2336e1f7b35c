"""Replicas come, go, die and are replaced, and clients do not notice."""

import signal
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest

from corral.controller import scaling
from corral.controller.loop import controlling
from corral.recovery.health import examine_servers
from corral.registry.schema import servers
from tests.deadlines import patiently
from tests.fixtures.gateway import HELLO, text_of
from tests.fleet import no_secrets
from tests.programs import wait_until
from tests.rig import stand_in_launch

pytestmark = pytest.mark.slow

ASK = {"model": "story", "messages": HELLO}


def bound(fleet, name, least, most):
    scaling.claim_bounds(fleet.registry, fleet.registry.attempt(name), least, most, "tester")


def restart(fleet, name):
    scaling.restart(fleet.registry, fleet.server(name), "tester asked", no_secrets, patiently())


def no_errors(results):
    assert [repr(each) for each in results if not isinstance(each, str)] == []
    return bool(results)


def test_replicas_follow_the_load_and_the_one_that_goes_is_drained(rig, fleet, start_gateway):
    policy = {"scaling": {"requests_per_replica": 2, "scale_down_seconds": 1}}
    launch = stand_in_launch("--says", "One two.", "--latency-seconds=0.4")
    name = fleet.launch(policy=policy, gpu_budget=2, local={"template": launch})
    apps = start_gateway(), start_gateway()
    bound(fleet, name, None, 3)

    def has_shrunk():
        return fleet.history(name).count("scaled") > 1 and fleet.server(name).is_settled

    def talk_until(app, is_done):
        while not is_done():
            assert text_of(app.ask(name, stream=True, user=str(id(is_done)))) == "One two."

    with fleet.controlled(), ThreadPoolExecutor(8) as threads:
        steady = threads.submit(talk_until, apps[0], has_shrunk)
        crowd = [
            threads.submit(talk_until, app, lambda: len(fleet.server(name).serving) == 2)
            for app in apps * 3
        ]
        for each in (*crowd, steady):
            each.result()
    assert (fleet.history(name)[2:], len(fleet.engines(name))) == (["scaled", "scaled"], 1)


def test_a_replica_that_fails_is_passed_over_and_found_by_the_probes(rig, fleet, app):
    name = fleet.launch(policy={"reconcile": {"probe_seconds": 0.5}})
    assert rig.run("scale", name, "--replicas=2")["replicas"] == 2
    first, second = sorted(fleet.engines(name), key=lambda process: process.create_time())

    second.send_signal(signal.SIGSTOP)
    [server] = examine_servers(rig.registry)
    assert (server.health.state, server.health.frozen) == ("failing", ("1",))
    second.kill()
    assert no_errors([app.text(name, user=str(user)) for user in range(12)])

    with fleet.controlled():
        wait_until(lambda: "failed" in fleet.history(name))
        fleet.settled(name, replicas=2)
    assert (first in fleet.engines(name), "down" in fleet.history(name)) == (True, False)


@pytest.mark.parametrize(("budget", "had_none"), [(2, False), (1, True)])
def test_a_lone_replica_is_replaced_with_no_failed_request(rig, fleet, app, budget, had_none):
    name = fleet.launch(gpu_budget=budget)
    [old] = fleet.engines(name)

    with fleet.controlled(), app.chatting(name) as results:
        wait_until(lambda: results)
        restart(fleet, name)
        seen = len(results)
        wait_until(lambda: len(results) > seen + 2)

    [new] = fleet.engines(name)
    assert no_errors(results) and new != old
    assert ("starting" in fleet.history(name)[2:]) == had_none


def test_a_dead_server_is_reported_truly_and_comes_back_with_its_route(
    rig, fleet, app, route_service
):
    name = fleet.launch()
    route_service.give(name)
    rig.kill_processes()  # As a reboot does.
    wait_until(lambda: not fleet.engines(name))

    [server] = rig.run("servers")
    assert (server["state"], server["health"]["state"]) == ("starting", "down")
    with pytest.raises(openai.InternalServerError) as refused:
        app.text("story")
    assert int(refused.value.response.headers["Retry-After"]) > 0
    assert [each.name for each in rig.registry.record(name).stages] == []

    with fleet.controlled():
        fleet.settled(name)
        wait_until(lambda: app.http.post("/v1/chat/completions", json=ASK).is_success)
        fleet.engines(name)[0].kill()
        wait_until(lambda: fleet.history(name).count("down") == 2)
        fleet.settled(name)
    assert route_service.routes()["story"].stable == name
    assert [each.name for each in rig.registry.record(name).stages] == []


def test_one_that_keeps_dying_is_deactivated_with_its_last_lines(rig, fleet, route_service):
    name = fleet.launch(policy={"retry_delay_seconds": 0.01})
    route_service.give(name)
    dying = '{"command": ["sh", "-c", "echo The card fell off the bus; exit 9"]}'
    settings = fleet.server(name).snapshot.model_dump(mode="json")
    settings["settings"]["local"]["template"] = dying
    rig.registry.database.write(servers.update().values(settings=settings))

    with fleet.controlled():
        rig.kill_processes()
        wait_until(lambda: fleet.server(name).trouble.deaths >= 5)
        assert ("deactivate", "done") in rig.reconcile()

    record = rig.registry.record(name)
    assert (record.status, rig.running()) == ("inactive", [])
    assert "times in a row. The model server exited with status 9" in record.error.message
    assert "The card fell off the bus" in record.error.details
    assert route_service.record("story").history[-1].kind == "released"


def test_another_machine_leaves_this_one_s_servers_alone(rig, fleet):
    name = fleet.launch()
    rig.registry.servers.save_machine(fleet.server(name).server_id, "another")
    rig.kill_processes()  # It would not see them.

    with controlling(rig.registry, no_secrets):
        assert rig.reconcile() == []

    assert (fleet.history(name), fleet.engines(name)) == (["starting", "ready"], [])
    assert "on another machine" in rig.shows("servers").stdout
