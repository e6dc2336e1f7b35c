import subprocess
import sys

OPEN_A_CLUSTER = """
import sys
from corral.clusters.kserve.cluster import KServeCluster
from corral.spec.settings.cluster import ClusterSettings

KServeCluster(ClusterSettings(name="models"))
print(sorted({"botocore", "kubernetes"} & set(sys.modules)))
"""


def test_opening_a_cluster_imports_no_slow_client():
    assert subprocess.check_output([sys.executable, "-c", OPEN_A_CLUSTER], text=True) == "[]\n"
