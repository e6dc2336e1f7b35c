from concurrent.futures import ThreadPoolExecutor

import pytest

from corral.basics.errors import ConflictError, Failure, NotFoundError, SupersededError
from corral.registry.lifecycle import Lifecycle

pytestmark = pytest.mark.usefixtures("database_url")

CAUSE = Failure(kind="permanent", message="The server ran out of memory.", stage="VLLMDeployer")
LATER = Failure(kind="permanent", message="404 while deleting the service.")


def test_versions_rise_with_each_submission_of_a_repository_even_at_once(rig):
    with ThreadPoolExecutor(8) as pool:
        ids = list(pool.map(lambda _: rig.submit(), range(8)))
    assert sorted(name.rpartition("_")[2] for name in ids) == [f"v{n}" for n in range(1, 9)]
    assert rig.submit("acme/other").endswith("_v1")


def test_history_says_who_changed_the_status_when_and_why(rig):
    name = rig.deploy_on_paper()
    rig.lifecycle.retire(name, "inactive", "bo", "too slow'); DROP TABLE submissions; --\0")
    history = rig.registry.record(name).history
    assert [(each.status, each.actor, each.reason) for each in history] == [
        ("pending", "tester", "submitted"),
        ("deployed", "corral", "passed the stress check"),
        ("inactive", "bo", "too slow'); DROP TABLE submissions; --?"),
    ]
    assert history[0].at < history[1].at < history[2].at
    assert history[0].at.utcoffset().total_seconds() == 0


def test_the_first_cause_is_kept(rig):
    owner = rig.owner(rig.submit())
    assert rig.lifecycle.fail(owner, CAUSE)
    assert not rig.lifecycle.fail(owner, LATER)
    rig.lifecycle.retire(owner.submission_id, "torndown", "bo", "tidying")
    assert rig.registry.record(owner.submission_id).error == CAUSE


def test_a_late_failure_spares_a_deployed_model(rig):
    owner = rig.owner(rig.deploy_on_paper())
    assert not rig.lifecycle.fail(owner, CAUSE)
    record = rig.registry.record(owner.submission_id)
    assert (record.status, record.cleanup_pending, record.error) == ("deployed", False, None)


def test_a_deploy_that_lost_to_a_teardown_is_told(rig):
    owner = rig.owner(rig.submit())
    rig.lifecycle.retire(owner.submission_id, "torndown", "bo", "changed my mind")
    with pytest.raises(SupersededError, match="now torndown"):
        rig.lifecycle.mark_deployed(owner)


def test_a_redeploy_waits_for_cleanup_and_is_safe_from_the_older_attempt(rig):
    first = rig.owner(rig.deploy_on_paper())
    ended = rig.lifecycle.retire(first.submission_id, "inactive", "bo", "idle")
    with pytest.raises(ConflictError, match="not yet confirmed gone"):
        rig.lifecycle.redeploy(first.submission_id, ended.initial_settings, "bo")
    rig.lifecycle.confirm_cleanup(ended)
    second = rig.lifecycle.redeploy(first.submission_id, ended.initial_settings, "bo").owner
    assert not rig.lifecycle.fail(first, LATER)
    with pytest.raises(ConflictError, match="redeployed meanwhile"):
        rig.lifecycle.retire(
            first.submission_id, "torndown", "corral", "stale", only_attempt=first.attempt
        )
    assert rig.lifecycle.fail(second, CAUSE)
    record = rig.registry.record(first.submission_id)
    assert (record.status, record.error) == ("inactive", CAUSE)


def test_a_teardown_during_a_deactivation_s_cleanup_stays_pending(rig):
    name = rig.deploy_on_paper()
    deactivated = rig.lifecycle.retire(name, "inactive", "bo", "idle")
    torn_down = rig.lifecycle.retire(name, "torndown", "cy", "gone")
    rig.lifecycle.confirm_cleanup(deactivated)
    assert rig.registry.record(name).cleanup_pending
    rig.lifecycle.confirm_cleanup(torn_down)
    assert not rig.registry.record(name).cleanup_pending


def test_an_idempotency_key_stands_for_one_request(rig):
    assert rig.submit(key="k") == rig.submit(key="k")
    with pytest.raises(ConflictError, match="another request"):
        rig.submit({"quantization": "fp8"}, key="k")


def test_only_one_run_can_claim_an_attempt(rig):
    owner = rig.owner(rig.submit())
    rig.registry.claim(owner, "first")
    rig.registry.claim(owner, "first")
    with pytest.raises(ConflictError, match="first is already deploying"):
        rig.registry.claim(owner, "second")
    assert rig.registry.attempt_of_run("second") is None


def test_each_change_is_announced_once(rig):
    name, heard = rig.deploy_on_paper(), []
    lifecycle = Lifecycle(rig.registry, lambda name, change: heard.append((name, change.status)))
    lifecycle.retire(name, "torndown", "bo", "once")
    lifecycle.retire(name, "torndown", "bo", "twice")
    assert heard == [(name, "torndown")]


def test_a_misspelt_id_gets_a_suggestion(rig):
    name = rig.submit()
    with pytest.raises(NotFoundError, match=f"Did you mean {name}"):
        rig.registry.record(name.replace("_", "-"))
