"""A server that takes connections and never answers; and servers that only look like one."""

import itertools
import signal
import sys
import time
from contextlib import closing
from datetime import timedelta
from subprocess import DEVNULL

import psutil
import pytest

from corral.clusters.cluster import ProbeResult
from corral.clusters.factory import open_cluster
from corral.clusters.local.processes import Mark, listening_port, start
from corral.engines.engine import Endpoint
from corral.recovery.health import assessed
from corral.registry.schema import now
from corral.registry.server import Health
from tests.programs import wait_until
from tests.standins.web import Server

QUICK = {"policy": {"reconcile": {"probe_seconds": 1, "failures_before_restart": 2}}}


def after(rig, *states, used=False, **before):
    """The health of one server for each state."""
    changes = {"health": Health(**before), "used_at": now() + timedelta(days=1 if used else -1)}
    server = rig.join_on_paper(rig.submit()).model_copy(update=changes)
    found = assessed([server] * len(states), [ProbeResult(state=each) for each in states], now())
    return [(each.health.state, each.health.failures, each.health.was_restarted) for each in found]


@pytest.mark.parametrize(
    ("state", "expected"),
    [
        ("healthy", ("healthy", 0, False)),
        ("busy", ("busy", 0, False)),
        ("starting", ("starting", 1, True)),
        ("unreachable", ("unreachable", 1, True)),
        ("silent", ("failing", 2, True)),
        ("failing", ("failing", 2, True)),
    ],
)
def test_only_a_server_s_own_failure_counts_against_it(rig, state, expected):
    assert after(rig, state, failures=1, was_restarted=True) == [expected]


def test_one_that_has_replied_to_someone_else_is_busy(rig):
    assert after(rig, "silent", used=True, failures=2) == [("busy", 0, False)]


def test_when_a_whole_cluster_is_silent_the_network_is_blamed(rig):
    assert after(rig, "silent", "silent") == [("unreachable", 0, False)] * 2
    assert after(rig, "silent", "healthy")[0] == ("failing", 1, False)


def freeze(rig):
    if rig.kube:
        return rig.kube.node.running()[0].signal(signal.SIGSTOP)
    return next(iter(rig.processes())).suspend()


@pytest.mark.slow
@pytest.mark.parametrize(
    "rig", ["local", pytest.param("kserve", marks=pytest.mark.chaos)], indirect=True
)
def test_a_frozen_server_is_restarted_and_if_that_does_not_help_its_users_are_deactivated(rig):
    rig.changes = QUICK
    names = [rig.deploy(), rig.deploy()]
    freeze(rig)

    assert rig.reconcile("--dry-run") == rig.reconcile() == []
    assert rig.run("servers")[0]["health"]["failures"] == 1
    assert "failing" in rig.shows("show", names[1]).stdout
    assert rig.reconcile() == [("restart", "done")]

    server = rig.registry.servers.in_use()[0]
    wait_until(lambda: rig.cluster.probe(server.owner, server.address, 5).state == "healthy")
    assert all(map(rig.answers, names))
    freeze(rig)
    assert rig.reconcile() == []
    assert rig.reconcile() == [("deactivate", "done")] * 2

    for record in rig.registry.records():
        assert record.status == "inactive"
        assert "a restart did not help. The model server did not answer" in record.error.message
    assert rig.running() == []


@pytest.mark.slow
def test_a_local_server_that_computes_is_busy(rig):
    spinning = "import socket; listener = socket.create_server(('127.0.0.1', 0))\nwhile True: pass"
    plan = rig.plan()
    child = start(
        Mark(kind="service", owner=plan.owner), [sys.executable, "-c", spinning], {}, DEVNULL
    )
    port = wait_until(lambda: listening_port([psutil.Process(child.pid)]))
    endpoint = Endpoint(url=f"http://127.0.0.1:{port}", model="any")

    assert rig.cluster.probe(plan.owner, endpoint, 1).state == "busy"
    child.send_signal(signal.SIGSTOP)
    assert rig.cluster.probe(plan.owner, endpoint, 1).state == "failing"


@pytest.mark.slow
def test_a_long_prompt_keeps_vllm_busy_on_a_cpu_though_no_counter_rises(rig):
    plan = rig.plan()
    spinning = [sys.executable, "-c", "while True: pass"]
    child = start(Mark(kind="service", owner=plan.owner), spinning, {}, DEVNULL)
    rig.changes = {"local": {"engine": "vllm", "template": ""}}

    def stuck_counters(request):
        if request.command != "GET":
            return time.sleep(2)
        return request.answer(200, b'vllm:prompt_tokens_total{engine="0",model_name="m"} 7.0\n')

    with closing(Server(stuck_counters)) as server:

        def state(**changes):
            cluster = open_cluster(rig.settings_with(**changes))
            return cluster.probe(plan.owner, Endpoint(url=server.url, model="m"), 1).state

        assert state() == "busy"
        assert state(gpu={"model": "H100", "memory_gib": 80, "per_node": 1}) == "failing"
        child.send_signal(signal.SIGSTOP)
        assert state() == "failing"


@pytest.mark.slow
def test_a_pod_s_pulse_tells_busy_from_stuck_and_both_from_our_own_trouble(kube, rig):
    plan = rig.staged_plan()
    endpoint, counts = rig.serve(plan), itertools.count()
    rig.changes = {"kserve": {"access": "in-cluster"}}

    def pulse(handle):
        with closing(Server(handle)) as server:
            return rig.cluster.probe(
                plan.owner, endpoint.model_copy(update={"url": server.url}), 0.5
            ).state

    def engine(count):
        """It reports as vLLM does, and holds every completion."""
        line = 'vllm:generation_tokens_total{{engine="0",model_name="m"}} {}.0\n'
        return lambda request: (
            request.answer(200, line.format(count()).encode())
            if request.command == "GET"
            else time.sleep(2)
        )

    assert rig.cluster.probe(plan.owner, endpoint, 60).state == "healthy"
    assert pulse(engine(lambda: next(counts))) == "busy"
    assert pulse(engine(lambda: 7)) == "failing"
    assert pulse(lambda request: time.sleep(2)) == "silent"
    for status in (403, 503):
        assert pulse(lambda request, status=status: request.answer(status)) == "unreachable"
    with kube.frozen():
        kube.admin.delete("pods", kube.node.running()[0].name)
        assert rig.cluster.probe(plan.owner, endpoint, 1).state == "starting"
    assert rig.ask(rig.serve(plan))
