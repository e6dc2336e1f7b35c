from concurrent.futures import ThreadPoolExecutor

import pytest

from corral.basics.errors import ConflictError, Failure, NotFoundError, SupersededError
from corral.registry.lifecycle import Lifecycle

CAUSE = Failure(kind="permanent", message="The server ran out of memory.", stage="VLLMDeployer")
LATER = Failure(kind="permanent", message="404 while deleting the service.")


def test_versions_rise_with_each_submission_of_a_repository_even_at_once(submit):
    with ThreadPoolExecutor(8) as pool:
        ids = list(pool.map(lambda _: submit().owner.submission_id, range(8)))
    assert sorted(name.rpartition("_")[2] for name in ids) == [f"v{n}" for n in range(1, 9)]
    assert submit(model_repo="acme/other").owner.submission_id.endswith("_v1")


def test_history_says_who_changed_the_status_when_and_why(deploy, lifecycle, registry):
    name = deploy().submission_id
    lifecycle.deactivate(name, "bo", "too slow'); DROP TABLE submissions; --\0")
    history = registry.record(name).history
    assert [(each.status, each.actor, each.reason) for each in history] == [
        ("pending", "ana", "submitted"),
        ("deployed", "corral", "passed the stress check"),
        ("inactive", "bo", "too slow'); DROP TABLE submissions; --?"),
    ]
    assert history[0].at < history[1].at < history[2].at
    assert history[0].at.utcoffset().total_seconds() == 0


def test_the_first_cause_is_kept(submit, lifecycle, registry):
    owner = submit().owner
    assert lifecycle.fail(owner, CAUSE)
    assert not lifecycle.fail(owner, LATER)
    lifecycle.teardown(owner.submission_id, "bo", "tidying")
    assert registry.record(owner.submission_id).error == CAUSE


def test_a_late_failure_spares_a_deployed_model(deploy, lifecycle, registry):
    owner = deploy()
    assert not lifecycle.fail(owner, CAUSE)
    record = registry.record(owner.submission_id)
    assert (record.status, record.cleanup_pending, record.error) == ("deployed", False, None)


def test_a_deploy_that_lost_to_a_teardown_is_told(submit, lifecycle):
    owner = submit().owner
    lifecycle.teardown(owner.submission_id, "bo", "changed my mind")
    with pytest.raises(SupersededError, match="now torndown"):
        lifecycle.mark_deployed(owner)


def test_a_redeploy_waits_for_cleanup_and_is_safe_from_the_older_attempt(
    deploy, lifecycle, registry
):
    first = deploy()
    ended = lifecycle.deactivate(first.submission_id, "bo", "idle")
    with pytest.raises(ConflictError, match="not yet confirmed gone"):
        lifecycle.redeploy(first.submission_id, ended.snapshot, "bo")
    lifecycle.confirm_cleanup(ended)
    second = lifecycle.redeploy(first.submission_id, ended.snapshot, "bo").owner
    assert not lifecycle.fail(first, LATER)
    with pytest.raises(ConflictError, match="redeployed meanwhile"):
        lifecycle.teardown(first.submission_id, "corral", "stale", only_attempt=first.attempt)
    assert lifecycle.fail(second, CAUSE)
    record = registry.record(first.submission_id)
    assert (record.status, record.error) == ("inactive", CAUSE)


def test_a_teardown_during_a_deactivation_s_cleanup_stays_pending(deploy, lifecycle, registry):
    name = deploy().submission_id
    deactivated = lifecycle.deactivate(name, "bo", "idle")
    torn_down = lifecycle.teardown(name, "cy", "gone")
    lifecycle.confirm_cleanup(deactivated)
    assert registry.record(name).cleanup_pending
    lifecycle.confirm_cleanup(torn_down)
    assert not registry.record(name).cleanup_pending


def test_an_idempotency_key_stands_for_one_request(submit):
    assert submit(key="k").owner == submit(key="k").owner
    with pytest.raises(ConflictError, match="another request"):
        submit(key="k", quantization="fp8")


def test_only_one_run_can_claim_an_attempt(submit, registry):
    owner = submit().owner
    registry.claim(owner, "first")
    registry.claim(owner, "first")
    with pytest.raises(ConflictError, match="first is already deploying"):
        registry.claim(owner, "second")
    assert registry.attempt_of_run("second") is None


def test_each_change_is_announced_once(deploy, registry):
    name, heard = deploy().submission_id, []
    lifecycle = Lifecycle(registry, lambda name, change: heard.append((name, change.status)))
    lifecycle.teardown(name, "bo", "once")
    lifecycle.teardown(name, "bo", "twice")
    assert heard == [(name, "torndown")]


def test_a_misspelt_id_gets_a_suggestion(submit, registry):
    name = submit().owner.submission_id
    with pytest.raises(NotFoundError, match=f"Did you mean {name}"):
        registry.record(name.replace("_", "-"))
