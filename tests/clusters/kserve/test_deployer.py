import logging
import sys
from contextlib import closing

import pytest
import yaml

from corral.basics.clock import Deadline
from corral.basics.errors import DeadlineError, PermanentError, RefusedError
from tests.deadlines import HastyClock, once, patiently, until
from tests.fixtures.minio import CREDENTIALS
from tests.kubernetes_cluster import VLLM, script
from tests.programs import wait_until
from tests.standins.engine import REPLIES
from tests.standins.proxy import FaultProxy

pytestmark = pytest.mark.slow

NAME = "tiny-1-v1"


@pytest.fixture(autouse=True)
def _keep_progress(caplog):
    caplog.set_level(logging.INFO, "corral")


def start_edited(rig, edit, deadline=None):
    plan = rig.staged_plan()
    service = yaml.safe_load(rig.cluster.render(plan))
    edit(service["spec"]["predictor"])
    specification = yaml.safe_dump(service)
    rig.cluster.ensure_service(plan, specification, patiently())
    return rig.cluster.wait_until_ready(plan, deadline or patiently())


def test_all_replicas_stream_their_weights_and_answer_by_every_route(kube, rig):
    rig.changes = {
        "gpu": {"vendor": "amd"},
        "kserve": {"replicas": 2, "weights_loading": "streaming"},
    }
    plan = rig.staged_plan()
    rig.serve(plan)
    pods = kube.node.running()
    assert [(pod.spec["nodeName"], "initContainers" in pod.spec) for pod in pods] == [
        ("amd", False)
    ] * 2

    assert kube.admin.list("horizontalpodautoscalers") == []

    for access in ("proxy", "in-cluster", "ingress"):
        if access == "ingress":
            assert not kube.network.published
            rig.cluster.delete_service(plan.owner, patiently())
        kserve = {"access": access, "ingress_url": kube.network.ingress_url}
        rig.changes["kserve"] = kserve | {"weights_loading": "streaming"}
        endpoint = rig.serve(plan)
        assert ("kserve.test" in endpoint.url) == (access == "ingress")
        assert set(rig.ask(endpoint, n=3)) <= set(REPLIES)


def test_a_pod_fetches_its_set_and_not_one_whose_name_begins_alike(kube, rig, caplog):
    kube.set_quota(limits_cpu=100, limits_memory="1Ti")
    plan = rig.staged_plan()
    neighbour = rig.weights(plan).prefix.removesuffix("/") + "1/other.safetensors"
    kube.bucket.client.put_object(Bucket=kube.bucket.name, Key=neighbour, Body=b"other")
    rig.serve(plan)
    assert list(kube.folder.rglob("model.safetensors"))
    assert not list(kube.folder.rglob("other.safetensors"))
    assert "fetch: Fetched " in caplog.text


def test_workload_identity_needs_none_of_the_secrets_that_ops_names(kube, rig):
    kube.admin.delete("secrets")
    identity = [f"{name}={value}" for name, value in CREDENTIALS.items()]  # As a cloud injects it.
    kube.run_as_corral("env", *identity, sys.executable, "-m", "corral_app")
    rig.changes = {"kserve": {"store_secret": "", "reader_secret": ""}}
    rig.upload(plan := rig.plan())
    assert rig.ask(rig.serve(plan))


def test_the_job_and_fetch_go_through_the_proxy_and_trust_the_ca(kube, rig, hub):
    plane, plan = kube.control_plane, rig.plan()
    ca = {"metadata": {"name": "trust"}, "data": {"ca.crt": plane.certificate.read_text()}}
    kube.admin.create("configmaps", ca)
    certificate = plane.certificate, plane.certificate_key
    with closing(FaultProxy(kube.bucket.endpoint, certificate)) as store:
        kserve = {"ca_config_map": "trust"}
        rig.changes = {"store": {"endpoint": store.url}, "kserve": kserve}
        rig.upload(plan)
        rig.serve(plan)
        assert store.count("^PUT .*safetensors") == store.count("^GET .*safetensors") == 1

    rig.cluster.delete_service(plan.owner, patiently())
    rig.changes = {}
    rig.weights(plan).delete(patiently())
    with closing(FaultProxy(kube.bucket.endpoint)) as proxy:
        direct = [url.removeprefix("http://") for url in (hub.url, hub.file_server_url)]
        rig.changes = {"kserve": {"proxy_url": proxy.url, "no_proxy": direct}}
        rig.upload(plan)
        rig.serve(plan)
        assert proxy.count("^PUT http.*safetensors") == proxy.count("^GET http.*safetensors") == 1


def test_a_bad_image_fails_early(kube, rig):
    rig.changes = {"kserve": {"nvidia_image": "vllm/typo:v1"}}
    plan = rig.staged_plan()
    with pytest.raises(PermanentError, match="vllm/typo:v1 cannot be pulled") as raised:
        rig.serve(plan)
    assert "image_pull_secrets" in raised.value.remedy


def test_a_look_passes_a_service_that_is_starting_and_raises_for_one_that_never_will(kube, rig):
    rig.changes = {"kserve": {"nvidia_image": "vllm/typo:v1"}}
    plan = rig.plan()
    with kube.frozen():
        rig.cluster.ensure_service(plan, rig.cluster.render_early(plan), patiently())
        rig.cluster.require_startable(plan, patiently())
    with pytest.raises(PermanentError, match="vllm/typo:v1 cannot be pulled"):
        wait_until(lambda: rig.cluster.require_startable(plan, patiently()))


def test_a_crash_loop_fails_early_with_the_log_tail_and_what_it_suggests(kube, rig):
    root_cause = "ERROR [core.py] torch.OutOfMemoryError: CUDA out of memory."
    kube.run_as_vllm(*script(f"print({root_cause!r}, *range(200), sep='\\n'); sys.exit(1)"))
    with pytest.raises(PermanentError, match=r"keeps crashing .*exit status 1") as raised:
        rig.serve(rig.staged_plan())
    assert raised.value.details == (root_cause, "...", *map(str, range(185, 200)))
    assert "more gpus" in raised.value.remedy


def test_one_crash_is_survived_though_kserve_calls_the_load_failed(kube, rig, tmp_path):
    flag = str(tmp_path / "crashed")
    kube.run_as_vllm(
        *script(
            f"if not os.path.exists({flag!r}): open({flag!r}, 'w'); sys.exit(1)\n"
            f"os.execv(sys.executable, {VLLM!r} + sys.argv[1:])"
        )
    )
    rig.serve(rig.staged_plan())
    assert kube.admin.get("inferenceservices", NAME)["status"]["modelStatus"]["lastFailureInfo"]


def test_a_server_over_its_memory_limit_is_called_out_of_memory(kube, rig):
    def shrink(predictor):
        for bound in predictor["containers"][0]["resources"].values():
            bound["memory"] = "50Mi"

    kube.run_as_vllm(*script("print('Loading'); data = b'x' * 10**8; time.sleep(1000)"))
    with pytest.raises(PermanentError, match=r"out of memory .*OOMKilled") as raised:
        start_edited(rig, shrink)
    assert "host_memory_per_gpu_gib" in raised.value.remedy
    assert raised.value.details == ("Loading",)


def test_the_engine_never_starts_on_damaged_weights_and_fetch_s_own_error_is_the_cause(kube, rig):
    stored = rig.weights(plan := rig.staged_plan())
    zeros = bytes(len(stored.read("model.safetensors")))
    stored.store.put(stored.prefix + "model.safetensors", memoryview(zeros))
    with pytest.raises(PermanentError, match=r"fetch keeps failing.*does not match its hash"):
        rig.serve(plan)
    assert not any(pod.logs["kserve-container"] for pod in kube.node.pods.values())


def _unmount(predictor):
    del predictor["volumes"]


def _unconfine(predictor):
    del predictor["containers"][0]["securityContext"]


def _unlimit(predictor):
    del predictor["containers"][0]["resources"]["limits"]["cpu"]


def _ask_for_two(predictor):
    for bound in predictor["containers"][0]["resources"].values():
        bound["nvidia.com/gpu"] = 2


@pytest.mark.parametrize(
    ("edit", "cause", "remedy"),
    [
        (_unmount, r"is invalid: .*shared-memory", "corral render"),
        (_unlimit, r"must be less than or equal to cpu limit", "corral render"),
        (_unconfine, r"violates PodSecurity", "security contexts"),
        (_ask_for_two, r"exceeded quota: ours", "Raise the namespace's quota"),
        (lambda it: it.update(serviceAccountName="typo"), r'"typo" not found', "ops/base"),
    ],
    ids=["no volume", "no limit", "unconfined", "over quota", "no account"],
)
def test_a_pod_that_can_never_exist_is_refused_by_the_dry_run_and_fails_the_deployer(
    kube, rig, edit, cause, remedy
):
    kube.set_quota(**{"requests_nvidia_com/gpu": 1})
    rig.changes = {"kserve": {"access": "ingress"}}  # With which `Ready` hides the cause.
    service = yaml.safe_load(rig.cluster.render(plan := rig.plan()))
    edit(service["spec"]["predictor"])
    rig.changes["kserve"]["service_template"] = yaml.safe_dump(service)

    with pytest.raises(RefusedError, match=cause):
        rig.cluster.dry_run(plan)
    with pytest.raises(PermanentError, match=cause) as raised:
        rig.serve(plan, Deadline(600, clock=HastyClock()))
    assert remedy in raised.value.remedy


@pytest.mark.parametrize("setting", ["ca_config_map", "compile_cache_claim"])
def test_a_volume_that_does_not_exist_fails_early(kube, rig, setting):
    rig.changes = {"kserve": {setting: "typo"}}
    with pytest.raises(PermanentError, match=r'cannot start: .*"typo" not found'):
        rig.serve(rig.plan(), Deadline(600, clock=HastyClock()))


def test_a_quota_that_others_have_used_up_is_waited_for(kube, rig, caplog):
    kube.set_quota(**{"requests_nvidia_com/gpu": 1})
    rig.serve(first := rig.staged_plan())
    second = rig.plan(submission_id="tiny_1_v2")
    rig.cluster.dry_run(second)

    def make_room():
        rig.cluster.delete_service(first.owner, patiently())

    assert rig.serve(second, patiently(once(lambda: "exceeded quota" in caplog.text, make_room)))


def test_the_dry_run_does_without_the_right_to_try_a_pod(kube, rig, caplog):
    said = 'pods is forbidden: User "corral" cannot create resource "pods"'
    kube.faults().add(403, on="^POST .*/pods", times=2, message=said)
    rig.cluster.dry_run(rig.plan())
    assert "Apply ops/base again" in caplog.text


def test_a_service_deleted_meanwhile_fails_early(kube, rig):
    kube.run_as_vllm(*script("time.sleep(1000)"))
    vanish = once(kube.node.running, lambda: kube.admin.delete("inferenceservices", NAME))
    with pytest.raises(PermanentError, match="was deleted while Corral waited"):
        rig.serve(rig.staged_plan(), patiently(vanish))


def test_an_unschedulable_pod_waits_until_its_deadline_and_says_why_once(kube, rig, caplog):
    def ask_too_much(predictor):
        for bound in predictor["containers"][0]["resources"].values():
            bound["nvidia.com/gpu"] = 16

    looks = iter(range(5, -1, -1))
    deadline = until(lambda: "Insufficient" in caplog.text and not next(looks))
    with pytest.raises(DeadlineError, match=r"a node for pod .*Insufficient nvidia.com/gpu"):
        start_edited(rig, ask_too_much, deadline)
    assert caplog.text.count("Insufficient") == 1

    plan = rig.plan()
    assert not rig.cluster.can_start_early(plan)
    rig.cluster.delete_service(plan.owner, patiently())
    assert rig.cluster.can_start_early(plan)


def test_ready_is_not_enough_without_a_real_completion(kube, rig, caplog):
    kube.run_as_vllm(*VLLM, "--fault=error")
    plan = rig.staged_plan()
    with pytest.raises(DeadlineError, match="model server answered 500") as raised:
        rig.serve(plan, until(lambda: "answered 500" in caplog.text))
    assert raised.value.details == ("Application startup complete.",)


def test_deleting_waits_until_the_pods_are_gone(kube, rig, caplog):
    plan = rig.staged_plan()
    rig.serve(plan)
    with kube.frozen(), pytest.raises(DeadlineError, match="to stop"):
        rig.cluster.delete_service(plan.owner, until(lambda: "to stop" in caplog.text))
    assert rig.resources() == [("service", plan.owner)]
    assert rig.cluster.delete_service(plan.owner, patiently())
    assert (kube.contents(), kube.node.running()) == ([], [])


@pytest.mark.parametrize("labelled", [True, False])
def test_a_namesake_of_others_is_never_adopted_or_deleted(kube, rig, labelled):
    theirs, ours = rig.plan(installation="theirs"), rig.plan()
    service = yaml.safe_load(rig.cluster.render(theirs))
    if not labelled:
        del service["metadata"]["labels"]
    with kube.frozen():
        kube.admin.create("inferenceservices", service)
        for step in (rig.cluster.dry_run, rig.serve):
            with pytest.raises(PermanentError, match="already exists, and belongs to"):
                step(ours)
        assert not rig.cluster.delete_service(ours.owner, patiently())
        assert rig.resources() == []
        assert kube.contents() == [f"inferenceservices/{NAME}"]


def test_the_dry_run_creates_nothing_and_refuses_a_misspelt_field(kube, rig):
    plan = rig.plan()
    rig.cluster.dry_run(plan)
    assert kube.contents() == []

    template = rig.cluster.render(plan).replace("minReplicas", "minReplicaz")
    rig.changes = {"kserve": {"service_template": template}}
    with pytest.raises(RefusedError, match=r"unknown field .spec.predictor.minReplicaz"):
        rig.cluster.dry_run(plan)
