import pytest

from corral.basics.documents import merged, read_document
from corral.basics.errors import PermanentError
from corral.clusters.kserve.gpu_nodes import require_driver
from corral.spec.settings.cluster import ClusterSettings
from tests.fixtures.preflight import EXAMPLES

NEW, OLD = "nvidia.com/cuda.driver-version.major", "nvidia.com/cuda.driver.major"


def said(*labels, cluster="h200", **kserve):
    document = merged(read_document(EXAMPLES / f"cluster-{cluster}.yaml"), {"kserve": kserve})
    nodes = [{"metadata": {"name": f"n{n}", "labels": each}} for n, each in enumerate(labels)]
    return require_driver(nodes, ClusterSettings(**document))


@pytest.mark.parametrize("label", [NEW, OLD])
@pytest.mark.parametrize("image", ["vllm/vllm-openai:v0.35.0", "mirror:5000/vllm:v0.35.0@sha256:1"])
def test_one_node_with_an_old_driver_is_named(label, image):
    with pytest.raises(PermanentError, match=r"n1 has driver 570, and .* needs 580"):
        said({label: "580"}, {label: "570"}, nvidia_image=image)


def test_a_driver_is_only_reported_where_no_minimum_is_known():
    assert said({NEW: "580"}, {}) == "Driver: 580."
    assert said({NEW: "570"}, nvidia_image="vllm/vllm-openai:v0.35.0-cu129") == "Driver: 570."
    assert said({NEW: "570"}, environment=["VLLM_ENABLE_CUDA_COMPATIBILITY=1"]) == "Driver: 570."
    assert said({"amd.com/gpu.driver-version": "6.12.12"}, cluster="mi300x") == "Driver: 6.12.12."
    assert "do not give the driver" in said({})
