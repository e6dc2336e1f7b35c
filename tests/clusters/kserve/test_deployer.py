import logging

import pytest
import yaml

from corral.basics.errors import DeadlineError, PermanentError, RefusedError
from tests.kubernetes_cluster import VLLM, script
from tests.standins.engine import REPLIES
from tests.trial import once, patiently, until

pytestmark = pytest.mark.slow

NAME = "tiny-1-v1"
STREAMING = {"weights_loading": "streaming"}


@pytest.fixture(autouse=True)
def _keep_progress(caplog):
    caplog.set_level(logging.INFO, "corral")


def start_edited(attempt, edit, deadline=None):
    service = yaml.safe_load(attempt.cluster.render(attempt.plan))
    edit(service["spec"]["predictor"])
    specification = yaml.safe_dump(service)
    return attempt.cluster.start_service(attempt.plan, specification, deadline or patiently())


def test_all_replicas_stream_their_weights_and_answer_by_every_route(kube, trial):
    attempt = trial(kube.settings("amd", kserve=STREAMING | {"replicas": 2})).stage()
    attempt.start()
    pods = kube.node.running()
    assert [(pod.spec["nodeName"], "initContainers" in pod.spec) for pod in pods] == [
        ("amd", False)
    ] * 2

    for access in ("proxy", "in-cluster", "ingress"):
        route = {"access": access, "ingress_url": kube.network.ingress_url}
        other = trial(kube.settings("amd", kserve=route), **attempt.owner.model_dump())
        endpoint = other.start()
        assert ("kserve.test" in endpoint.url) == (access == "ingress")
        assert set(other.ask(endpoint, best_of=3)) <= set(REPLIES)


def test_the_initializer_fetches_this_set_and_not_one_whose_name_begins_alike(kube, trial):
    attempt = trial(kube.settings()).stage()
    neighbour = attempt.stored.prefix.removesuffix("/") + "1/other.safetensors"
    kube.bucket.client.put_object(Bucket=kube.bucket.name, Key=neighbour, Body=b"other")
    attempt.start()
    assert list(kube.folder.rglob("model.safetensors"))
    assert not list(kube.folder.rglob("other.safetensors"))


def test_a_bad_image_fails_early(kube, trial):
    attempt = trial(kube.settings(kserve=STREAMING | {"nvidia_image": "vllm/typo:v1"}))
    with pytest.raises(PermanentError, match="vllm/typo:v1 cannot be pulled") as raised:
        attempt.start()
    assert "image_pull_secrets" in raised.value.remedy


def test_a_crash_loop_fails_early_with_the_log_tail_and_what_it_suggests(kube, trial):
    root_cause = "ERROR [core.py] torch.OutOfMemoryError: CUDA out of memory."
    kube.run_as_vllm(*script(f"print({root_cause!r}, *range(200), sep='\\n'); sys.exit(1)"))
    with pytest.raises(PermanentError, match=r"keeps crashing .*exit status 1") as raised:
        trial(kube.settings(kserve=STREAMING)).start()
    assert raised.value.details == (root_cause, "...", *map(str, range(185, 200)))
    assert "more gpus" in raised.value.remedy


def test_one_crash_is_survived_though_kserve_calls_the_load_failed(kube, trial, tmp_path):
    flag = str(tmp_path / "crashed")
    kube.run_as_vllm(
        *script(
            f"if not os.path.exists({flag!r}): open({flag!r}, 'w'); sys.exit(1)\n"
            f"os.execv(sys.executable, {VLLM!r} + sys.argv[1:])"
        )
    )
    trial(kube.settings(kserve=STREAMING)).stage().start()
    assert kube.admin.get("inferenceservices", NAME)["status"]["modelStatus"]["lastFailureInfo"]


def test_a_server_over_its_memory_limit_is_called_out_of_memory(kube, trial):
    def shrink(predictor):
        for bound in predictor["containers"][0]["resources"].values():
            bound["memory"] = "50Mi"

    kube.run_as_vllm(*script("print('Loading'); data = b'x' * 10**8; time.sleep(1000)"))
    with pytest.raises(PermanentError, match=r"out of memory .*OOMKilled") as raised:
        start_edited(trial(kube.settings(kserve=STREAMING)), shrink)
    assert "host_memory_per_gpu_gib" in raised.value.remedy
    assert raised.value.details == ("Loading",)


def test_an_initializer_that_finds_no_weights_fails_with_its_own_log(kube, trial):
    kube.bucket.client.create_bucket(Bucket=kube.bucket.name)
    with pytest.raises(PermanentError, match="storage-initializer keeps failing") as raised:
        trial(kube.settings()).start()
    assert "No model found" in raised.value.details[-1]


def test_a_spec_that_only_the_controller_finds_invalid_fails_early(kube, trial):
    def unmount(predictor):
        del predictor["volumes"]

    with pytest.raises(PermanentError, match=r"invalid: .*shared-memory"):
        start_edited(trial(kube.settings()), unmount)


def test_a_service_deleted_meanwhile_fails_early(kube, trial):
    kube.run_as_vllm(*script("time.sleep(1000)"))
    vanish = once(kube.node.running, lambda: kube.admin.delete("inferenceservices", NAME))
    with pytest.raises(PermanentError, match="was deleted while Corral waited"):
        trial(kube.settings(kserve=STREAMING)).start(patiently(vanish))


def test_an_unschedulable_pod_waits_until_its_deadline_and_says_why_once(kube, trial, caplog):
    def ask_too_much(predictor):
        for bound in predictor["containers"][0]["resources"].values():
            bound["nvidia.com/gpu"] = 16

    looks = iter(range(5, -1, -1))
    deadline = until(lambda: "Insufficient" in caplog.text and not next(looks))
    with pytest.raises(DeadlineError, match=r"a node for pod .*Insufficient nvidia.com/gpu"):
        start_edited(trial(kube.settings()), ask_too_much, deadline)
    assert caplog.text.count("Insufficient") == 1


def test_ready_is_not_enough_without_a_real_completion(kube, trial, caplog):
    kube.run_as_vllm(*VLLM, "--fault=error")
    attempt = trial(kube.settings(kserve=STREAMING)).stage()
    with pytest.raises(DeadlineError, match="model server answered 500") as raised:
        attempt.start(until(lambda: "answered 500" in caplog.text))
    assert raised.value.details == ("Application startup complete.",)


def test_deleting_waits_until_the_pods_are_gone(kube, trial, caplog):
    attempt = trial(kube.settings(kserve=STREAMING)).stage()
    attempt.start()
    with kube.frozen(), pytest.raises(DeadlineError, match="to stop"):
        attempt.cluster.delete_service(attempt.owner, until(lambda: "to stop" in caplog.text))
    assert attempt.resources() == [("service", attempt.owner)]
    assert attempt.cluster.delete_service(attempt.owner, patiently())
    assert (kube.contents(), kube.node.running()) == ([], [])


@pytest.mark.parametrize("labelled", [True, False])
def test_a_namesake_of_others_is_never_adopted_or_deleted(kube, trial, labelled):
    theirs, ours = trial(kube.settings()), trial(kube.settings())
    service = yaml.safe_load(theirs.cluster.render(theirs.plan))
    if not labelled:
        del service["metadata"]["labels"]
    with kube.frozen():
        kube.admin.create("inferenceservices", service)
        for step in (lambda: ours.cluster.dry_run(ours.plan), ours.start):
            with pytest.raises(PermanentError, match="already exists, and belongs to"):
                step()
        assert not ours.cluster.delete_service(ours.owner, patiently())
        assert ours.resources() == []
        assert kube.contents() == [f"inferenceservices/{NAME}"]


def test_the_dry_run_creates_nothing_and_refuses_a_misspelt_field(kube, trial):
    attempt = trial(kube.settings())
    attempt.cluster.dry_run(attempt.plan)
    assert kube.contents() == []

    template = attempt.cluster.render(attempt.plan).replace("minReplicas", "minReplicaz")
    typo = trial(kube.settings(kserve={"service_template": template}), **attempt.owner.model_dump())
    with pytest.raises(RefusedError, match=r"unknown field .spec.predictor.minReplicaz"):
        typo.cluster.dry_run(typo.plan)
