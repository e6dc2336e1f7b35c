import subprocess

import pytest
import yaml
from hypothesis import given
from hypothesis import settings as examples
from hypothesis import strategies as st

from corral.basics.documents import merged, read_document, validate
from corral.basics.errors import RefusedError
from corral.clusters.kserve.cluster import KServeCluster
from corral.clusters.kserve.manifests import read_job, render_job, render_service
from corral.clusters.kserve.objects import labels_for
from corral.spec.plan import AttemptRef
from corral.spec.settings.cluster import ClusterSettings
from corral.spec.weight_sets import Recipe
from tests.fixtures.preflight import EXAMPLES
from tests.programs import ROOT
from tests.standins.shapes import repository

OWN_TEMPLATE = """
apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata: {name: {{ name }}, labels: {{ labels }}}
spec: {predictor: {priorityClassName: high, containers: [{args: {{ arguments }}}],
  initContainers: [{name: fetch, args: {{ fetch.arguments }}}]}}
"""
WITHOUT_FETCH = (ROOT / "tests/data/formats/1/service.yaml.j2").read_text()
STREAMING = {"weights_loading": "streaming"}
OWN_LABEL = "    networking.kserve.io/visibility: own\n  annotations:"


def cluster(name="h200", **changes):
    document = merged(read_document(EXAMPLES / f"cluster-{name}.yaml"), changes)
    return validate(ClusterSettings, document, name)


@pytest.fixture
def plan(preflight):
    return preflight(repository(), gpus=2)


def predictor_of(plan, settings):
    predictor = yaml.safe_load(render_service(plan, settings))["spec"]["predictor"]
    server = predictor["containers"][0]
    return predictor, server, {each.pop("name"): each for each in server.get("env", [])}


def changed(value, **fields):
    return value.model_copy(update=fields)


@pytest.mark.parametrize(
    ("name", "vendor", "image", "label"),
    [
        ("h200", "nvidia", "vllm/vllm-openai:v0.35.0", "nvidia.com/gpu.present"),
        ("mi300x", "amd", "vllm/vllm-openai-rocm:v0.35.0", "feature.node.kubernetes.io/amd-gpu"),
    ],
)
def test_the_vendor_decides_image_resource_selector_and_toleration(
    plan, name, vendor, image, label
):
    predictor, server, _ = predictor_of(plan, cluster(name))
    assert (server["image"], server["command"]) == (image, ["vllm", "serve"])
    assert predictor["nodeSelector"] == {label: "true"}
    assert [each["key"] for each in predictor["tolerations"]] == [f"{vendor}.com/gpu"]
    assert server["resources"]["limits"] == {
        "cpu": 8,
        "memory": f"{plan.fit.host_memory_gib}Gi",
        f"{vendor}.com/gpu": 2,
    }
    assert server["resources"]["limits"].items() < server["resources"]["requests"].items()


def test_the_service_follows_the_fit_and_avoids_kserves_defaults(plan):
    service = yaml.safe_load(render_service(plan, cluster()))
    predictor, server, environment = predictor_of(plan, cluster())
    assert service["metadata"]["annotations"]["serving.kserve.io/deploymentMode"] == "RawDeployment"
    assert {"--tensor-parallel-size=2", f"--max-model-len={plan.fit.max_model_len}"} < set(
        server["args"]
    )
    assert "--trust-remote-code" not in server["args"]
    assert {f"--max-num-seqs={plan.fit.max_num_seqs}", "--shutdown-timeout=60"} < set(
        server["args"]
    )
    assert predictor["terminationGracePeriodSeconds"] > 60 + 5
    assert predictor["deploymentStrategy"]["rollingUpdate"] == {"maxSurge": 1, "maxUnavailable": 0}
    assert not {"STORAGE_URI", "AWS_SECRET_ACCESS_KEY"} & environment.keys()
    assert predictor["enableServiceLinks"] is predictor["automountServiceAccountToken"] is False
    memory = {"medium": "Memory", "sizeLimit": f"{plan.fit.shared_memory_gib}Gi"}
    assert {"name": "shared-memory", "emptyDir": memory} in predictor["volumes"]
    probe = server["startupProbe"]
    assert probe["periodSeconds"] * probe["failureThreshold"] >= 3600


def test_only_the_fetch_container_has_the_keys_and_may_write_the_weights(plan):
    predictor, server, _ = predictor_of(plan, cluster())
    [fetch] = predictor["initContainers"]
    uri = f"s3://corral-models/test/weights/{plan.weights.digest}/"
    assert [*fetch["command"], *fetch["args"][:3]] == ["corral", "fetch", uri, server["args"][0]]
    assert not any("--wait" in word for word in fetch["args"])
    assert "corral-store-reader" in repr(fetch["env"])
    assert {"name": "weights", "mountPath": "/mnt/models", "readOnly": True} in server[
        "volumeMounts"
    ]
    assert fetch["resources"]["limits"].items() < server["resources"]["limits"].items()


def test_an_early_service_pulls_the_engine_s_image_and_then_waits_for_the_weights(plan):
    service = yaml.safe_load(render_service(plan, cluster(), early=True))
    pull, fetch = service["spec"]["predictor"]["initContainers"]
    assert pull["image"] == service["spec"]["predictor"]["containers"][0]["image"]
    size = sum(file.size for file in plan.weights.files)
    assert {"--wait=7200", f"--size={size}"} < set(fetch["args"])


def test_each_server_gets_its_own_copy_of_its_model_s_compile_cache(plan, tmp_path):
    settings = cluster(kserve={"compile_cache_claim": "compiled"})
    predictor, server, environment = predictor_of(plan, settings)
    copy, volume = predictor["initContainers"][0], predictor["volumes"][-1]
    assert volume["persistentVolumeClaim"] == {"claimName": "compiled", "readOnly": True}
    assert volume["name"] not in [mount["name"] for mount in server["volumeMounts"]]
    assert copy["args"][1] == environment["HOME"]["value"] + "/.cache/vllm"
    files = [changed(each, hash="other") for each in plan.weights.files]
    other, _, _ = predictor_of(changed(plan, weights=changed(plan.weights, files=files)), settings)
    assert other["initContainers"][0]["args"][0] != copy["args"][0]

    source, target = (tmp_path / path.lstrip("/") for path in copy["args"])
    subprocess.run([*copy["command"], source, target], check=True)  # Nothing is cached yet.
    (source / "graphs").mkdir(parents=True)
    (source / "graphs" / "one").write_text("compiled")
    subprocess.run([*copy["command"], source, target], check=True)
    assert (target / "graphs" / "one").read_text() == "compiled"


@pytest.mark.parametrize(
    ("kserve", "visibility"),
    [
        ({}, "cluster-local"),
        ({"access": "ingress"}, None),
        ({"service_template": OWN_TEMPLATE}, "cluster-local"),
        (
            STREAMING | {"service_template": WITHOUT_FETCH.replace("  annotations:", OWN_LABEL)},
            "own",
        ),
    ],
    ids=["default", "ingress", "own template", "own label"],
)
def test_a_service_is_cluster_local_unless_the_operator_says_otherwise(plan, kserve, visibility):
    labels = yaml.safe_load(render_service(plan, cluster(kserve=kserve)))["metadata"]["labels"]
    assert labels.get("networking.kserve.io/visibility") == visibility


@pytest.mark.parametrize(
    "kserve",
    [
        {"start_early": False},
        {"weights_loading": "streaming"},
    ],
    ids=lambda kserve: next(iter(kserve)),
)
def test_only_a_pod_that_runs_fetch_starts_early(plan, kserve):
    assert "--wait" in KServeCluster(cluster()).preview(plan)[1]
    assert not KServeCluster(cluster(kserve=kserve)).can_start_early(plan)


def test_weights_that_are_to_be_quantized_are_not_waited_for_on_gpus(plan):
    weights = changed(plan.weights, recipe=Recipe(mode="fp8", tool_version="1"))
    assert not KServeCluster(cluster()).can_start_early(changed(plan, weights=weights))


def test_streaming_gives_the_server_read_only_keys_and_no_initializer(plan):
    _, server, environment = predictor_of(plan, cluster(kserve={"weights_loading": "streaming"}))
    assert server["args"][0].startswith("s3://corral-models/")
    assert "STORAGE_URI" not in environment
    reference = environment["AWS_SECRET_ACCESS_KEY"]["valueFrom"]["secretKeyRef"]
    assert reference["name"] == "corral-store-reader"
    assert environment["AWS_ENDPOINT_URL"] == {"value": "https://s3.example.com"}
    assert environment["RUNAI_STREAMER_CONCURRENCY"] == {"value": "32"}
    largest_bytes = max(file.size for file in plan.weights.files)
    assert largest_bytes <= int(environment["RUNAI_STREAMER_MEMORY_LIMIT"]["value"]) < 10**10
    assert environment["RUNAI_STREAMER_S3_USE_VIRTUAL_ADDRESSING"] == {"value": "0"}


def test_an_operators_additions_come_last_and_win(plan):
    kserve = {
        "engine_arguments": ["--max-model-len=9", "--enforce-eager"],
        "environment": ["HF_HUB_OFFLINE=0", "OPTIONS=a=b: c"],
        "node_selector": ["pool=h200"],
        "tolerations": ["reserved"],
        "supplemental_groups": [109],
    }
    predictor, server, environment = predictor_of(plan, cluster(kserve=kserve))
    assert server["args"][-2:] == kserve["engine_arguments"]
    assert (environment["HF_HUB_OFFLINE"], environment["OPTIONS"]) == (
        {"value": "0"},
        {"value": "a=b: c"},
    )
    assert predictor["nodeSelector"] == {"pool": "h200"}
    assert predictor["tolerations"][-1]["key"] == "reserved"
    assert predictor["securityContext"]["supplementalGroups"] == [109]


def test_settings_that_would_break_the_service_are_refused_together():
    kserve = {
        "engine_arguments": ["--port=1", "--trust_remote_code", "--max-num-seqs 64"],
        "environment": ["NO_VALUE"],
    }
    with pytest.raises(RefusedError, match="4 problems"):
        cluster(kserve=kserve)


def test_an_own_template_is_used_if_corral_can_find_its_service_again(plan):
    predictor, server, _ = predictor_of(plan, cluster(kserve={"service_template": OWN_TEMPLATE}))
    assert predictor["priorityClassName"] == "high"
    assert "--tensor-parallel-size=2" in server["args"]
    for part, wrong in [
        ("{{ labels }}", "{}"),
        ("{{ name }}", "fixed"),
        ("{{ name }}", "{{ nmae }}"),
        ("InferenceService", "Pod"),
        ("spec: {", "spec: ["),
        ("predictor", "predictro"),
        ("{{ name }}", "{{ name }}, namespace: elsewhere"),
    ]:
        with pytest.raises(RefusedError):
            template = OWN_TEMPLATE.replace(part, wrong)
            render_service(plan, cluster(kserve={"service_template": template}))


@pytest.mark.parametrize(
    ("template", "kserve", "replacement"),
    [
        (WITHOUT_FETCH, {}, "{% if fetch %}"),
        (WITHOUT_FETCH, STREAMING | {"ca_config_map": "trust"}, "{{ ca.volume }}"),
        (OWN_TEMPLATE + "{% if vendor == 'amd' %}{% endif %}", {}, "Use `gpu_resource`"),
    ],
    ids=["fetch", "ca", "vendor"],
)
def test_a_template_that_lacks_a_part_is_told_what_to_use(plan, template, kserve, replacement):
    with pytest.raises(RefusedError) as refused:
        render_service(plan, cluster(kserve=kserve | {"service_template": template}))
    assert replacement in refused.value.remedy


def test_a_name_that_kserve_would_never_reconcile_is_refused(plan):
    plan = changed(plan, owner=AttemptRef(installation="i", submission_id="m" * 32, attempt="a"))
    render_service(plan, cluster(namespace="n" * 20))
    with pytest.raises(RefusedError, match="at most 20 characters"):
        render_service(plan, cluster(namespace="n" * 21))


def test_no_submitted_text_alters_the_structure(plan):
    settings = cluster()
    plain = yaml.safe_load(render_service(plan, settings))

    @examples(max_examples=12)
    @given(st.lists(st.text() | st.sampled_from(['"\nspec: {}', "{{ 7 * 7 }}", "\u2028", " #"])))
    def check(pieces):
        submission = changed(plan.submission, developer_uid="".join(pieces))
        service = yaml.safe_load(render_service(changed(plan, submission=submission), settings))
        plain["metadata"]["annotations"]["corral/developer"] = "".join(pieces)
        assert service == plain

    check()


def test_the_job_holds_no_secret_and_cannot_be_made_to_expand_one(plan):
    keys = {"access_key_id": "key-id-value", "secret_access_key": "secret-key-value"}
    settings = cluster(store=keys, hub={"token": "hub-token-value"})
    plan = changed(plan, weights=changed(plan.weights, repo="$(HF_TOKEN)"))
    text = render_job(plan, settings)
    assert "-value" not in text
    assert '"$$(HF_TOKEN)"' in text
    job = yaml.safe_load(text)
    assert job["spec"]["template"]["metadata"]["labels"] == labels_for(plan.owner, "uploader")


@pytest.mark.parametrize("loading", ["fetch", "streaming"])
def test_workload_identity_needs_no_secret(plan, loading):
    kserve = {"store_secret": "", "reader_secret": "", "weights_loading": loading}
    settings = cluster(kserve=kserve)
    assert "AWS_ACCESS_KEY_ID" not in render_job(plan, settings) + render_service(plan, settings)


def test_a_job_that_quantizes_gets_the_room_for_it(plan):
    plan = changed(plan, fit=changed(plan.fit, quantizer_memory_gib=30, quantizer_storage_gib=700))
    [uploader] = read_job(plan, cluster())["spec"]["template"]["spec"]["containers"]
    requests = uploader["resources"]["requests"]
    assert (requests["memory"], requests["ephemeral-storage"]) == ("35Gi", "701Gi")
