import json
import re
import shlex
from contextlib import closing

import pytest

from corral.clusters.kserve.network import enforcer
from corral.doctor import examine
from corral.spec.settings.cluster import ClusterSettings
from tests.fixtures.minio import CREDENTIALS
from tests.programs import ROOT, free_port
from tests.standins.web import Server


def faults_of(settings):
    return {each.check: f"{each.message} {each.fix}" for each in examine(settings) if not each.ok}


@pytest.mark.slow
def test_a_cluster_set_up_as_documented_passes_and_is_left_unchanged(kube, hub, corral):
    findings = json.loads(corral("doctor", "--cluster", kube.file("amd"), "--json").stdout)
    said = {finding["check"]: finding["message"] for finding in findings}
    assert len(said) == 12
    assert "system:serviceaccount:models:corral." in said["API access"]
    assert said["GPU nodes"].startswith("8 amd.com/gpu")
    assert said["network policy"].startswith("No network plugin that is known to enforce")
    assert "does not exist yet" in said["store"]
    assert "only judge is a small built-in one" in said["judge"]
    buckets = kube.bucket.client.list_buckets()["Buckets"]
    assert kube.bucket.name not in [bucket["Name"] for bucket in buckets]


@pytest.mark.slow
def test_the_printed_commands_mend_the_secrets(kube, hub, corral, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", hub.token)
    kube.admin.delete("secrets", "corral-store-reader")
    assert faults_of(kube.settings()).keys() == {"servers' keys", "Hub token"}
    printed = corral("doctor", "--cluster", kube.file(), status=1).stdout
    for key, value in CREDENTIALS.items():
        printed = printed.replace(f"{key}=...", f"{key}={value}")
    fixes = re.findall("Fix: kubectl(.*)", printed)
    assert len(fixes) == 2
    for fix in fixes:
        kube.control_plane.kubectl(*shlex.split(fix))
    assert faults_of(kube.settings()) == {}


@pytest.mark.slow
def test_missing_and_wrong_keys_are_found_and_never_shown(kube, hub):
    kube.admin.delete("secrets", "corral-store")
    wrong = {"stringData": {"AWS_SECRET_ACCESS_KEY": "quite-the-wrong-key"}}
    kube.admin.patch("secrets", "corral-store-reader", wrong)
    faults = faults_of(kube.settings())
    assert faults.keys() == {"uploader's keys", "servers' keys"}
    assert "create secret generic corral-store " in faults["uploader's keys"]
    assert "rejects the credentials" in faults["servers' keys"]
    assert "wrong-key" not in repr(faults)


@pytest.mark.slow
def test_gpu_nodes_that_would_take_no_pod_are_explained(kube, hub):
    def fault(**changes):
        return faults_of(kube.settings(**changes))["GPU nodes"]

    assert "labels pool=big" in fault(kserve={"node_selector": ["pool=big"]})
    assert "Set gpu.per_node to 8" in fault(gpu={"per_node": 16})
    node = kube.admin.get("nodes", "nvidia")
    try:
        taints = [{"key": "reserved", "effect": "NoSchedule"}]
        kube.admin.patch("nodes", "nvidia", {"spec": {"taints": taints}})
        assert "taint reserved" in fault()
        assert faults_of(kube.settings(kserve={"tolerations": ["reserved"]})) == {}
        driver = "nvidia.com/cuda.driver-version.major"
        kube.admin.patch("nodes", "nvidia", {"metadata": {"labels": {driver: "570"}}})
        assert "has driver 570" in fault(kserve={"tolerations": ["reserved"]})
        kube.admin.patch("nodes", "nvidia", {"metadata": {"labels": {driver: None}}})
        no_plugin = {"status": {"allocatable": {"nvidia.com/gpu": "0"}}}
        kube.admin.patch("nodes", "nvidia/status", no_plugin)
        assert "No ready node offers nvidia.com/gpu" in fault()
    finally:
        kube.admin.patch("nodes", "nvidia", {"spec": node["spec"]})
        kube.admin.patch("nodes", "nvidia/status", {"status": node["status"]})


@pytest.mark.slow
def test_a_network_policy_needs_to_exist_and_to_be_enforced(kube, hub):
    def found(**kserve):
        [line] = [it for it in examine(kube.settings(kserve=kserve)) if "network" in it.check]
        return line

    def start_k3s(arguments):
        annotations = {"k3s.io/node-args": arguments and json.dumps(arguments)}
        kube.admin.patch("nodes", "nvidia", {"metadata": {"annotations": annotations}})

    try:
        start_k3s(["server"])
        assert (found(access="in-cluster").ok, found(access="in-cluster").fix) == (True, "")
        assert "through the API server" in found().fix
        start_k3s(["server", "--disable-network-policy"])
        assert "install Calico" in found().fix
        kube.control_plane.kubectl("delete", "-n=models", "networkpolicy", "corral-model-servers")
        assert (found().ok, "apply -k ops/base" in found().fix) == (False, True)
    finally:
        start_k3s(None)
        kube.control_plane.kubectl("apply", "-k", ROOT / "ops" / "base")


@pytest.mark.parametrize(
    ("group", "plugin"), [("cilium.io", "Cilium"), ("networking.k8s.aws", None)]
)
def test_a_plugin_counts_only_if_it_enforces_whenever_it_is_installed(group, plugin):
    assert enforcer(["apps", group], [{"metadata": {}}]) == plugin


@pytest.mark.slow
def test_a_wrong_namespace_and_a_missing_kserve_are_explained(kube, hub):
    kube.faults().add(404, on="^GET /apis/serving.kserve.io/v1beta1$")
    faults = faults_of(kube.settings(namespace="a-namespace-with-a-long-name"))
    assert "may not create jobs, " in faults["permissions"]
    assert "Install KServe" in faults["KServe"]
    assert "at most 20 characters" in faults["namespace"]


@pytest.mark.slow
def test_each_unreachable_party_is_one_finding(kube):
    nowhere = f"http://127.0.0.1:{free_port()}"
    kube.control_plane.kubeconfig(kube.kubeconfig, kube.token, nowhere)
    faults = faults_of(kube.settings(store={"endpoint": nowhere}, hub={"endpoint": nowhere}))
    assert list(faults) == ["API access", "store", "Hub"]
    assert all(nowhere in fault for fault in faults.values())


def test_a_local_cluster_has_its_folder_and_its_token_tested(tmp_path):
    (tmp_path / "file").touch()
    with closing(Server(lambda request: request.answer(401))) as hub:
        store, hub = {"url": str(tmp_path / "file" / "x")}, {"endpoint": hub.url, "token": "stale"}
        faults = faults_of(ClusterSettings(name="here", store=store, hub=hub))
    assert "not a writable folder" in faults["store"]
    assert "rejects the token" in faults["Hub"]
