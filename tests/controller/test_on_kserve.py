"""The controller against a real API server, with the rights that ops/base ships."""

import pytest

from corral.clusters.kserve.access import connection_to
from corral.clusters.kserve.api import Api
from corral.controller import scaling
from tests.controller.test_replicas import bound, no_errors, restart
from tests.controller.test_sleep import put_to_sleep
from tests.deadlines import patiently
from tests.fleet import Fleet
from tests.programs import wait_until

pytestmark = pytest.mark.slow


def pods(kube):
    return {pod["metadata"]["name"] for pod in kube.admin.list("pods")}


def test_a_service_sleeps_wakes_scales_and_is_replaced_with_no_failed_request(
    kube, rig, fleet, app
):
    name = fleet.launch()
    with fleet.controlled():
        put_to_sleep(fleet, name)
        assert (pods(kube), rig.registry.record(name).status) == (set(), "deployed")

        with app.chatting(name) as results:
            [first] = fleet.settled(name).serving
            assert (first.is_direct, {first.replica}) == (True, pods(kube))
            bound(fleet, name, 2, 2)
            both = {each.replica for each in fleet.settled(name, replicas=2).serving}
            assert both == pods(kube)

            # Left alone, Kubernetes would end the younger one.
            rig.registry.replicas.replace(fleet.server(name).server_id, [first.replica], "test")
            bound(fleet, name, 1, 1)
            fleet.settled(name, replicas=1)
            assert first.replica not in pods(kube) and len(pods(kube)) == 1

            before, seen = pods(kube), len(results)
            restart(fleet, name)
            wait_until(lambda: len(results) > seen + 2)
        assert no_errors(results) and len(pods(kube)) == len(pods(kube) - before) == 1
    assert fleet.history(name).count("starting") == 2  # The deploy and the wake.

    inside = Api(rig.settings.kserve.replace(access="in-cluster"), "models")
    [pod], [replica] = kube.admin.list("pods"), fleet.server(name).serving
    assert connection_to(inside, replica).url == f"http://{pod['status']['podIP']}:8080"

    # With no controller, the pod that Kubernetes puts in its place is found through the service.
    kube.admin.delete("pods", replica.replica)
    wait_until(lambda: replica.replica not in pods(kube))
    rig.cluster.wait_until_ready(fleet.server(name).plan, patiently())
    assert app.text(name)


@pytest.mark.parametrize(
    ("gpus", "quota"), [(1, 1), pytest.param(8, 16, marks=pytest.mark.chaos, id="a full node")]
)
def test_a_server_is_replaced_with_no_spare_gpu_and_no_failed_request(kube, rig, app, gpus, quota):
    kube.set_quota(**{"requests_nvidia_com/gpu": quota})
    plan = rig.staged_plan()
    fleet = Fleet(rig, plan.replace(fit=plan.fit.replace(gpus=gpus)))
    name, before = fleet.launch(), pods(kube)
    with fleet.controlled(), app.chatting(name) as results:
        restart(fleet, name)
        seen = len(results)
        wait_until(lambda: len(results) > seen)
    assert no_errors(results) and len(pods(kube)) == len(pods(kube) - before) == 1


@pytest.mark.chaos
def test_a_wake_that_cannot_start_fails_and_never_shows_as_ready(kube, rig, fleet):
    name = fleet.launch()
    put_to_sleep(fleet, name)
    kube.run_as_vllm("sh", "-c", "echo No such model; exit 1")

    failure = rig.run("wake", name, status=1)["error"]

    assert "No such model" in failure["details"]
    with fleet.controlled():
        assert not fleet.settled(name, "asleep").slots
    assert pods(kube) == set()
    assert scaling.server_of(rig.registry, rig.registry.attempt(name)).trouble.failures == 1
