import pytest

from tests.daemons import http
from tests.programs import wait_until

pytestmark = pytest.mark.slow


def test_an_invalid_block_is_told_once_and_its_repair_comes_into_force(
    rig, prefect, prefect_history
):
    from corral_app.hosting.block_watch import BlockWatch

    def runs():
        return prefect.find("flow_runs", flows={"name": {"any_": ["check-blocks"]}})

    rig.save_blocks()
    watch, clusters = BlockWatch(rig.registry), rig.registry.clusters
    watch.look()
    assert clusters.problems() == runs() == []

    rig.edit_block("policy", canary={"shares": [0.5, 7]})
    watch.look(), watch.look()
    [problem], [run] = clusters.problems(), runs()
    assert problem.cluster == "test" and "policy.canary" in problem.message
    assert (run["state_type"], run["state"]["message"]) == ("FAILED", problem.message)
    about = {"filter": {"resource": {"id": ["corral.cluster.test"]}}}
    wait_until(lambda: http.post(f"{prefect.url}/events/filter", json=about).json()["events"])

    rig.edit_block("policy", canary={"shares": [0.3]})
    watch.look()
    assert clusters.problems() == []
    assert clusters.saved()[0].settings.policy.canary.shares == (0.3,)
