import logging
import math
import sys

import pytest

from corral.basics.errors import DeadlineError, PermanentError, RefusedError, TransientError
from corral.clusters.kserve.manifests import read_job
from tests.deadlines import once, patiently, until
from tests.kubernetes_cluster import script
from tests.programs import wait_until

pytestmark = pytest.mark.slow

JOB = "tiny-1-v1-uploader"
FOR_EVER = script("print('busy'); time.sleep(1000)")


def waits_for(flag):
    return f"while not os.path.exists({str(flag)!r}): time.sleep(0.02)"


def test_lines_arrive_while_the_job_runs_prefixed_and_once_each(kube, rig, tmp_path):
    flag = tmp_path / "flag"
    kube.run_as_corral(
        *script(
            f"print('same'); print('same')\n{waits_for(flag)}\n"
            "for n in range(30): print(n); time.sleep(0.05)\n"
            "sys.stdout.buffer.write(b'same \\xff')"
        )
    )
    plan = rig.plan()
    rig.upload(plan, patiently(once(lambda: rig.uploader_lines, flag.touch)))
    expected = ["same", "same", *range(30), "same \N{REPLACEMENT CHARACTER}"]
    assert rig.uploader_lines == [f"{JOB}: {line}" for line in expected]
    assert kube.contents() == []


def test_a_retry_adopts_the_job_that_a_killed_run_left(kube, rig, tmp_path):
    flag = tmp_path / "flag"
    kube.run_as_corral(*script(f"print('begun')\n{waits_for(flag)}"))
    plan = rig.plan()
    kube.admin.create("jobs", read_job(plan, rig.settings))
    wait_until(kube.node.running)
    rig.upload(plan, patiently(once(lambda: rig.uploader_lines, flag.touch)))
    assert len(kube.node.pods) == 1
    assert kube.contents() == []


def test_a_job_that_is_being_deleted_is_waited_out_and_made_anew(kube, rig, caplog, tmp_path):
    caplog.set_level(logging.INFO)
    flag = tmp_path / "flag"
    ignores_sigterm = "import signal; signal.signal(signal.SIGTERM, signal.SIG_IGN)"
    kube.run_as_corral(*script(f"{ignores_sigterm}; print('up')\n{waits_for(flag)}"))
    plan = rig.plan()
    kube.admin.create("jobs", read_job(plan, rig.settings))
    wait_until(lambda: any(any(pod.logs["uploader"]) for pod in kube.node.running()))
    kube.admin.delete("jobs", JOB, propagationPolicy="Foreground")
    rig.upload(plan, patiently(once(lambda: "an earlier Job" in caplog.text, flag.touch)))
    assert len(kube.node.pods) == 2


def test_a_crash_runs_once_is_transient_and_shows_the_last_lines(kube, rig):
    kube.run_as_corral(*script("sys.exit('Segmentation fault')"))
    with pytest.raises(TransientError, match="exit status 1") as raised:
        rig.upload(rig.plan())
    assert raised.value.details == ("Segmentation fault",)
    assert len(kube.node.pods) == 1
    assert kube.contents() == []


def test_an_image_of_an_earlier_release_is_named_as_the_cause(kube, rig, released_tree):
    kube.run_as_corral("env", "-C", str(released_tree), sys.executable, "-m", "corral_app")
    with pytest.raises(PermanentError, match="image holds an older Corral") as raised:
        rig.upload(rig.plan())
    assert "kserve.image" in raised.value.remedy

    rig.changes = {"kserve": {"weights_loading": "fetch"}}
    with pytest.raises(PermanentError, match=r"fetch keeps failing.*image holds an older Corral"):
        rig.serve(rig.plan())


def test_an_image_that_cannot_be_pulled_fails_at_once(kube, rig):
    rig.changes = {"kserve": {"image": "corral:typo"}}
    with pytest.raises(PermanentError, match="corral:typo cannot be pulled"):
        rig.upload(rig.plan())
    assert kube.contents() == []


def test_a_missing_secret_is_named(kube, rig):
    kube.admin.delete("secrets", "corral-store")
    with pytest.raises(PermanentError, match='"corral-store" not found') as raised:
        rig.upload(rig.plan())
    assert "corral doctor" in raised.value.remedy


def test_the_pod_gets_its_secrets_by_reference_and_reads_a_private_model(
    kube, rig, hub, tiny_folder
):
    hub.publish("acme/private", tiny_folder, access="private")
    secret = {"metadata": {"name": "corral-hub"}, "stringData": {"HF_TOKEN": hub.token}}
    kube.admin.create("secrets", secret)
    rig.changes = {"hub": {"token": hub.token}}
    plan = rig.plan("acme/private")
    rig.upload(plan)
    assert rig.weights(plan).manifest()
    [pod] = kube.node.pods.values()
    assert hub.token not in repr(pod.spec)


def test_a_job_without_a_pod_says_why_and_goes_at_its_deadline(kube, rig, caplog):
    caplog.set_level(logging.INFO)
    kube.set_quota(pods=1)
    rig.serve(plan := rig.staged_plan())
    with pytest.raises(DeadlineError, match="exceeded quota"):
        rig.upload(plan, until(lambda: "exceeded quota" in caplog.text))
    assert rig.resources() == [("service", plan.owner)]


def test_a_job_whose_pod_can_never_exist_is_refused_by_the_dry_run_and_fails_at_once(kube, rig):
    limits = {"limits": [{"type": "Container", "max": {"cpu": "6"}}]}
    kube.admin.create("limitranges", {"metadata": {"name": "small"}, "spec": limits})
    for step, kind in ((rig.cluster.dry_run, RefusedError), (rig.upload, PermanentError)):
        with pytest.raises(kind, match="will not run the uploader: maximum cpu usage"):
            step(rig.plan())
    assert kube.contents() == []


def test_ctrl_c_takes_the_job_and_its_process_along(kube, rig):
    def interrupt():
        raise KeyboardInterrupt

    kube.run_as_corral(*FOR_EVER)
    plan = rig.plan()
    with pytest.raises(KeyboardInterrupt):
        rig.upload(plan, patiently(once(lambda: rig.uploader_lines, interrupt)))
    assert (kube.contents(), kube.node.running()) == ([], [])


def test_the_pod_of_a_job_deleted_without_a_policy_is_found_and_stopped(kube, rig):
    kube.run_as_corral(*FOR_EVER)
    plan = rig.plan()
    kube.admin.create("jobs", read_job(plan, rig.settings))
    wait_until(kube.node.running)
    kube.admin.delete("jobs", JOB, propagationPolicy=None)
    wait_until(lambda: not kube.admin.list("jobs"))
    assert kube.node.running()
    assert rig.resources() == [("uploader", plan.owner)]

    assert rig.cluster.delete_uploader(plan.owner, patiently())
    assert (kube.contents(), kube.node.running()) == ([], [])


def test_the_outcome_does_not_depend_on_the_log(kube, rig, caplog):
    kube.run_as_corral(*script("print('unread')"))
    kube.faults().add(403, on="/log", times=math.inf)
    rig.upload(rig.plan())
    assert caplog.text.count("log cannot be read") == 1


def test_a_failed_removal_does_not_replace_the_first_cause(kube, rig, caplog):
    kube.run_as_corral(*script("sys.exit(3)"))
    kube.faults().add(403, on="^DELETE")
    with pytest.raises(TransientError, match="exit status 3"):
        rig.upload(rig.plan())
    assert "not removed yet" in caplog.text
