import logging

import pytest
import yaml

from corral.basics.errors import DeadlineError, PermanentError, RefusedError
from tests.deadlines import once, patiently, until
from tests.kubernetes_cluster import VLLM, script
from tests.standins.engine import REPLIES

pytestmark = pytest.mark.slow

NAME = "tiny-1-v1"
INITIALIZER = {"kserve": {"weights_loading": "initializer"}}


@pytest.fixture(autouse=True)
def _keep_progress(caplog):
    caplog.set_level(logging.INFO, "corral")


def start_edited(rig, edit, deadline=None):
    plan = rig.plan()
    service = yaml.safe_load(rig.cluster.render(plan))
    edit(service["spec"]["predictor"])
    specification = yaml.safe_dump(service)
    return rig.cluster.start_service(plan, specification, deadline or patiently())


def test_all_replicas_stream_their_weights_and_answer_by_every_route(kube, rig):
    rig.changes = {"gpu": {"vendor": "amd"}, "kserve": {"replicas": 2}}
    plan = rig.staged_plan()
    rig.serve(plan)
    pods = kube.node.running()
    assert [(pod.spec["nodeName"], "initContainers" in pod.spec) for pod in pods] == [
        ("amd", False)
    ] * 2

    for access in ("proxy", "in-cluster", "ingress"):
        rig.changes["kserve"] = {"access": access, "ingress_url": kube.network.ingress_url}
        endpoint = rig.serve(plan)
        assert ("kserve.test" in endpoint.url) == (access == "ingress")
        assert set(rig.ask(endpoint, best_of=3)) <= set(REPLIES)


def test_the_initializer_fetches_this_set_and_not_one_whose_name_begins_alike(kube, rig):
    rig.changes = INITIALIZER
    plan = rig.staged_plan()
    neighbour = rig.weights(plan).prefix.removesuffix("/") + "1/other.safetensors"
    kube.bucket.client.put_object(Bucket=kube.bucket.name, Key=neighbour, Body=b"other")
    rig.serve(plan)
    assert list(kube.folder.rglob("model.safetensors"))
    assert not list(kube.folder.rglob("other.safetensors"))


def test_a_bad_image_fails_early(kube, rig):
    rig.changes = {"kserve": {"nvidia_image": "vllm/typo:v1"}}
    plan = rig.plan()
    with pytest.raises(PermanentError, match="vllm/typo:v1 cannot be pulled") as raised:
        rig.serve(plan)
    assert "image_pull_secrets" in raised.value.remedy


def test_a_crash_loop_fails_early_with_the_log_tail_and_what_it_suggests(kube, rig):
    root_cause = "ERROR [core.py] torch.OutOfMemoryError: CUDA out of memory."
    kube.run_as_vllm(*script(f"print({root_cause!r}, *range(200), sep='\\n'); sys.exit(1)"))
    with pytest.raises(PermanentError, match=r"keeps crashing .*exit status 1") as raised:
        rig.serve(rig.plan())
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


def test_an_initializer_that_finds_no_weights_fails_with_its_own_log(kube, rig):
    rig.changes = INITIALIZER
    kube.bucket.client.create_bucket(Bucket=kube.bucket.name)
    with pytest.raises(PermanentError, match="storage-initializer keeps failing") as raised:
        rig.serve(rig.plan())
    assert "No model found" in raised.value.details[-1]


def test_a_spec_that_only_the_controller_finds_invalid_fails_early(kube, rig):
    def unmount(predictor):
        del predictor["volumes"]

    with pytest.raises(PermanentError, match=r"invalid: .*shared-memory"):
        start_edited(rig, unmount)


def test_a_service_deleted_meanwhile_fails_early(kube, rig):
    kube.run_as_vllm(*script("time.sleep(1000)"))
    vanish = once(kube.node.running, lambda: kube.admin.delete("inferenceservices", NAME))
    with pytest.raises(PermanentError, match="was deleted while Corral waited"):
        rig.serve(rig.plan(), patiently(vanish))


def test_an_unschedulable_pod_waits_until_its_deadline_and_says_why_once(kube, rig, caplog):
    def ask_too_much(predictor):
        for bound in predictor["containers"][0]["resources"].values():
            bound["nvidia.com/gpu"] = 16

    looks = iter(range(5, -1, -1))
    deadline = until(lambda: "Insufficient" in caplog.text and not next(looks))
    with pytest.raises(DeadlineError, match=r"a node for pod .*Insufficient nvidia.com/gpu"):
        start_edited(rig, ask_too_much, deadline)
    assert caplog.text.count("Insufficient") == 1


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
