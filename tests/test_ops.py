"""The manifests in ops/, as the real API server and the real `corral` take them."""

import json

import httpx
import pytest

from corral.clusters.kserve import manifests
from corral.spec.settings.kserve import KServeSettings
from tests.kubernetes_cluster import script
from tests.programs import ROOT, wait_until

pytestmark = pytest.mark.slow


def callers_of_models(kube):
    """The accounts of the pods that the policy lets in, by the API server's own matching."""
    command = "get", "-n=models", "networkpolicy", "corral-model-servers", "--output=json"
    [rule] = json.loads(kube.control_plane.kubectl(*command))["spec"]["ingress"]
    nearby = [each["podSelector"] for each in rule["from"] if "namespaceSelector" not in each]
    selectors = [
        term["key"] + (f" in ({','.join(term['values'])})" if term["operator"] == "In" else "")
        for selector in nearby
        for term in selector["matchExpressions"]
    ]
    found = [pod for each in selectors for pod in kube.admin.list("pods", each)]
    return {pod["spec"]["serviceAccountName"] for pod in found}


def test_a_model_server_and_an_uploader_are_shut_in_and_may_call_no_server(kube, rig):
    rig.serve(plan := rig.staged_plan())
    kube.admin.create("jobs", manifests.read_job(plan, rig.settings))
    wait_until(lambda: len(kube.admin.list("pods")) == 2)

    listed = kube.control_plane.kubectl("get", "-n=models", "networkpolicy", "--output=json")
    guarded = [
        pod["spec"]["serviceAccountName"]
        for policy in json.loads(listed)["items"]
        for label in policy["spec"]["podSelector"]["matchLabels"].items()
        for pod in kube.admin.list("pods", "=".join(label))
    ]
    assert guarded == ["corral-model", "corral-uploader"]
    assert callers_of_models(kube) == set()


def test_the_services_are_admitted_and_the_api_and_the_gateways_come_up(kube, prefect, postgres):
    values = {
        "PREFECT_API_URL": prefect.url,
        "CORRAL_DATABASE_URL": postgres.new_database(),
        "CORRAL_API_TOKEN": "the-token-of-this-test",
    }
    kube.admin.create("secrets", {"metadata": {"name": "corral"}, "stringData": values})
    # A real worker would start the schedules on the Prefect server that other tests share.
    [real] = kube.images[KServeSettings().image].values()
    kube.run_as_corral(
        *script(
            "if sys.argv[1:] == ['worker']: time.sleep(1000)\n"
            f"os.execv(sys.executable, {list(real)!r} + sys.argv[1:])"
        )
    )
    strictly = "--validate=strict", "--warnings-as-errors"
    kube.control_plane.kubectl("apply", *strictly, "-k", ROOT / "ops" / "services")

    def ready(name):
        return kube.admin.get("deployments", name)["status"].get("readyReplicas")

    wait_until(lambda: (ready("corral-api"), ready("corral-gateway")) == (1, 2))
    pods = {pod.spec["serviceAccountName"]: pod for pod in kube.node.running()}
    assert pods.keys() == {"corral", "corral-api", "corral-gateway"}
    assert callers_of_models(kube) == pods.keys()
    models = f"http://127.0.0.1:{pods['corral-api'].port}/models"
    token = {"Authorization": f"Bearer {values['CORRAL_API_TOKEN']}"}
    assert httpx.get(models, headers=token, timeout=60).json() == []
    assert httpx.get(models, timeout=60).status_code == 401
    served = f"http://127.0.0.1:{pods['corral-gateway'].port}/v1/models"
    assert httpx.get(served, headers=token, timeout=60).json()["data"] == []


def test_corrals_account_can_do_nothing_more(control_plane):
    def rights(account, namespace):
        user = f"--as=system:serviceaccount:models:{account}"
        listed = control_plane.kubectl("auth", "can-i", "--list", user, f"--namespace={namespace}")
        return {" ".join(line.split()) for line in listed.splitlines()}

    anyones = rights("default", "models")
    assert rights("corral-model", "models") == rights("corral-uploader", "models") == anyones
    assert rights("corral", "default") - anyones == {"nodes [] [] [list]"}
    own = rights("corral", "models") - anyones
    assert not any("*" in line or "update" in line for line in own)
    patched = {line.split()[0].split(".")[0] for line in own if "patch" in line}
    assert patched == {"inferenceservices", "pods"}
    assert {line for line in own if line.startswith("secrets")} == {
        "secrets [] [] [create]",  # For a developer's Hub token, which it cannot read back.
        *(f"secrets [] [corral-{name}] [get]" for name in ("store", "store-reader", "hub")),
    }
