"""The edges that Prefect draws are those of the diagram."""

import pytest

from tests.daemons import http
from tests.programs import wait_until

pytestmark = pytest.mark.slow

TRIGGER = "OfflineFamilyFriendlyTriggerPipeline"


def edges_of(prefect, run_id, stages):
    """From the route that the UI draws its graph with."""

    def whole_graph():
        answer = http.get(f"{prefect.url}/flow_runs/{run_id}/graph-v2")
        nodes = dict(answer.json()["nodes"]) if answer.is_success else {}
        return sum(node["kind"] == "task-run" for node in nodes.values()) >= stages and nodes

    nodes = wait_until(whole_graph)
    return {
        (nodes[parent["id"]]["label"], node["label"])
        for node in nodes.values()
        for parent in node["parents"]
    }


@pytest.mark.usefixtures("prefect_history")
def test_the_graphs_of_a_deploy_and_its_cleanup_have_the_diagram_s_edges(rig, prefect):
    name = rig.deploy()
    rig.run("teardown", name)

    assert edges_of(prefect, rig.registry.attempt(name).run_id, stages=7) == {
        ("Preflight", "VLLMUploader"),
        ("VLLMUploader", "VLLMUploaderAMD"),
        ("Preflight", "VLLMTemplater"),
        ("VLLMTemplater", "VLLMDeployer"),
        ("VLLMUploaderAMD", "VLLMDeployer"),
        ("VLLMUploaderAMD", "StressChecker"),
        ("VLLMDeployer", "StressChecker"),
        ("StressChecker", TRIGGER),
    }
    ours = {"tags": {"all_": [f"installation:{rig.registry.installation}"]}}
    [cleanup] = prefect.find("flow_runs", flow_runs=ours, flows={"name": {"any_": ["cleanup"]}})
    assert edges_of(prefect, cleanup["id"], stages=2) == {("VLLMDeleter", "VLLMModelDeleter")}
