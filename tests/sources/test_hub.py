import math
from contextlib import closing

import pytest

from corral.basics.clock import Deadline
from corral.basics.errors import NotFoundError, PermanentError, RefusedError, TransientError
from corral.sources.hub import Hub
from corral.sources.pinned import PinnedSource
from corral.spec.settings.storage import HubSettings
from tests.fixtures.staging import REPO
from tests.programs import free_port
from tests.standins.clock import VirtualClock
from tests.standins.hub import Virtual
from tests.standins.web import Server


def client(**settings):
    return Hub(HubSettings(**settings), Deadline(math.inf, clock=VirtualClock()))


def test_a_snapshot_has_every_page_and_does_not_follow_its_branch(hub):
    commit = hub.publish(REPO, {f"{number}.json": "old" for number in range(120)}, "refs/pr/7")
    snapshot = client().pin(REPO, "refs/pr/7")
    hub.publish(REPO, {"0.json": "new"}, "refs/pr/7")

    assert (snapshot.commit, len(snapshot.files)) == (commit, 120)
    assert PinnedSource(client(), snapshot).read("0.json") == b"old"


def test_reads_are_bounded_and_resolve_a_file_once(hub):
    hub.publish(REPO, {"model.safetensors": Virtual(b"header", 10**11)})
    reader = PinnedSource(client(), client().pin(REPO, "main"))

    assert reader.read("model.safetensors", 2, 4) == b"ader"
    assert reader.read("model.safetensors", 10**11 - 1, 100) == b"\0"
    assert reader.read("model.safetensors", 10**12, 100) == b""
    with pytest.raises(RefusedError, match="over the limit of 128 MiB"):
        reader.read("model.safetensors")
    assert (hub.bytes_served, hub.resolves["model.safetensors"]) == (5, 1)


def test_a_private_repository_opens_only_with_the_token(hub):
    hub.publish(REPO, {"a": "b"}, access="private")

    with pytest.raises(NotFoundError, match="or it is private"):
        client().pin(REPO, "main")
    assert client(token=hub.token).pin(REPO, "main").files


def test_a_gated_repository_lists_but_is_refused_at_the_first_read(hub):
    hub.publish(REPO, {"a": "b"}, access="gated")
    snapshot = client().pin(REPO, "main")

    with pytest.raises(RefusedError, match="is gated"):
        PinnedSource(client(), snapshot).read("a")


def test_a_bad_revision_is_named(hub):
    hub.publish(REPO, {"a": "b"})

    with pytest.raises(NotFoundError, match="has no revision v2"):
        client().pin(REPO, "v2")


@pytest.mark.parametrize(("status", "message"), [(403, "no repository"), (404, "no revision")])
def test_a_mirror_without_error_codes_is_understood(hub, status, message):
    hub.faults.add(status, on="api")

    with pytest.raises(NotFoundError, match=message):
        client().pin(REPO, "v2")


def test_an_unreachable_hub_is_transient_and_named():
    endpoint = f"http://127.0.0.1:{free_port()}"

    with pytest.raises(TransientError, match=f"Cannot reach the Hub at {endpoint}"):
        client(endpoint=endpoint).pin(REPO, "main")


def test_a_server_that_is_no_hub_is_named(hub):
    hub.faults.add(200, on="api")

    with pytest.raises(TransientError, match="does not answer as a Hugging Face Hub"):
        client().pin(REPO, "main")


def test_a_wait_that_is_too_long_is_not_begun(hub):
    hub.faults.add(429, on="api", headers={"Retry-After": "86400"})

    with pytest.raises(TransientError, match="limiting requests"):
        client().pin(REPO, "main")


def test_a_redirect_in_circles_ends(hub):
    hub.faults.add(307, on="api", times=math.inf, headers={"Location": "?again"})

    with pytest.raises(PermanentError, match="redirects in circles"):
        client().pin(REPO, "main")


def test_a_proxy_in_the_environment_is_used(hub, monkeypatch):
    asked_for = []
    proxy = Server(lambda request: (asked_for.append(request.path), request.answer(404)))
    monkeypatch.setenv("http_proxy", proxy.url)
    monkeypatch.setenv("no_proxy", "")

    with closing(proxy), pytest.raises(NotFoundError):
        client().pin(REPO, "main")

    assert asked_for[0].startswith(f"{hub.url}/api/models/{REPO}")


@pytest.mark.parametrize("branch", ["main", "dev"])
def test_a_mirror_that_lists_only_branches_is_pinned_by_name_and_by_commit(hub, branch):
    hub.lists_only_branches = True
    hub.publish(REPO, {"a": "other"})
    commit = hub.publish(REPO, {"a": "b"}, branch)

    snapshot = client().pin(REPO, branch)
    assert (snapshot.commit, PinnedSource(client(), snapshot).read("a")) == (commit, b"b")
    assert client().pin(REPO, commit) == snapshot
    hub.publish(REPO, {"a": "newer"}, branch)
    with pytest.raises(NotFoundError, match=f"has no revision {commit}"):
        client().pin(REPO, commit)


def test_a_listing_of_a_branch_that_has_moved_is_not_believed(hub):
    hub.lists_only_branches = True
    hub.publish(REPO, {"a": "old"})

    class OvertakenHub(Hub):
        def commit_of(self, repo, revision):
            commit = super().commit_of(repo, revision)
            hub.publish(REPO, {"a": "new"})
            return commit

    with pytest.raises(TransientError, match="moved while it was listed"):
        OvertakenHub(HubSettings()).pin(REPO, "main")
