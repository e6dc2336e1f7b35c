"""What the pipeline relies on from every cluster."""

import math
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from corral.basics.errors import CorralError, NotFoundError, SupersededError
from tests.deadlines import patiently
from tests.programs import wait_until
from tests.rig import TINY
from tests.standins.engine import REPLIES

pytestmark = [pytest.mark.slow, pytest.mark.parametrize("rig", ["local", "kserve"], indirect=True)]


@pytest.fixture
def plan(rig):
    return rig.plan()


def test_a_model_is_uploaded_served_and_removed_and_every_step_can_be_repeated(rig, plan):
    cluster, owner = rig.cluster, plan.owner
    cluster.dry_run(plan)
    assert rig.resources() == []

    rig.upload(plan)
    assert rig.weights(plan).manifest().digest == plan.weights.digest
    assert sum("bytes_from_source" in line for line in rig.uploader_lines) == 1
    assert rig.resources() == []

    endpoint = rig.serve(plan)
    assert rig.serve(plan) == endpoint
    cluster.dry_run(plan)
    assert rig.ask(endpoint)[0] in REPLIES
    assert cluster.log_tail(owner)
    [service] = cluster.resources(owner.installation)
    assert (service.kind, service.owner) == ("service", owner)
    assert abs(datetime.now(UTC) - service.created_at) < timedelta(minutes=10)

    assert cluster.resources("another") == []
    for field in ("installation", "submission_id", "attempt"):
        assert not cluster.delete_service(owner.model_copy(update={field: "other"}), patiently())
    assert not cluster.delete_uploader(owner, patiently())
    assert rig.ask(endpoint)

    assert cluster.delete_service(owner, patiently())
    assert rig.resources() == []
    assert not cluster.delete_service(owner, patiently())
    assert cluster.log_tail(owner) == []
    assert rig.weights(plan).manifest()
    with pytest.raises(CorralError):
        rig.ask(endpoint)


def test_the_uploaders_own_error_comes_through(rig, plan, hub):
    hub.remove(TINY)
    with pytest.raises(CorralError, match=TINY) as raised:
        rig.upload(plan)
    assert raised.value.kind == NotFoundError.kind
    assert rig.resources() == []


def test_an_uploader_stops_when_its_attempt_is_ended(rig, plan, hub):
    def guard():
        if hub.silenced.is_set():
            raise SupersededError("Torn down.")

    hub.faults.add("silence", on="file model.safetensors", times=math.inf)
    with pytest.raises(SupersededError):
        rig.upload(plan, patiently(guard))
    assert rig.resources() == []
    assert rig.weights(plan).manifest() is None


def test_another_thread_can_find_and_stop_an_uploader(rig, plan, hub):
    hub.faults.add("silence", on="file model.safetensors", times=math.inf)
    with ThreadPoolExecutor() as pool:
        uploading = pool.submit(rig.upload, plan)
        wait_until(hub.silenced.is_set)
        assert rig.resources() == [("uploader", plan.owner)]
        assert rig.cluster.delete_uploader(plan.owner, patiently())
        assert rig.resources() == []
        assert isinstance(uploading.exception(), CorralError)
