import logging
import math

import pytest

from corral.basics.errors import DeadlineError, PermanentError, TransientError
from corral.clusters.kserve.manifests import read_job
from tests.kubernetes_cluster import script
from tests.programs import wait_until
from tests.trial import once, patiently, until

pytestmark = pytest.mark.slow

JOB = "tiny-1-v1-uploader"
FOR_EVER = script("print('busy'); time.sleep(1000)")


def waits_for(flag):
    return f"while not os.path.exists({str(flag)!r}): time.sleep(0.02)"


def test_lines_arrive_while_the_job_runs_prefixed_and_once_each(kube, trial, tmp_path):
    flag = tmp_path / "flag"
    kube.run_as_corral(
        *script(
            f"print('same'); print('same')\n{waits_for(flag)}\n"
            "for n in range(30): print(n); time.sleep(0.05)\n"
            "sys.stdout.buffer.write(b'same \\xff')"
        )
    )
    attempt = trial(kube.settings())
    attempt.upload(patiently(once(lambda: attempt.lines, flag.touch)))
    expected = ["same", "same", *range(30), "same \N{REPLACEMENT CHARACTER}"]
    assert attempt.lines == [f"{JOB}: {line}" for line in expected]
    assert kube.contents() == []


def test_a_retry_adopts_the_job_that_a_killed_run_left(kube, trial, tmp_path):
    flag = tmp_path / "flag"
    kube.run_as_corral(*script(f"print('begun')\n{waits_for(flag)}"))
    attempt = trial(kube.settings())
    kube.admin.create("jobs", read_job(attempt.plan, attempt.settings))
    wait_until(kube.node.running)
    attempt.upload(patiently(once(lambda: attempt.lines, flag.touch)))
    assert len(kube.node.pods) == 1
    assert kube.contents() == []


def test_a_job_that_is_being_deleted_is_waited_out_and_made_anew(kube, trial, caplog, tmp_path):
    caplog.set_level(logging.INFO)
    flag = tmp_path / "flag"
    ignores_sigterm = "import signal; signal.signal(signal.SIGTERM, signal.SIG_IGN)"
    kube.run_as_corral(*script(f"{ignores_sigterm}; print('up')\n{waits_for(flag)}"))
    attempt = trial(kube.settings())
    kube.admin.create("jobs", read_job(attempt.plan, attempt.settings))
    wait_until(lambda: any(any(pod.logs["uploader"]) for pod in kube.node.running()))
    kube.admin.delete("jobs", JOB, propagationPolicy="Foreground")
    attempt.upload(patiently(once(lambda: "an earlier Job" in caplog.text, flag.touch)))
    assert len(kube.node.pods) == 2


def test_a_crash_runs_once_is_transient_and_shows_the_last_lines(kube, trial):
    kube.run_as_corral(*script("sys.exit('Segmentation fault')"))
    with pytest.raises(TransientError, match="exit status 1") as raised:
        trial(kube.settings()).upload()
    assert raised.value.details == ("Segmentation fault",)
    assert len(kube.node.pods) == 1
    assert kube.contents() == []


def test_an_image_that_cannot_be_pulled_fails_at_once(kube, trial):
    with pytest.raises(PermanentError, match="corral:typo cannot be pulled"):
        trial(kube.settings(kserve={"image": "corral:typo"})).upload()
    assert kube.contents() == []


def test_a_missing_secret_is_named(kube, trial):
    kube.admin.delete("secrets", "corral-store")
    with pytest.raises(PermanentError, match='"corral-store" not found') as raised:
        trial(kube.settings()).upload()
    assert "corral doctor" in raised.value.remedy


def test_the_pod_gets_its_secrets_by_reference_and_reads_a_private_model(
    kube, trial, hub, tiny_folder
):
    hub.publish("acme/private", tiny_folder, access="private")
    secret = {"metadata": {"name": "corral-hub"}, "stringData": {"HF_TOKEN": hub.token}}
    kube.admin.create("secrets", secret)
    attempt = trial(kube.settings(hub={"token": hub.token}), "acme/private")
    attempt.upload()
    assert attempt.stored.manifest()
    [pod] = kube.node.pods.values()
    assert hub.token not in repr(pod.spec)


def test_a_job_without_a_pod_says_why_and_goes_at_its_deadline(kube, trial, caplog):
    caplog.set_level(logging.INFO)
    quota = {"metadata": {"name": "none"}, "spec": {"hard": {"pods": "0"}}}
    kube.admin.create("resourcequotas", quota)
    wait_until(lambda: kube.admin.get("resourcequotas", "none")["status"])
    with pytest.raises(DeadlineError, match="exceeded quota"):
        trial(kube.settings()).upload(until(lambda: "exceeded quota" in caplog.text))
    assert kube.contents() == []


def test_ctrl_c_takes_the_job_and_its_process_along(kube, trial):
    def interrupt():
        raise KeyboardInterrupt

    kube.run_as_corral(*FOR_EVER)
    attempt = trial(kube.settings())
    with pytest.raises(KeyboardInterrupt):
        attempt.upload(patiently(once(lambda: attempt.lines, interrupt)))
    assert (kube.contents(), kube.node.running()) == ([], [])


def test_the_pod_of_a_job_deleted_without_a_policy_is_found_and_stopped(kube, trial):
    kube.run_as_corral(*FOR_EVER)
    attempt = trial(kube.settings())
    kube.admin.create("jobs", read_job(attempt.plan, attempt.settings))
    wait_until(kube.node.running)
    kube.admin.delete("jobs", JOB, propagationPolicy=None)
    wait_until(lambda: not kube.admin.list("jobs"))
    assert kube.node.running()
    assert attempt.resources() == [("uploader", attempt.owner)]

    assert attempt.cluster.delete_uploader(attempt.owner, patiently())
    assert (kube.contents(), kube.node.running()) == ([], [])


def test_the_outcome_does_not_depend_on_the_log(kube, trial, caplog):
    kube.run_as_corral(*script("print('unread')"))
    kube.faults().add(403, on="/log", times=math.inf)
    trial(kube.settings()).upload()
    assert caplog.text.count("log cannot be read") == 1


def test_a_failed_removal_does_not_replace_the_first_cause(kube, trial, caplog):
    kube.run_as_corral(*script("sys.exit(3)"))
    kube.faults().add(403, on="^DELETE")
    with pytest.raises(TransientError, match="exit status 3"):
        trial(kube.settings()).upload()
    assert "not removed yet" in caplog.text
