"""What a cluster relies on from every engine, whichever cluster it is."""

import pytest

from corral.engines.factory import open_engine
from corral.engines.launch import LaunchSpec, Placement
from corral.spec.settings.cluster import read_cluster_file
from tests.fixtures.preflight import EXAMPLES
from tests.standins.shapes import repository

AWKWARD_FOLDER = "/models/it's: #1 \N{LINE SEPARATOR}"


@pytest.mark.parametrize(("cluster", "name"), [("h200", "vllm"), ("quick", "transformers")])
def test_an_engine_says_how_to_serve_a_folder_as_a_process(preflight, cluster, name):
    engine = open_engine(read_cluster_file(EXAMPLES / f"cluster-{cluster}.yaml"))
    plan = preflight(repository(), cluster)
    placement = Placement(AWKWARD_FOLDER)
    launch = LaunchSpec.parse(engine.render_launch(plan, placement))

    assert engine.name == name
    assert plan.checkpoint.architecture in engine.support.architectures
    assert {AWKWARD_FOLDER, "--host=127.0.0.1", "--port=0"} <= set(launch.command)
    assert any(word.endswith(engine.served_name(plan, placement)) for word in launch.command)
    assert launch.environment["HF_HUB_OFFLINE"] == "1"
