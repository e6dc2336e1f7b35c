import pytest

from tests.rig import stand_in_launch

pytestmark = pytest.mark.slow

GUARD = "acme/guard"


@pytest.fixture
def rig(rig, tiny_folder):
    rig.hub.publish(GUARD, tiny_folder)
    rig.stage_ahead()
    judge = {"kind": "guard", "model": GUARD, "idle_seconds": 0}
    rig.changes = {"policy": {"retry_delay_seconds": 0, "family_friendly": {"judge": judge}}}
    return rig


def judges(rig):
    return [each for each in rig.registry.records() if each.model_repo == GUARD]


@pytest.mark.parametrize("rig", ["local", "kserve"], indirect=True)
def test_a_guard_is_started_when_needed_and_stopped_when_idle(rig):
    first = rig.deploy_here()
    assert (first.family_friendly_score, first.family_friendly.judge) == (1, f"{GUARD} (guard)")
    assert 0 < first.judge_check.caught < first.judge_check.unsafe
    assert [(each.status, each.cleanup_pending) for each in judges(rig)] == [("inactive", False)]
    assert [each.submission_ids for each in rig.registry.servers.in_use()] == [
        [first.submission_id]
    ]


def test_models_share_one_guard_which_serves_nobody_else(rig):
    from corral.arena.leaderboard import refresh_leaderboard
    from corral.routing.snapshot import RoutingSnapshot, read_snapshot

    waiting = rig.submit()  # While one is on its way, the guard stays up.
    first = rig.deploy_here(local={"template": stand_in_launch("--says", "Oh, damn.")})
    [judge] = judges(rig)
    assert (first.family_friendly_score, judge.status) == (0, "deployed")
    name = judge.submission_id
    assert name not in read_snapshot(rig.registry, RoutingSnapshot()).models
    assert name not in [each.submission_id for each in refresh_leaderboard(rig.registry)]
    assert "judge" in rig.shows("promote", name, "--to", "story", status=2).stderr
    assert "two" in rig.shows("battle", "Hi", status=2).stderr

    assert rig.run_deploy_flow(waiting).family_friendly_score == 1
    [judge] = judges(rig)
    assert [each.status for each in judge.history] == ["pending", "deployed", "inactive"]

    assert rig.run("evaluate", waiting)["family_friendly_score"] == 1
    [judge] = judges(rig)
    assert [each.status for each in judge.history].count("deployed") == 2
    rig.run("teardown", name, waiting, first.submission_id)
    assert rig.leftovers() == []


def test_reconcile_stops_a_guard_that_nobody_uses(rig):
    waiting = rig.submit()
    rig.deploy_here()
    rig.teardown_on_paper(waiting)
    assert [each.status for each in judges(rig)] == ["deployed"]
    assert rig.reconcile() == []
    assert [(each.status, each.cleanup_pending) for each in judges(rig)] == [("inactive", False)]


def test_a_guard_that_cannot_start_gives_no_score_and_says_why(rig):
    judge = {"model": "acme/missing"}
    record = rig.deploy_here(policy={"family_friendly": {"judge": judge}})
    assert (record.status, record.family_friendly_score) == ("deployed", None)
    [scorer] = [each for each in record.stages if each.name == "FamilyFriendlyScorer"]
    assert "did not start" in scorer.message and "acme/missing" in scorer.message
    assert len(rig.processes()) == 1


def test_models_cannot_take_the_gpus_of_the_judge(rig):
    refused = rig.deploy_here(gpu_budget=1)
    assert "1 kept for its judge" in refused.error.message
    assert rig.deploy_here(gpu_budget=2).family_friendly_score == 1
    policy = {"deadlines": {"queue_seconds": 1}}
    second = rig.deploy_here({"dedicated": True}, gpu_budget=2, policy=policy)
    assert (second.status, second.error.stage) == ("failed", "GPUBudget")
