"""The saved cluster is the one authority on policy. A file governs only its own attempt."""

from collections import defaultdict

import pytest

from corral.checks.calibration import read_labelled
from corral.checks.judge_check import SAMPLES
from tests.programs import free_port
from tests.rig import TINY

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("prefect")]

IDLE = {"idle_hours": 1e-9, "keep_deployed": 0}


def deploy_by_name(rig):
    return rig.run("deploy", TINY, "--cluster", rig.settings.name)["submission_id"]


def verdicts(rig):
    found = rig.run("auto-deactivate", "--dry-run")
    return {each["submission_id"]: each["spared"] for each in found}


def judged_by(url, **policy):
    return {"family_friendly": {"judge": {"kind": "moderation", "url": url}, **policy}}


def test_a_file_changes_no_saved_policy_and_a_redeploy_follows_what_was_saved_since(rig):
    rig.changes |= {"policy": {"arena": {"retirement": IDLE}}}
    name = rig.deploy()
    assert verdicts(rig) == {name: None}, "a name that was never saved follows its file"
    rig.save_blocks(policy={"arena": {"retirement": {"pinned": [name]}}, "stress": {"requests": 3}})

    rig.hub.publish("acme/adapter", {"adapter_config.json": "{}"})
    rig.start_deploy("acme/adapter").finish(2)

    assert verdicts(rig) == {name: "it is pinned"}
    rig.run("deactivate", name)
    assert rig.run("redeploy", name)["stress"]["requests"] == 3


def test_raising_the_saved_budget_releases_a_submission_whatever_its_file_says(rig):
    rig.save_blocks(gpu_budget=1)
    rig.ask_for_gpus(rig.submit(), 1)
    waiting = rig.start_deploy()
    rig.wait_for_stage("GPUBudget")

    rig.edit_block("cluster", gpu_budget=2)

    assert waiting.finish()["status"] == "deployed"


def test_an_invalid_policy_block_holds_up_only_its_own_cluster(rig):
    from flows.leaderboard import leaderboard

    rig.changes |= {"policy": {"arena": {"retirement": IDLE}}}
    rig.save_blocks()
    rig.adopt_policy()
    _, idle = rig.deploy_on_paper(), rig.deploy_on_paper(name="sound")

    rig.edit_block("policy", family_friendly={"judge": {"kind": "guard"}})

    assert verdicts(rig) == {idle: None}, "its pins may be in the edit that cannot be read"
    assert leaderboard(return_state=True).is_completed()


def test_a_redeploy_under_a_judge_that_is_down_has_no_score_to_pass_with(rig):
    rig.changes |= {"policy": {"retry_delay_seconds": 0}}
    rig.save_blocks()
    name = deploy_by_name(rig)
    rig.run("deactivate", name)
    rig.edit_block("policy", **judged_by(f"http://127.0.0.1:{free_port()}", minimum_score=0.5))

    record = rig.run("redeploy", name, status=1)

    assert (record["status"], record["family_friendly_score"]) == ("inactive", None)


def test_a_new_judge_makes_a_score_stale_and_its_own_score_deactivates_nothing(rig, scorer):
    quick = {"reconcile": {"grace_seconds": 0}, "retry_delay_seconds": 0}
    rig.save_blocks(policy=quick | {"family_friendly": {"minimum_score": 0.5}})
    name = deploy_by_name(rig)
    record = rig.only_record()
    assert record.weights_uri.endswith(f"/{record.family_friendly.produced_by.weights}/")
    score = record.family_friendly_score

    scorer.canned = {}, 503
    rig.edit_block("policy", **judged_by(scorer.url))
    assert rig.reconcile(status=1) == [("evaluate", "failed")]
    record = rig.only_record()
    assert (record.family_friendly_score, record.family_friendly_is_stale) == (score, True)
    assert rig.answers(name)

    safe = {row.text: 0 for row in read_labelled(SAMPLES) if not row.is_unsafe}
    scorer.canned, scorer.risks = None, defaultdict(lambda: 1, safe)
    assert rig.reconcile() == [("evaluate", "done")]
    record = rig.only_record()
    assert (record.status, record.family_friendly_score) == ("deployed", 0)
    assert record.family_friendly.produced_by.judge.url == scorer.url
    assert not record.family_friendly_is_stale
    assert rig.reconcile() == [("deactivate", "held")]
    assert "policy requires" in rig.shows("promote", name, "--to", "app", status=2).stderr
