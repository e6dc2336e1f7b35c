import logging
import math
from contextlib import closing
from itertools import chain, repeat

import pytest
import yaml

from corral.basics.clock import Deadline
from corral.basics.errors import PermanentError, TransientError
from corral.clusters.kserve.access import uses_proxy
from corral.clusters.kserve.api import JOB, Api
from corral.spec.settings.kserve import KServeSettings
from tests.deadlines import once, patiently
from tests.kubernetes_cluster import script
from tests.programs import free_port
from tests.standins.clock import VirtualClock
from tests.standins.web import Server


def kubeconfig(folder, **servers):
    """Each server is a context, and the first is the current one."""
    document = {
        "clusters": [{"name": name, "cluster": {"server": url}} for name, url in servers.items()],
        "contexts": [{"name": name, "context": {"cluster": name}} for name in servers],
        "current-context": next(iter(servers)),
    }
    (folder / "kubeconfig").write_text(yaml.safe_dump(document))
    return str(folder / "kubeconfig")


def list_jobs(clock=None, **settings):
    deadline = Deadline(600, clock=clock or VirtualClock())
    return Api(KServeSettings(**settings), "models").find(JOB, deadline)


@pytest.fixture
def answering(tmp_path):
    """Gives the kubeconfig of a server that has one answer to everything."""
    servers = []

    def serve(*answer):
        servers.append(Server(lambda request: request.answer(*answer)))
        return kubeconfig(tmp_path, only=servers[-1].url)

    yield serve
    for server in servers:
        server.close()


def test_a_context_chooses_the_cluster_and_an_unreachable_one_is_named(tmp_path, monkeypatch):
    urls = {name: f"http://127.0.0.1:{free_port()}" for name in ("first", "second")}
    monkeypatch.setenv("KUBECONFIG", kubeconfig(tmp_path, **urls))
    for context, name in (("", "first"), ("second", "second")):
        with pytest.raises(TransientError, match=f"{urls[name]} cannot be reached"):
            list_jobs(context=context)
    with pytest.raises(PermanentError, match="third"):
        list_jobs(context="third")


@pytest.mark.parametrize("content", [None, "", "just words", "users: [token: hunter2hunter2\n:"])
def test_a_bad_kubeconfig_is_named_and_never_quoted(tmp_path, content):
    path = tmp_path / "config"
    if content is not None:
        path.write_text(content)
    with pytest.raises(PermanentError, match=f"Cannot use {path}") as raised:
        list_jobs(kubeconfig=str(path))
    assert "hunter2" not in str(raised.value)


def test_only_a_pod_without_a_kubeconfig_calls_models_directly(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("KUBECONFIG")
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
    assert uses_proxy(KServeSettings())
    with pytest.raises(PermanentError, match="no kubeconfig"):
        list_jobs()
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    assert not uses_proxy(KServeSettings())
    assert uses_proxy(KServeSettings(kubeconfig="other"))


def test_retry_after_is_honoured_and_no_header_or_page_reaches_the_error(answering):
    clock, headers = VirtualClock(), {"Retry-After": "7", "Set-Cookie": "never-show-this"}
    with pytest.raises(TransientError, match="429") as raised:
        list_jobs(clock, kubeconfig=answering(429, b"<p>never-show-this</p>", headers))
    assert clock.now == 4 * 7
    assert "never-show-this" not in str(raised.value)


def test_a_refusal_is_final_only_once_the_server_has_had_time_to_start(tmp_path):
    forbidden = 403, rb'{"message": "User \"corral\" cannot list resource"}'
    answers = chain([None, forbidden, (200, b'{"items": []}')], repeat(forbidden))

    def handle(request):
        return request.answer(*answer) if (answer := next(answers)) else request.reset()

    with closing(Server(handle)) as server:
        api = Api(KServeSettings(kubeconfig=kubeconfig(tmp_path, only=server.url)), "models")
        deadline = Deadline(600, clock=VirtualClock())
        assert api.find(JOB, deadline) == []
        deadline.sleep(60, "the start to be over")
        with pytest.raises(PermanentError, match="ops/base"):
            api.find(JOB, deadline)


def test_a_server_that_is_not_kubernetes_is_called_so(answering):
    with pytest.raises(PermanentError, match="does not answer as Kubernetes does"):
        list_jobs(kubeconfig=answering(200, b"<html>Sign in</html>"))


@pytest.mark.slow
def test_a_wrong_certificate_token_or_namespace_each_gets_its_remedy(kube, tmp_path):
    with pytest.raises(PermanentError, match="does not trust"):
        list_jobs(kubeconfig=kubeconfig(tmp_path, unknown=kube.control_plane.url))
    stale = kube.control_plane.kubeconfig(tmp_path / "stale", "expired")
    with pytest.raises(PermanentError, match="Renew the credentials"):
        list_jobs(kubeconfig=str(stale))
    with pytest.raises(PermanentError, match=r"(?s)cannot list resource.*ops/base"):
        Api(kube.settings().kserve, "default").find(JOB, patiently())


@pytest.mark.slow
def test_a_deploy_survives_errors_throttling_and_lost_replies(kube, rig):
    kube.run_as_corral(*script("print('done')"))
    rig.changes = {"kserve": {"weights_loading": "streaming"}}  # That image cannot fetch.
    faults = kube.faults()
    injected = [
        faults.add(500, on="^POST .*inferenceservices", message="failed calling webhook"),
        *(faults.add("lose-reply", on=f"^POST .*{kind}") for kind in ("jobs", "inferenceserv")),
        *(faults.add(status, on="^GET .*pods\\?", after=1) for status in (410, 429, 503, 504)),
        faults.add("lose-reply", on="^GET .*/log"),
        *(faults.add("lose-reply", on=f"^DELETE .*{kind}") for kind in ("jobs", "inferenceserv")),
        faults.add(502, on="^POST .*/proxy/"),
    ]
    plan = rig.staged_plan()
    rig.upload(plan)
    rig.serve(plan)
    assert rig.cluster.delete_service(plan.owner, patiently())
    assert [fault.hits for fault in injected] == [1] * len(injected)
    assert rig.uploader_lines == ["tiny-1-v1-uploader: done"]
    assert (len(kube.node.pods), kube.contents()) == (2, [])


@pytest.mark.slow
def test_a_listing_raises_rather_than_leave_out_the_services(kube, rig):
    kube.faults().add(404, on="inferenceservices", times=math.inf)
    with pytest.raises(PermanentError, match="no InferenceService resource"):
        rig.resources()


@pytest.mark.slow
def test_an_upload_outlasts_a_restart_of_the_api_server(kube, rig, caplog, tmp_path):
    caplog.set_level(logging.INFO, "corral")
    flag, plane = tmp_path / "flag", kube.control_plane
    wait = f"while not os.path.exists({str(flag)!r}): time.sleep(0.02)"
    kube.run_as_corral(*script(f"print('before')\n{wait}\nprint('during')"))
    plan = rig.plan()
    stop = once(lambda: rig.uploader_lines, lambda: (plane.stop_api_server(), flag.touch()))
    start = once(lambda: "cannot be reached" in caplog.text, plane.start_api_server)
    rig.upload(plan, patiently(stop).guarded_by(start))
    assert [line.split()[-1] for line in rig.uploader_lines] == ["before", "during"]
    assert kube.contents() == []
