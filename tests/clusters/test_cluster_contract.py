"""What the pipeline relies on from every cluster."""

import math
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from corral.basics.errors import CorralError, NotFoundError, SupersededError
from corral.spec.settings.cluster import ClusterSettings
from tests.fixtures.pipeline import kill_processes_of, stand_in_launch
from tests.programs import wait_until
from tests.standins.engine import REPLIES
from tests.trial import REPO, patiently

pytestmark = pytest.mark.slow


@pytest.fixture(params=["local", "kserve"])
def attempt(request, trial):
    if request.param == "kserve":
        made = trial(request.getfixturevalue("kube").settings())
    else:
        made = trial(ClusterSettings(name="here", local={"template": stand_in_launch()}))
    yield made
    kill_processes_of(made.owner.installation)


def test_a_model_is_uploaded_served_and_removed_and_every_step_can_be_repeated(attempt):
    cluster, owner = attempt.cluster, attempt.owner
    cluster.dry_run(attempt.plan)
    assert attempt.resources() == []

    attempt.upload()
    assert attempt.stored.manifest().digest == attempt.plan.weights.digest
    assert sum("bytes_from_hub" in line for line in attempt.lines) == 1
    assert attempt.resources() == []

    endpoint = attempt.start()
    assert attempt.start() == endpoint
    cluster.dry_run(attempt.plan)
    assert attempt.ask(endpoint)[0] in REPLIES
    [service] = cluster.resources(owner.installation)
    assert (service.kind, service.owner) == ("service", owner)
    assert abs(datetime.now(UTC) - service.created_at) < timedelta(minutes=10)

    assert cluster.resources("another") == []
    for field in ("installation", "submission_id", "attempt"):
        assert not cluster.delete_service(owner.model_copy(update={field: "other"}), patiently())
    assert not cluster.delete_uploader(owner, patiently())
    assert attempt.ask(endpoint)

    assert cluster.delete_service(owner, patiently())
    assert attempt.resources() == []
    assert not cluster.delete_service(owner, patiently())
    assert attempt.stored.manifest()
    with pytest.raises(CorralError):
        attempt.ask(endpoint)


def test_the_uploaders_own_error_comes_through(attempt, hub):
    hub.remove(REPO)
    with pytest.raises(CorralError, match=REPO) as raised:
        attempt.upload()
    assert raised.value.kind == NotFoundError.kind
    assert attempt.resources() == []


def test_an_uploader_stops_when_its_attempt_is_ended(attempt, hub):
    def guard():
        if hub.silenced.is_set():
            raise SupersededError("Torn down.")

    hub.faults.add("silence", on="file model.safetensors", times=math.inf)
    with pytest.raises(SupersededError):
        attempt.upload(patiently(guard))
    assert attempt.resources() == []
    assert attempt.stored.manifest() is None


def test_another_thread_can_find_and_stop_an_uploader(attempt, hub):
    hub.faults.add("silence", on="file model.safetensors", times=math.inf)
    with ThreadPoolExecutor() as pool:
        uploading = pool.submit(attempt.upload)
        wait_until(hub.silenced.is_set)
        assert attempt.resources() == [("uploader", attempt.owner)]
        assert attempt.cluster.delete_uploader(attempt.owner, patiently())
        assert attempt.resources() == []
        assert isinstance(uploading.exception(), CorralError)
