from pathlib import Path

import pytest

from tests.rig import TINY

pytestmark = pytest.mark.slow


def test_a_model_comes_back_from_its_kept_weights_though_the_hub_has_lost_it(rig):
    from flows.cleanup import cleanup
    from flows.deactivate import deactivate
    from flows.redeploy import redeploy
    from flows.teardown import teardown

    name = rig.deploy()
    first_attempt = rig.registry.attempt(name).owner.attempt
    cleanup(name)
    assert rig.processes(), "cleanup must spare a deployed model"

    deactivate(name, "idle", "ana")
    record = rig.registry.record(name)
    assert (record.status, record.endpoint, record.cleanup_pending) == ("inactive", None, False)
    assert not rig.processes()

    rig.hub.remove(TINY)
    redeploy(name)
    cleanup(name, first_attempt)
    assert rig.registry.record(name).status == "deployed"
    assert rig.processes(), "an older attempt's cleanup must spare the new one"

    teardown(name)
    teardown(name)
    record = rig.registry.record(name)
    statuses = ["pending", "deployed", "inactive", "pending", "deployed", "torndown"]
    assert [change.status for change in record.history] == statuses
    assert (record.weights_uri, record.cleanup_pending) == (None, False)
    assert rig.leftovers() == []


def test_cleanup_keeps_weights_that_another_submission_serves(rig):
    from corral.spec.changes import Change
    from flows.resubmit import resubmit
    from flows.teardown import teardown

    first = rig.registry.record(rig.deploy())
    change = Change(setting="generation_params.temperature", value="0.5")
    second = rig.registry.record(resubmit(first.submission_id, [change]))
    assert second.submission_id == first.submission_id.replace("_v1", "_v2")
    assert (second.generation_params.temperature, second.weights_uri) == (0.5, first.weights_uri)

    teardown(first.submission_id)
    assert Path(second.weights_uri.removeprefix("file://"), "model.safetensors").exists()
    assert len(rig.processes()) == 1
    teardown(second.submission_id)
    assert rig.leftovers() == []
